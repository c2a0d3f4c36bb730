"""The manual is true: its examples run, its links lead somewhere, and it leaves nothing out."""

import ast
import re
import shlex
from pathlib import Path

import pytest
from commands import QUICK, loans, saved
from ruamel.yaml import YAML

from whybox.audit.rules import all_rules
from whybox.cli.parser import build_parser
from whybox.config import Config, make_config
from whybox.core.errors import WhyboxError
from whybox.core.finding_codes import CODES
from whybox.core.findings import SEVERITIES

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
SOURCES = [file for folder in ("src", "flows", "tasks") for file in (ROOT / folder).rglob("*.py")]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def pages_with(language):
    found = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", found, ids=[str(page.relative_to(ROOT)) for page in found])


@pages_with("python")
@pytest.mark.slow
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
    assert len({build_parser().parse_args(shlex.split(line, comments=True)).command for line in lines}) == 14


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
    documented = {}
    for name in ("data", "run", "importance"):
        page = (ROOT / f"docs/findings/{name}.md").read_text()
        rows = re.findall(r"^\| `(\w+)` \| [^|]+ \| \*\*(.+?)\.\*\* [^|]+ \| (.+) \|$", page, re.MULTILINE)
        assert len(rows) == page.count("\n| `")
        documented |= {code: (title, remedy) for code, title, remedy in rows}
    assert documented == CODES
    audit = (ROOT / "docs/findings/audit.md").read_text()
    assert [code for code in all_rules() if f"`{code}`" not in audit] == []


def test_every_code_that_the_source_raises_has_a_remedy():
    raised, texts = {WhyboxError.code, *(kind.code for kind in subclasses(WhyboxError))}, set()
    for node in (
        node for file in SOURCES if file.stem != "finding_codes" for node in ast.walk(ast.parse(file.read_text()))
    ):
        match node:
            # `Finding`, or a helper that passes a code and a severity on to it.
            case ast.Call(func=ast.Name(id="Finding"), args=[ast.Constant(value=code), *_]):
                raised.add(code)
            case ast.Call(
                args=[
                    ast.Constant(value=str(code)),
                    ast.Constant(value=severity) | ast.IfExp(body=ast.Constant(value=severity)),
                    _,
                    *_,
                ]
            ) if severity in SEVERITIES:
                raised.add(code)
            case ast.Constant(value=str(text)):
                texts.add(text)
    assert len(raised) > 60
    assert raised - set(CODES) - set(all_rules()) == set()
    assert set(CODES) - texts == set()


def subclasses(kind):
    return [found for child in kind.__subclasses__() for found in (child, *subclasses(child))]


def test_every_setting_is_documented():
    def keys(schema):
        return [key for part in [schema, *schema["$defs"].values()] for key in part.get("properties", {})]

    manual = (ROOT / "docs/configuration.md").read_text()
    assert [key for key in keys(Config.model_json_schema()) if not re.search(rf"[`.]{key}`", manual)] == []
