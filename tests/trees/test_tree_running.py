"""Threads, blocks, memory and the compile cache."""

import os
import shutil
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from trees import zoo

from whybox import Explainer, InputError
from whybox.explain.engines import tree
from whybox.trees import jit, shapley, threads, warm_up
from whybox.trees.replacements import Packed


@pytest.fixture(scope="module")
def fitted():
    X, y = zoo.table(rows=1500)
    return zoo.one_hot(zoo.estimator("forest", max_leaf_nodes=100)).fit(X, y), X


@pytest.fixture(autouse=True)
def default_threads():
    yield
    threads.set_count(None)


def everything(model, X):
    plain, against = Explainer(model), Explainer(model, X[:200])
    indices = np.random.default_rng(0).integers(len(X), size=(2, len(X)))
    answers = [method(X).values for one in (plain, against) for method in (one.shap, one.shap_interactions)]
    return [*answers, against.engine.bind(X).replaced(["kind"], None, indices)]


def test_threads_blocks_and_memory_limits_change_no_bit(fitted, monkeypatch):
    threads.set_count(1)
    expected = everything(*fitted)
    threads.set_count(3)
    monkeypatch.setattr(tree, "BLOCK_ROWS", 277)
    monkeypatch.setattr(tree, "REPLACED_ROWS", 277)
    monkeypatch.setattr(tree, "UNPACKED_BYTES", 0)
    monkeypatch.setattr(tree, "KEPT_BYTES", 15_000)  # some blocks, but not all
    for found, wanted in zip(everything(*fitted), expected, strict=True):
        np.testing.assert_array_equal(found, wanted)


def test_a_wide_table_is_neither_unpacked_nor_sent_down_the_trees_for_each_question(monkeypatch):
    X = pd.DataFrame(np.random.default_rng(0).integers(5, size=(2000, 60))).add_prefix("x")
    model = zoo.estimator("lightgbm").fit(X, X["x0"] + X["x1"] > 4)
    monkeypatch.setattr(tree, "UNPACKED_BYTES", 0)
    monkeypatch.setattr(tree, "START_BYTES", 0)
    engine, sources = Explainer(model, X[:50]).engine, np.arange(len(X))[::-1]
    rows, expected = engine.bind(X), engine.raw(X.assign(x0=X["x0"].to_numpy()[sources]))
    unpack, columns = Packed.__getitem__, []

    def counting(packed, wanted):
        columns.append(len(found := unpack(packed, wanted)))
        return found

    monkeypatch.setattr(Packed, "__getitem__", counting)
    np.testing.assert_array_equal(rows.replaced(["x0"], None, sources[None])[0], expected)
    assert set(columns) == {1}


def test_a_row_alone_gets_the_values_that_it_gets_among_others(fitted):
    model, X = fitted
    for explainer in (Explainer(model), Explainer(model, X[:100])):
        np.testing.assert_array_equal(explainer.shap(X[7:8]).values, explainer.shap(X).values[7:8])


def test_a_background_in_parts(fitted, monkeypatch):
    model, X = fitted
    whole = Explainer(model, X[:300]).shap(X[:20]).values
    monkeypatch.setattr(shapley, "BACKGROUND_BYTES", 0)
    np.testing.assert_allclose(Explainer(model, X[:300]).shap(X[:20]).values, whole, atol=1e-12)


def test_one_explainer_serves_several_threads_at_once(fitted):
    model, X = fitted
    explainer = Explainer(model.steps[-1][1], model[0].transform(X[:50]))
    parts = np.array_split(model[0].transform(X), 6)
    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(lambda part: explainer.shap(part).values, parts))
    np.testing.assert_array_equal(np.concatenate(together), explainer.shap(np.concatenate(parts)).values)


def test_memory_beyond_the_output_does_not_grow_with_the_rows(fitted):
    X = fitted[1]
    explainer = Explainer(zoo.one_hot(zoo.estimator("tree", max_depth=3)).fit(X, X.a), X[:10])
    explainer.shap(X)
    threads.set_count(2)
    many = X.iloc[np.arange(1_000_000) % len(X)].reset_index(drop=True)
    tracemalloc.start()
    values = explainer.shap(many).values
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - values.nbytes < 100 * 2**20


def test_a_large_background_makes_the_blocks_smaller(fitted, monkeypatch):
    X = zoo.numeric(fitted[1])[["a", "b"]]
    many = X.iloc[np.arange(64_000) % len(X)]
    explainer = Explainer(zoo.estimator("tree", max_depth=2).fit(X, X.a), many)
    explainer.shap(X[:1])
    monkeypatch.setattr(tree, "SCRATCH_BYTES", 8 * 2**20)
    tracemalloc.start()
    explainer.shap(many[:8000])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * tree.SCRATCH_BYTES


@pytest.mark.slow
def test_a_shuffle_never_holds_all_dummies_of_all_rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"kind": pd.Categorical(rng.integers(100, size=400_000))})
    model = zoo.one_hot(zoo.estimator("tree", max_depth=None)).fit(X[:2000], X.kind.cat.codes[:2000])
    engine, indices = Explainer(model, X[:10]).engine, rng.permutation(len(X))
    threads.set_count(2)
    tracemalloc.start()
    found = engine.bind(X).replaced(["kind"], None, indices[None])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(found.ravel(), X.kind.cat.codes.to_numpy()[indices], atol=1e-9)
    assert peak < 0.7 * 8 * len(engine.owners) * len(X)


def test_rows_that_reach_the_same_leaves_tie_exactly(fitted):
    model, X = fitted
    bound = Explainer(model, X).engine.bind(X)
    np.testing.assert_array_equal(bound.replaced(["a"], None, np.arange(len(X))[None])[0], bound.raw)
    assert np.ptp(bound.replaced(list(X), None, np.array([[5]]))) == 0


def test_remembered_rows_follow_a_change_to_the_table(fitted):
    model, X = fitted[0], fitted[1].copy()
    engine = Explainer(model, X).engine
    assert engine.bind(X) is engine.bind(X.copy())
    X.loc[:, "a"] = -X.a
    zoo.assert_close(engine.bind(X).raw, zoo.margin(model, X), model)


def test_replacements_whose_values_the_rows_hold_too(fitted):
    model, X = fitted
    replacements = pd.DataFrame({"c": [np.nan, X.c.max()], "kind": pd.Categorical(["s", "q"], dtype=X.kind.dtype)})
    found = Explainer(model, X).engine.bind(X).replaced(["c", "kind"], replacements, np.array([[0], [1]]))
    for number, (c, kind) in enumerate(replacements.itertuples(index=False)):
        zoo.assert_close(found[number], zoo.margin(model, X.assign(c=c, kind=kind)), model)


def test_picks_out_of_range_never_reach_a_kernel(fitted):
    model, X = fitted
    with pytest.raises(IndexError):
        Explainer(model, X).engine.bind(X).replaced(["a"], X[:3], np.array([[3]]))


def test_the_thread_budget(monkeypatch):
    monkeypatch.setenv("WHYBOX_THREADS", "5")
    assert threads.count() == 5
    threads.set_count(2)
    assert threads.count() == 2
    threads.set_count(None)
    monkeypatch.setenv("WHYBOX_THREADS", "many")
    with pytest.raises(InputError, match="WHYBOX_THREADS"):
        threads.count()


@pytest.mark.slow
def test_a_later_process_compiles_nothing():
    warm_up()
    later = subprocess.run(
        [sys.executable, "-c", "import whybox.trees as t; t.warm_up()"], capture_output=True, check=True
    )
    assert later.stderr == b""


@pytest.mark.slow
def test_kernels_that_were_compiled_aside_are_loaded(tmp_path):
    script = (
        "import time\n"
        "from whybox.trees import warming\n"
        "warming.compile_aside()\n"
        "while not warming._done_file().exists(): time.sleep(0.1)\n"
        "warming.compile_kernels()\n"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_DEBUG_CACHE": "1"}
    options = {"env": environment, "capture_output": True, "text": True, "check": True, "timeout": 600}
    first, later = (subprocess.run([sys.executable, "-c", script], **options) for _ in range(2))
    assert "Compiling the tree engine" in first.stderr
    assert "data loaded" in first.stdout
    assert "data saved" not in first.stdout
    assert later.stderr == ""


@pytest.mark.slow
def test_processes_that_need_a_kernel_at_once_compile_it_once(tmp_path):
    (tmp_path / "small.py").write_text("from whybox.trees.jit import kernel\n@kernel\ndef double(x): return 2 * x\n")
    command = [sys.executable, "-c", "import small; print(flush=True); input(); small.double(21)"]
    options = {"cwd": tmp_path, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen(command, env=os.environ | {"NUMBA_DEBUG_CACHE": "1"}, **options) for _ in range(2)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    printed = "".join(process.communicate()[0] for process in processes)
    assert printed.count("data saved") == printed.count("data loaded") == 1


@pytest.mark.slow
def test_compiling_is_announced_and_cached_where_the_package_cannot_be_written(tmp_path):
    """A file in the place of `__pycache__` stops even root from writing there."""
    package = tmp_path / "package"
    package.mkdir()
    (package / "__pycache__").touch()
    (package / "small.py").write_text(
        "from whybox.trees.jit import kernel\n"
        "def double(x): return 2 * x\n"
        "double.__module__ = 'whybox.trees.jit'\n"
        "print(kernel(double)(21))\n"
    )
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment |= {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    first, second = (
        subprocess.run(
            [sys.executable, package / "small.py"], env=environment, capture_output=True, text=True, check=True
        )
        for _ in range(2)
    )
    assert first.stdout == second.stdout == "42\n"
    assert "Compiling the tree engine" in first.stderr
    assert second.stderr == ""


@pytest.mark.slow
def test_code_compiled_from_other_sources_is_never_read(tmp_path):
    """An upgrade may move the classes that Numba's index names, or change a helper in another file."""
    package = tmp_path / "kernels"
    package.mkdir()
    shutil.copy(jit.__file__, package)
    (package / "main.py").write_text(
        "from kernels.jit import kernel\n"
        "from kernels.parts import Pair, combine\n"
        "def run(pair): return combine(pair)\n"
        "print(kernel(run)(Pair(3, 4)))\n"
    )
    answers = []
    for name, sign in (("Old", "+"), ("New", "*")):
        (package / "parts.py").write_text(
            "from collections import namedtuple\n"
            "from kernels.jit import helper\n"
            f"Pair = {name} = namedtuple({name!r}, 'a b')\n"
            f"combine = helper(lambda pair: pair.a {sign} pair.b)\n"
        )
        command = [sys.executable, "-B", "-m", "kernels.main"]
        answers.append(subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout)
    assert answers == ["7\n", "12\n"]
