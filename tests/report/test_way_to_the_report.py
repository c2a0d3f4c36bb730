"""A reviewer's clicks, in Chromium: from Prefect's run page and from the address of `whybox ui` to a drawn report."""

import os
import re
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import requests
from commands import WHYBOX, loans, saved
from playwright.sync_api import expect
from prefect.events.worker import EventsWorker
from prefect.settings import temporary_settings
from services import Service, chromium, eventually, free_port, listening

import whybox
from whybox import flows
from whybox.cli.local_server import LocalServer

REASON = "Agreed with <b>risk</b> & @legal, see [minutes](http://x)"


@pytest.fixture(scope="module")
def prefect_ui(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WHYBOX_HOME", str(tmp_path_factory.mktemp("prefect")))
        for variable in ("PREFECT_HOME", "PREFECT_API_URL"):  # so that they are put back after `activate`
            patch.setenv(variable, "")
            patch.delenv(variable)
        server = LocalServer(scheduling=True)
        assert server.activate()
    server.wait()
    yield server.address
    server.stop()


@pytest.fixture(params=["default store", "server"])
def store(request, prefect_ui, cli, tmp_path, monkeypatch):
    """A first champion, an unchanged audit after it, and the address that `whybox ui` prints and opens."""
    port, opened, opener = free_port(), tmp_path / "opened", tmp_path / "browser"
    opener.write_text(f"#!{sys.executable}\nimport sys\nopen({str(opened)!r}, 'w').write(sys.argv[1])\n")
    opener.chmod(0o755)
    with ExitStack() as running:
        if request.param == "server":
            command = ["mlflow", "server", "--host", "127.0.0.1", "--port", port, "--workers", 1]
            command += ["--backend-store-uri", "sqlite:///home/mlflow.db", "--artifacts-destination", "served"]
            no_jobs = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
            server = running.enter_context(Service(command, "server.log", no_jobs))
            server.until(lambda: listening(port), "MLflow")
            monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
        ui = running.enter_context(Service([*WHYBOX, "ui", "--port", port], "ui.log", {"BROWSER": str(opener)}))
        address = eventually(lambda: opened.exists() and opened.read_text(), "the browser")
        eventually(lambda: address in ui.log.read_text(), "the address")
        assert os.environ.get("MLFLOW_TRACKING_URI", str(tmp_path / "home/mlflow.db")) in ui.log.read_text()

        card = {"owner": "Credit risk"}
        config = whybox.Config(data=saved(loans()), target="repaid", name="loans", models=["linear"], card=card)
        EventsWorker.drain_all()  # a process has one, which would stay with the server of an earlier test
        with temporary_settings({"PREFECT_API_URL": f"{prefect_ui}/api"}):
            options = {"first_champion": True, "skip_unchanged": True, "return_state": True}
            states = [flows.audit(config, **options) for _ in range(2)]
            EventsWorker.drain_all()
        assert [state.name for state in states] == ["Completed", "Unchanged"]
        flow_runs = [str(state.state_details.flow_run_id) for state in states]
        yield SimpleNamespace(address=address, root=f"http://127.0.0.1:{port}", flow_runs=flow_runs)


@pytest.fixture
def browser(store, prefect_ui):
    """A page that reaches only our two servers."""

    def unwanted(url):  # MLflow's assistant would look for language models
        ours = url.startswith((f"{store.root}/", f"{prefect_ui}/"))
        return url.startswith("http") and (not ours or "/mlflow/assistant/" in url)

    with chromium() as launched:
        context = launched.new_context(viewport={"width": 1900, "height": 1000})
        context.set_default_timeout(60_000)
        expect.set_options(timeout=60_000)
        context.route(unwanted, lambda route: route.abort())
        yield context.new_page()


def drawn_card(page):
    report = page.frame_locator("iframe")
    expect(report.locator("h1")).to_have_text("loans version 1")
    report.get_by_role("button", name="Reliance").click()
    expect(report.locator("#reliance svg").first).to_contain_text("income")
    return report.locator("#card")


def test_links_lead_from_prefect_and_from_whybox_ui_to_a_drawn_report(store, browser, prefect_ui):
    page = browser
    for flow_run, news in zip(store.flow_runs, ["Version 1 is now @champion", "Nothing has changed"], strict=True):
        page.goto(f"{prefect_ui}/runs/flow-run/{flow_run}")
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text("whybox-summary").click()
        expect(page.locator("body")).to_contain_text(news)
        page.get_by_role("link", name="Open the report").click()
        expect(drawn_card(page)).to_contain_text(re.compile("models:/loans/1.*first champion.*Credit risk", re.DOTALL))
    asked = {"flow_runs": {"id": {"any_": store.flow_runs}}}
    tasks = {
        task["name"] for task in requests.post(f"{prefect_ui}/api/task_runs/filter", json=asked, timeout=60).json()
    }
    assert {"fit linear, fold 1", "fit baseline, fold 5", "refit linear"} <= tasks

    page.goto(f"{store.root}/#/experiments/1/runs")
    expect(page.get_by_role("link", name="v1: audit passed")).to_be_visible()
    expect(page.locator('a[href$="/models/loans/versions/1"]')).to_be_visible()

    whybox.promote("loans", 1, REASON)
    page = page.context.new_page()
    page.add_locator_handler(page.get_by_role("dialog"), lambda news: news.press("Escape"))  # MLflow's own
    page.goto(store.address)
    page.get_by_role("link", name="loans", exact=True).click()
    row = page.get_by_role("row").filter(has_text="Version 1")
    expect(row.get_by_role("cell").last).to_have_text("Audit passed")
    assert row.bounding_box()["height"] < 200  # with two promotions
    row.get_by_role("link", name="Version 1").click()
    expect(page.locator("p", has_text="Promoted to @champion")).to_contain_text(REASON)
    assert "whybox rewrites" not in page.locator("body").inner_text()
    assert page.locator('a[href="http://x"], a[href*="github.com/champion"], a[href*="github.com/legal"]').count() == 0
    with page.expect_popup() as opened:  # MLflow opens a description's links in a new tab
        page.get_by_role("link", name="Open the report").click()
    expect(drawn_card(opened.value)).to_contain_text(REASON)
