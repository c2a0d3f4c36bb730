"""The manual is true: its examples run, its links lead somewhere, and it leaves nothing out."""

import ast
import re
import shlex
from pathlib import Path

import pytest
from commands import QUICK, loans, saved
from ruamel.yaml import YAML

from whybox.audit.codes import CHECKS
from whybox.cli.parser import build_parser
from whybox.config import Config, make_config

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
SOURCES = [file for folder in ("src", "flows", "tasks") for file in (ROOT / folder).rglob("*.py")]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def pages_with(language):
    found = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", found, ids=[str(page.relative_to(ROOT)) for page in found])


@pages_with("python")
def test_python_examples_run(page, request, tmp_path, monkeypatch):
    code = "\n".join(blocks(page, "python"))
    monkeypatch.chdir(tmp_path)
    if re.search(r"models:/|flows|prefect", code):
        # Such pages follow on from an audit of loans.csv.
        request.getfixturevalue("cli")("audit", saved(loans()), *QUICK, "--first-champion")
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/home/mlflow.db")
    names = {"__name__": "example"}
    exec(compile(code, str(page), "exec"), names)
    assert len(names) > 2


@pages_with("yaml")
def test_yaml_examples_are_valid_configs(page):
    for block in blocks(page, "yaml"):
        assert make_config({"data": "data.csv", "target": "y"} | YAML(typ="safe", pure=True).load(block)).model_name


def test_commands_in_the_manual_and_the_workflows_are_valid():
    texts = [block for page in PAGES for block in blocks(page, "(?:sh|bash)")]
    texts += [file.read_text() for file in (ROOT / "docs/ci").glob("*.yml")]
    lines = [line for text in texts for line in re.findall(r"(?:^|[ /])whybox ([a-z].*)$", text, re.MULTILINE)]
    assert len({build_parser().parse_args(shlex.split(line, comments=True)).command for line in lines}) == 12


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    text = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], anchor


def test_every_finding_code_is_documented():
    calls = [node for file in SOURCES for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.Call)]
    made = [call.args[0] for call in calls if getattr(call.func, "id", None) == "Finding" and call.args]
    codes = {code.value for code in made if isinstance(code, ast.Constant)} | set(CHECKS)
    documented = "".join(page.read_text() for page in (ROOT / "docs/findings").glob("*.md"))
    assert len(codes) > 50
    assert [code for code in sorted(codes) if f"`{code}`" not in documented] == []


def test_every_setting_is_documented():
    def keys(schema):
        return [key for part in [schema, *schema["$defs"].values()] for key in part.get("properties", {})]

    manual = (ROOT / "docs/configuration.md").read_text()
    assert [key for key in keys(Config.model_json_schema()) if not re.search(rf"[`.]{key}`", manual)] == []
