"""What `import whybox` shows to people and to type checkers, and what it does to the process."""

import ast
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import whybox

ROOT = Path(__file__).parents[2]
FUNCTIONS = {"correlations", "cross_validate", "history", "level_correlations", "load", "promote", "vif"}
CLASSES = {"Config", "Explainer", "InputError", "Rejected", "Summary"}
PUBLIC = {
    "whybox": FUNCTIONS | CLASSES | {"conf", "flows", "trees", "__version__"},
    "whybox.flows": {"audit", "compare", "explain", "monitor", "run", "why"},
}


def printed(script):
    env = {key: os.environ[key] for key in ("PATH", "PYTHONPATH", "PREFECT_HOME") if key in os.environ}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stderr
    return set(done.stdout.split())


@pytest.mark.parametrize("package", [whybox, whybox.flows], ids=PUBLIC)
def test_dir_and_an_editor_see_the_public_names_and_no_others(package):
    assert set(dir(package)) == PUBLIC[package.__name__]
    # An editor reads the source, and offers what it binds.
    imports = [node for node in ast.walk(ast.parse(Path(package.__file__).read_text())) if hasattr(node, "names")]
    bound = {alias.asname or alias.name: (node, alias.name) for node in imports for alias in node.names}
    assert {name for name in bound if not re.match("_[a-z]", name)} == PUBLIC[package.__name__]
    for name in dir(package):
        node, original = bound[name]
        assert getattr(package, name) is getattr(sys.modules[node.module], original)
    for name in ("nonsense", "os", "Any", "import_module"):
        assert not hasattr(package, name)


def test_importing_loads_no_library():
    loaded = printed("import sys, whybox, whybox.flows; dir(whybox), dir(whybox.flows); print(*sys.modules)")
    assert "whybox.flows" in loaded
    assert not loaded & {"numpy", "pandas", "pydantic", "prefect", "mlflow", "sqlalchemy"}


def test_only_the_first_import_sets_variables():
    script = """
import os, whybox
before = dict(os.environ)
import whybox.cli.flow_commands, whybox.tracking.store
print(*(name for name, value in os.environ.items() if before.get(name) != value))
"""
    assert not {name for name in printed(script) if name.startswith(("MLFLOW", "PREFECT", "WHYBOX", "DASK"))}


def test_one_module_writes_the_environment():
    writes = re.compile(r"environ(\[.*\] =[^=]| \|?= |\.(setdefault|update|clear|pop))|putenv|del os\.environ")
    sources = [file for folder in ("src", "flows", "tasks", "conf") for file in (ROOT / folder).rglob("*.py")]
    assert [file.name for file in sources if writes.search(file.read_text())] == ["environment.py"]


@pytest.mark.slow
def test_mypy_knows_the_public_names_and_their_signatures(tmp_path):
    shutil.copytree(ROOT / "src/whybox", tmp_path / "whybox")  # laid out as the wheel is
    for folder in ("flows", "tasks", "conf"):
        shutil.copytree(ROOT / folder, tmp_path / "whybox" / folder)
    # The flows' signatures pass through Prefect's decorator, which the project's own settings do not follow.
    (tmp_path / "pyproject.toml").write_text((ROOT / "pyproject.toml").read_text().replace('"prefect.*", ', ""))
    mistakes = {
        "whybox.nonsense": "attr-defined",
        "whybox.os": "attr-defined",
        "whybox.flows.nonsense": "attr-defined",
        "whybox.load(3)": "arg-type",
        "whybox.load('uri').nonsense": "attr-defined",
        "whybox.Explainer()": "call-arg",
        "whybox.flows.audit('a.yaml', nonsense=True)": "call-overload",
        "whybox.flows.run('a.yaml')['rows'].upper()": "attr-defined",
        "rejected.summary['nonsense']": "typeddict-item",
    }
    right = [f"{package}.{name}" for package, names in PUBLIC.items() for name in names]
    lines = ["import whybox", "rejected: whybox.Rejected", "rejected.summary['findings'][0]['remedy'].upper()", *right]
    (tmp_path / "user.py").write_text("\n".join([*lines, *mistakes]))
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", "--cache-dir", os.devnull, "user.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    errors = re.findall(r"^user.py:(\d+): error: .*\[(.*)\]$", done.stdout, re.MULTILINE)
    assert {[*lines, *mistakes][int(line) - 1]: code for line, code in errors} == mistakes, done.stdout + done.stderr
