"""The tree engine against the fastest peer, as a Markdown table.

    python benchmarks/trees.py [--quick] [--threads N] [--data adult] [--models lightgbm] [--jobs interactions]

Every side gets the same number of threads, and its time includes reading the model. For SHAP all sides get the same
bare model and one-hot table, so they compute the same numbers. Permutation importance and partial dependence get the
same Pipeline. After 3 s a peer is stopped once it is behind another peer, or has taken 30 times as long as
whybox, or 60 s. If all are stopped, the ratio is a lower bound. The job `memory` is slow, and runs only if named.
"""

import argparse
import io
import os
import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from common import DATA_SETS, Stoppable, in_turns, load, print_row, seconds
from sklearn import ensemble, inspection
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder
from threadpoolctl import threadpool_limits

from whybox import Explainer
from whybox.trees import threads
from whybox.trees.warming import compile_kernels

MODELS = ("lightgbm", "xgboost", "catboost", "forest")
SHAP_JOBS = ("path-dependent", "interventional", "interactions")
JOBS = (*SHAP_JOBS, "permutation", "dependence", "few-rows", "threads", "compilation")
LIMIT = 60
ENOUGH = 30  # times whybox's time
INTERACTION_BYTES = 2 * 2**30


def fit(name: str, X: pd.DataFrame, y: pd.Series, count: int, quick: bool) -> Pipeline:
    """Default models, except that CatBoost has 300 trees and the unpruned forest 10."""
    import catboost
    import lightgbm
    import xgboost

    kind = "Classifier" if y.nunique() == 2 else "Regressor"
    library, prefix, trees, options = {
        "lightgbm": (lightgbm, "LGBM", 100, {"n_jobs": count, "verbose": -1}),
        "xgboost": (xgboost, "XGB", 100, {"n_jobs": count}),
        "catboost": (catboost, "CatBoost", 300, {"thread_count": count, "verbose": 0, "allow_writing_files": False}),
        "forest": (ensemble, "RandomForest", 10, {"n_jobs": count}),
    }[name]
    model = getattr(library, prefix + kind)(n_estimators=trees // 10 if quick else trees, random_state=0, **options)
    one_hot = (
        OneHotEncoder(sparse_output=False, handle_unknown="ignore"),
        make_column_selector(dtype_include="category"),
    )
    return make_pipeline(make_column_transformer(one_hot, remainder="passthrough"), model).fit(X, y)


def by_whybox(model: Any, X: np.ndarray, background: np.ndarray | None, pairs: bool) -> np.ndarray:
    explainer = Explainer(model, background)
    result = explainer.shap_interactions(X) if pairs else explainer.shap(X)
    if explainer.engine.path != "tree":
        sys.exit(f"The tree engine was not used: {explainer.engine.reason}")
    return result.values


def by_shap(model: Any, X: np.ndarray, background: np.ndarray | None, pairs: bool) -> Any:
    import shap

    explainer = shap.TreeExplainer(model, background)
    return explainer.shap_interaction_values(X) if pairs else explainer.shap_values(X, check_additivity=False)


def by_library(model: Any, X: np.ndarray, background: np.ndarray | None, pairs: bool) -> Any:
    import catboost
    import xgboost

    count = int(os.environ["OMP_NUM_THREADS"])
    if isinstance(model, catboost.CatBoost):
        rows, reference = catboost.Pool(X), None
        if background is not None:  # then it insists on labels, which change no value
            rows, reference = (catboost.Pool(part, np.arange(len(part)) % 2) for part in (X, background))
        kind = "ShapInteractionValues" if pairs else "ShapValues"
        return model.get_feature_importance(rows, type=kind, reference_data=reference, thread_count=count)
    if isinstance(model, xgboost.XGBModel):
        return model.get_booster().predict(xgboost.DMatrix(X), pred_contribs=not pairs, pred_interactions=pairs)
    return model.predict(X, pred_contrib=True)


def by_shapiq(model: Any, X: np.ndarray, background: np.ndarray | None, pairs: bool) -> Any:
    import shapiq

    return shapiq.TreeExplainer(model, max_order=1 + pairs, index="SII" if pairs else "SV").explain_X(X)


def by_woodelf(model: Any, X: np.ndarray, background: np.ndarray | None, pairs: bool) -> Any:
    from woodelf import WoodelfExplainer

    rows, data = (None if part is None else pd.DataFrame(part).add_prefix("f") for part in (X, background))
    explainer = WoodelfExplainer(model, data)
    return (explainer.shap_interaction_values if pairs else explainer.shap_values)(rows, verbose=False)


def peers(model: str, job: str) -> dict[str, Callable[..., Any]]:
    """Those that offer the job, the usually quickest first."""
    offered = {"woodelf": by_woodelf, "own": by_library, "shap": by_shap, "shapiq": by_shapiq}
    has_own = {"catboost": SHAP_JOBS, "xgboost": ("path-dependent", "interactions"), "lightgbm": ("path-dependent",)}
    if job not in has_own.get(model, ()):
        del offered["own"]
    if job == "interventional":
        del offered["shapiq"]
    if model in ("forest", "catboost"):
        offered["woodelf"] = offered.pop("woodelf")
    return offered


def prepare_peers(cores: list[int]) -> None:
    import catboost  # noqa: F401
    import lightgbm  # noqa: F401
    import shap  # noqa: F401
    import shapiq  # noqa: F401
    import woodelf  # noqa: F401
    import xgboost  # noqa: F401

    if cores:
        os.sched_setaffinity(0, cores)
    sys.stderr = io.StringIO()  # progress bars and warnings would break up the table


def spaced(values: np.ndarray, most: int) -> np.ndarray:
    return values[np.linspace(0, len(values) - 1, min(most, len(values)), dtype=int)]


def dependence_by_sklearn(pipeline: Pipeline, X: pd.DataFrame, grids: dict[str, np.ndarray]) -> None:
    for name, grid in grids.items():
        inspection.partial_dependence(pipeline, X, [name], custom_values={name: grid}, kind="both")


class Bench:
    def __init__(self, options: argparse.Namespace, data: str, model: str, worker: Stoppable) -> None:
        self.options, self.data, self.model, self.worker = options, data, model, worker
        X, y = load(data)
        held_out, training = (300, 1000) if options.quick else (max(5000, len(X) // 5), len(X))
        self.pipeline = fit(model, X[held_out:][:training], y[held_out:][:training], options.threads, options.quick)
        self.X, self.y = X[:held_out], y[:held_out]
        self.encoded, self.background = self.pipeline[0].transform(self.X), self.pipeline[0].transform(X[-100:])
        Explainer(self.pipeline, self.X[:10])  # so that no time includes an import
        self.seconds = partial(seconds, cpu=options.cpu)

    def report(
        self,
        job: str,
        rows: int,
        ours: float,
        theirs: dict[str, float],
        others: tuple[str, ...] = (),
        stopped: float = 0,
    ) -> None:
        ratio = f"{min(theirs.values()) / ours:.1f}" if theirs else f"over {stopped / ours:.0f}"
        timings = [f"{name} {time:.3g}" for name, time in sorted(theirs.items(), key=lambda peer: peer[1])]
        print_row(self.data, self.model, job, rows, f"{ours:.3g}", ", ".join([*timings, *others]), ratio)

    def shap(self, job: str) -> None:
        pairs, X = job == "interactions", self.encoded[: 256 if self.model == "forest" else None]
        if pairs:
            X = X[: INTERACTION_BYTES // (8 * X.shape[1] ** 2)]
        arguments = self.pipeline[-1], X, self.background if job == "interventional" else None, pairs
        # A virtual machine can take seconds to provide a gigabyte that it has not used lately. So an answer that
        # large gets two lines: a single run, and the best of three in a row for whybox and for the fastest peer.
        large = pairs and 8 * len(X) * X.shape[1] ** 2 > 2**30
        clock, own = partial(self.seconds, repeats=1 if large else 3), partial(by_whybox, *arguments)
        offered = {name: partial(peer, *arguments) for name, peer in peers(self.model, job).items()}
        ours, theirs, others = clock(own), {}, []
        for name, peer in offered.items():
            limit = min([LIMIT, max(3, ENOUGH * ours), *(max(3, 1.2 * time) for time in theirs.values())])
            try:
                theirs[name] = self.worker.call(limit, clock, peer)
            except TimeoutError:
                others.append(f"{name} stopped at {limit:.1f}")
            except RuntimeError as failure:
                others.append(f"{name} failed ({failure})")
        self.report(job, len(X), ours, theirs, tuple(others), limit)
        if theirs and large:
            name = min(theirs, key=theirs.__getitem__)
            in_a_row = partial(self.seconds, repeats=3, enough=LIMIT / 3)
            again = min(theirs[name], self.worker.call(4 * LIMIT, in_a_row, offered[name]))
            self.report(f"{job}, in a row", len(X), in_a_row(own), {name: again})

    def against_sklearn(self, job: str, ours: Callable[[], Any], theirs: Callable[[], Any]) -> None:
        own = self.seconds(ours)
        limit = min(LIMIT, max(10, 2 * ENOUGH * own))
        try:
            peer = self.worker.call(limit, partial(seconds, cpu=self.options.cpu, repeats=1), theirs)
        except TimeoutError:
            self.report(job, len(self.X), own, {}, (f"scikit-learn stopped at {limit:.1f}",), limit)
            return
        if peer < 10:
            own, peer = in_turns(ours, theirs, cpu=self.options.cpu)
        self.report(job, len(self.X), own, {"scikit-learn": peer})

    def permutation(self) -> None:
        scoring = "roc_auc" if self.y.nunique() == 2 else "r2"
        X, y, repeats = self.X, self.y, 2 if self.options.quick else 10
        self.against_sklearn(
            "permutation",
            lambda: Explainer(self.pipeline).permutation_importance(X, y, scoring=scoring, repeats=repeats),
            partial(inspection.permutation_importance, self.pipeline, X, y, scoring=scoring, n_repeats=repeats),
        )

    def dependence(self) -> None:
        """Of the first three numeric columns with many values, on the same grid of up to 100 of those values."""
        X = self.X
        names = [name for name in X.select_dtypes(float) if X[name].nunique() > 20][:3]
        grids = {name: spaced(np.unique(X[name]), 100) for name in names}

        def ours() -> None:
            explainer = Explainer(self.pipeline)
            for name, grid in grids.items():
                explainer.partial_dependence(X, name, grid=grid)

        self.against_sklearn("PDP with ICE", ours, partial(dependence_by_sklearn, self.pipeline, X, grids))

    def few_rows(self) -> None:
        import shap

        for definition, background in (("path-dependent", None), ("interventional", self.background)):
            ours, theirs = Explainer(self.pipeline[-1], background), shap.TreeExplainer(self.pipeline[-1], background)
            ours.shap(self.encoded[:100])
            for X in (self.encoded[:1], self.encoded[:100]):
                sides = partial(ours.shap, X), partial(theirs.shap_values, X, check_additivity=False)
                own, peer = in_turns(*sides, cpu=self.options.cpu, turns=30, enough=2)
                self.report(f"{definition}, already built", len(X), own, {"shap": peer})

    def threads(self) -> None:
        rows = 1024 if self.model == "forest" else 64_000
        X = np.resize(self.encoded, (rows // 20 if self.options.quick else rows, self.encoded.shape[1]))
        explainer = Explainer(self.pipeline[-1], self.background)

        def explain(count: int) -> None:
            threads.set_count(count)
            explainer.shap(X)

        times = in_turns(partial(explain, 1), partial(explain, 2), turns=7, enough=10)
        threads.set_count(self.options.threads)
        self.report("interventional, two threads", len(X), times[1], {"one thread": times[0]})

    def memory(self) -> None:
        """The peak of all arrays on a million rows, beyond the input and the result."""
        rows = np.arange(10_000 if self.options.quick else 1_000_000) % len(self.X)
        X, y = self.X.iloc[rows].reset_index(drop=True), self.y.iloc[rows].reset_index(drop=True)
        explainer = Explainer(self.pipeline, self.X[:100])
        jobs = {
            "SHAP": partial(explainer.shap, X),
            "permutation": partial(explainer.permutation_importance, X, y),
            "PDP with ICE": partial(explainer.partial_dependence, X, X.select_dtypes(float).columns[0]),
        }
        if 8 * X.size * X.shape[1] <= INTERACTION_BYTES:
            jobs["interactions"] = partial(explainer.shap_interactions, X)
        for job, work in jobs.items():
            tracemalloc.start()
            result = work()
            kept, peak = tracemalloc.get_traced_memory()
            tracemalloc.stop()
            del result
            print_row(self.data, self.model, f"{job}, memory", len(X), f"{(peak - kept) / 2**20:.0f} MB", "", "")


def compilation() -> None:
    """All kernels in a new process, first with an empty cache. Importing Numba counts."""
    script = (
        "import time, pandas, scipy.special, scipy.sparse; start = time.perf_counter();"
        "from whybox.trees.warming import compile_kernels; compile_kernels(everything=True);"
        "print(time.perf_counter() - start)"
    )
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "NUMBA_CACHE_DIR": cache}
        first, later = (float(subprocess.check_output([sys.executable, "-c", script], env=environment)) for _ in "12")
    print(f"\nFirst compilation: {first:.1f} s. A later process: {later:.2f} s.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="small models and few rows: a smoke test")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--cpu", action="store_true", help="count CPU time, for a busy machine")
    parser.add_argument("--data", nargs="+", choices=DATA_SETS)
    parser.add_argument("--models", nargs="+", choices=MODELS)
    parser.add_argument("--jobs", nargs="+", choices=(*JOBS, "memory"))
    options = parser.parse_args()
    jobs = options.jobs or (JOBS[:-1] if options.quick else JOBS)
    # CatBoost's predictions take every core whatever it is told, so equal threads need equal cores.
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = str(options.threads)
    threadpool_limits(options.threads)
    threads.set_count(options.threads)
    compile_kernels(everything=True)
    worker = Stoppable(partial(prepare_peers, cores[: options.threads] if not options.cpu else cores))
    print_row("Data", "Model", "Job", "Rows", "whybox (s)", "Peers (s)", "Ratio")
    print_row(*["---"] * 7)
    for data in options.data or (DATA_SETS[:1] if options.quick else DATA_SETS):
        for model in options.models or (MODELS[:1] if options.quick else MODELS):
            bench = Bench(options, data, model, worker)
            for job in jobs:
                if cores and not options.cpu:
                    os.sched_setaffinity(0, cores if job == "threads" else cores[: options.threads])
                if job in SHAP_JOBS:
                    bench.shap(job)
                elif job != "compilation":
                    getattr(bench, job.replace("-", "_"))()
    worker.close()
    if "compilation" in jobs:
        compilation()


if __name__ == "__main__":
    main()
