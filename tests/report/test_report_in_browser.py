"""One real audit with hostile names, stored on a real MLflow server and read in Chromium."""

import shutil
from dataclasses import replace
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import yaml
from commands import finish, start
from playwright.sync_api import expect
from services import Service, chromium, free_port

from whybox.privacy.results import record_without_rows
from whybox.report.artifacts import CSV_ROWS, write_artifacts
from whybox.report.markdown import version_description
from whybox.report.page import report_html
from whybox.storage import archive

SCRIPT = "</script><img src=x onerror=alert(1)>"
FORMULA = "=SUM(A1:A9)"
MARKDOWN = "**bold** [link](http://x) $x^2$"
PATH = "../a/b.c[0]"
CJK = "年齢（歳）"
LONG = "a very long name of a column that goes on and on, well past what any axis has room for"
NAMES = [SCRIPT, FORMULA, MARKDOWN, PATH, CJK, LONG]
LEVELS = ["<b>north</b>", "=1+1", "東京", "@team #1 | `x`"]


def hostile_table(rows=5000, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame({name: random.normal(size=rows).round(2) for name in NAMES})
    table[FORMULA] = random.choice(LEVELS, rows)
    table[LONG] = (table[CJK] + 0.2 * table[LONG]).round(2)
    odds = 2.5 * table[SCRIPT] + 1.5 * table[MARKDOWN] + 2 * (table[FORMULA] == "東京") * table[CJK] + table[CJK]
    table["outcome"] = np.where(odds + random.logistic(size=rows) > 0, "<i>yes</i>", "-no")
    table["customer"] = [f"person-{at:05}" for at in range(rows)]
    return table


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WHYBOX_HOME", str(folder / "home"))
        yield folder


@pytest.fixture(scope="module")
def server(folder, empty_store):
    port = free_port()
    command = ["mlflow", "server", "--host", "127.0.0.1", "--port", port, "--workers", 1]
    command += ["--backend-store-uri", "sqlite:///mlflow.db", "--artifacts-destination", folder / "artifacts"]
    shutil.copy(empty_store, folder)
    with Service(command, folder / "server.log", {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}, cwd=folder) as mlflow:
        mlflow.until(lambda: "Uvicorn running" in mlflow.log.read_text(), "MLflow")
        yield f"http://127.0.0.1:{port}"


@pytest.fixture(scope="module")
def run(folder, server, prefect_server):
    hostile_table().to_csv(folder / "table.csv", index=False)
    config = {"name": "hostile", "data": "table.csv", "target": "outcome", "models": ["linear"]}
    config |= {"segments": [FORMULA], "audit": {"forbidden": [MARKDOWN]}}
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    words = ["audit", "config.yaml", "--first-champion", "--out", "out", "--json"]
    servers = {"MLFLOW_TRACKING_URI": server, "PREFECT_API_URL": prefect_server}
    done = finish(start(*words, cwd=folder, env=servers), status=1)
    out = folder / "out"
    return SimpleNamespace(summary=done.json, out=out, record=archive.load(out / "stored" / "record.zip"))


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser, server):
    """A page that reaches only our server, with what its frames requested and complained of."""
    context, requests, errors = browser.new_context(viewport={"width": 1400, "height": 900}), [], []
    context.set_default_timeout(60_000)
    expect.set_options(timeout=60_000)

    def unwanted(url):  # MLflow's assistant would look for language models
        return url.startswith("http") and (not url.startswith(server) or "/mlflow/assistant/" in url)

    context.route(unwanted, lambda route: route.abort())
    context.on("request", lambda request: requests.append(request))
    context.on("console", lambda said: said.type == "error" and errors.append((said.location["url"], said.text)))
    context.on("weberror", lambda event: errors.append(("", event.error.message)))
    yield SimpleNamespace(page=context.new_page(), requests=requests, errors=errors)
    context.close()


def test_one_click_leads_from_the_version_page_to_the_report_whose_picker_works(run, server, visit):
    page = visit.page
    page.goto(f"{server}/#/models/hostile/versions/1")
    link = page.get_by_role("link", name="Open the report")
    expect(link).to_be_visible()
    shown = page.locator("body").inner_text()
    assert all(text in shown for text in ("Audit failed", SCRIPT, MARKDOWN, "<i>yes</i>"))
    assert "whybox rewrites" not in shown
    assert page.locator('img[src="x"], a[href="http://x"]').count() == 0
    page.wait_for_function("() => document.querySelector('img[src*=get-artifact]').naturalWidth > 200")

    with page.expect_popup() as opened:  # MLflow opens a description's links in a new tab
        link.click()
    page = opened.value
    report = page.frame_locator("iframe")
    expect(report.locator(".verdict")).to_contain_text("Audit failed")
    report.get_by_role("button", name="Fairness").click()
    expect(report.locator("#fairness svg").first).to_contain_text("<b>north</b>")
    report.get_by_role("button", name="Effects").click()
    expect(report.locator("#effects h2")).to_be_in_viewport()
    for name in (CJK, SCRIPT, FORMULA):
        report.get_by_label("Pick a feature").select_option(label=name)
        expect(report.locator("#effects .pane:visible svg").first).to_contain_text(name)
    expect(report.locator("#effects .pane:visible svg").first).to_contain_text("<b>north</b>")

    # MLflow's own scripts come from the server. The report's frame has a blob's address, or none.
    assert [error for error in visit.errors if not error[0].startswith("http")] == []
    inner = [request.url for request in visit.requests if request.frame.parent_frame]
    assert all(url.startswith("blob:") for url in inner)


def test_the_first_screen_holds_the_summary_and_print_holds_every_chart(run, visit):
    page, address = visit.page, (run.out / "report.html").as_uri()
    page.set_viewport_size({"width": 625, "height": 668})
    page.goto(address)
    expect(page.locator("#summary .answers dd").last).to_be_in_viewport(ratio=1)
    charts = page.locator(".chart").count()
    assert page.locator(".chart svg").count() < 5 < 40 < charts

    assert page.pdf().count(b"/Type /Page\n") > charts / 4
    assert page.locator('.chart[data-state="drawn"] svg').count() == charts
    assert page.evaluate("document.documentElement.scrollWidth") <= 625
    assert page.locator("main img").count() == 0
    assert visit.errors == []
    assert [request.url for request in visit.requests] == [address]


def test_the_page_itself_forbids_requests(run, server, visit):
    visit.page.goto((run.out / "report.html").as_uri())
    attempt = "url => fetch(url, {mode: 'no-cors'}).then(() => 'fetched', () => 'refused')"
    assert visit.page.evaluate(attempt, f"{server}/health") == "refused"
    assert "Content Security Policy" in visit.errors[0][1]


def test_files_have_plain_names_and_hold_no_id(run):
    files = [*(run.out / "tables").iterdir(), *(run.out / "charts").iterdir()]
    names = {file.name for file in files}
    assert {"importance.svg", "shap_beeswarm.svg", "correlation.svg", "vif.svg", "pdp.csv", "audit.csv"} <= names
    assert all(name.isascii() and " " not in name for name in names)
    for file in [*files, run.out / "report.html", run.out / "audit.md", run.out / "junit.xml"]:
        assert b"person-0" not in file.read_bytes(), file
    drawings = {file.name: "".join(ElementTree.parse(file).getroot().itertext()) for file in run.out.glob("*/*.svg")}
    assert CJK in drawings["importance.svg"]


def test_parquet_is_whole_and_exact_and_csv_is_cut_and_defused(run):
    tables = run.out / "tables"
    assert set(pd.read_parquet(tables / "pdp.parquet")["subject"]) == set(NAMES)
    np.testing.assert_array_equal(pd.read_parquet(tables / "shap.parquet")["shap"], run.record["shap"].values.ravel())
    assert len(pd.read_csv(tables / f"shap.first-{CSV_ROWS}-rows.csv")) == CSV_ROWS < run.record["shap"].values.size
    labels = set(pd.read_csv(tables / "pdp.csv", dtype=str)["label"])
    assert {"'=1+1", "東京", "'@team #1 | `x`"} <= labels
    assert any(label.startswith("-") for label in labels)


def test_the_report_does_not_grow_with_the_rows(run):
    shap = run.record["shap"]
    data = pd.concat([shap.data] * 50, ignore_index=True)
    more = replace(shap, values=np.tile(shap.values, (50, 1, 1)), data=data, rows=len(data))
    large = len(report_html(replace(run.record, results=run.record.results | {"shap": more})))
    assert large < min(2_000_000, 1.05 * len(report_html(run.record)))


def test_a_model_that_does_not_beat_the_baseline_names_no_feature_in_its_headline(run):
    results = {key: found for key, found in run.record.results.items() if key != "audit"}
    good = replace(run.record, results=results, verdict=None, findings=())
    assert "onerror" in version_description(good, "R", "#/report")
    assert "onerror" in report_html(good).partition("</section>")[0]
    poor = replace(good, beats_baseline=False)
    for headline in (version_description(poor, "R", "#/report"), report_html(poor).partition("</section>")[0]):
        assert "Withheld" in headline
        assert "onerror" not in headline
        assert "importance.svg" not in headline


def test_a_record_without_rows_still_gives_every_artifact(run, tmp_path):
    write_artifacts(record_without_rows(run.record), tmp_path)
    assert "values of single rows were not stored" in (tmp_path / "report.html").read_text("utf-8")
    kept = {file.stem for file in (tmp_path / "tables").iterdir()}
    assert "importance" in kept
    assert not kept & {"row", "what_if", "lime", "dependence", "pair_dependence"}
