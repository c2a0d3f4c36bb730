"""What a run and a version say of themselves in MLflow, and in the report's model card."""

import html
import json
import re
import socket
from pathlib import Path

import pytest
from commands import champion, loans, mlflow, saved
from services import free_port
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression

import whybox
from whybox.cli.local_ui import ui_port
from whybox.pipeline import hyperparameters
from whybox.tracking import descriptions
from whybox.tracking.ui_address import last_port

ODD = ["income (€)", "income [€]"]  # MLflow refuses both in a key, and they differ only in what it refuses
FORGED = "<!--/registration--><script>alert(1)</script>"


def card(report):
    section = re.search('<section id="card">(.*?)</section>', Path(report).read_text("utf-8"), re.DOTALL)[1]
    rows = re.findall("<dt>(.*?)</dt><dd>(.*?)</dd>", section)
    assert "<script" not in section
    return {label: [html.unescape(line) for line in text.split("<br>")] for label, text in rows}


def test_runs_versions_and_cards_through_a_failed_audit_and_its_promotion(cli, monkeypatch):
    monkeypatch.setenv("WHYBOX_USER", "release-job")
    table = loans(3000).rename(columns={"income": ODD[0], "noise": ODD[1]})
    models = ["linear", {"name": "tree", "search": {"max_depth": [1, 3]}}]
    stated = {"owner": FORGED, "limits": "No firms.\nSee https://me:Hunter2Secret@wiki.example/loans"}
    config = {"name": "loans", "data": saved(table), "target": "repaid", "models": models, "card": stated}
    Path("c.yaml").write_text(json.dumps(config))
    first = cli("audit", "c.yaml", "--first-champion", "--out", "out", "--markdown", "pr.md", "--json").json
    shown = card(first["report"])
    assert shown == card("out/report.html")
    assert (shown["URI"], shown["Owner"], shown["Limits"][0]) == (["models:/loans/1"], [FORGED], "No firms.")
    assert re.fullmatch(r"By release-job on [\d :-]+ UTC: first champion", *shown["Promoted"])
    assert "solver=newton-cholesky" in shown["Model"][1]
    assert "Hunter2Secret" not in Path(first["report"]).read_text("utf-8")
    assert "Version 1 is now `@champion`" in Path("pr.md").read_text("utf-8")

    run = mlflow().get_run(first["run_id"])
    assert (run.info.run_name, run.info.status) == ("v1: audit passed", "FINISHED")
    assert "(#/models/loans/versions/1)" in run.data.tags["mlflow.note.content"]
    shares = sorted(value for key, value in run.data.metrics.items() if key.startswith("shap_share/"))
    assert shares == pytest.approx(sorted(whybox.history("loans").versions[0]["reliance"].values()))
    age = next(row for row in first["importance"] if row["feature"] == "age")
    assert run.data.metrics["permutation/age"] == pytest.approx(age["permutation"])
    (tree,) = mlflow().search_runs(["1"], "params.model = 'tree'")
    assert (tree.data.params["model.max_depth"], tree.data.params["model.criterion"]) == ("3", "gini")

    # It holds the champion's training rows, which the comparison must leave out.
    saved(table.assign(age=table.age * 12))
    second = cli("audit", "c.yaml", "--promote", "--json", status=1).json
    failed = mlflow().get_run(second["run_id"])
    assert (failed.info.run_name, failed.info.status) == ("v2: audit failed", "FAILED")
    assert failed.data.metrics.keys() == run.data.metrics.keys()
    assert card(second["report"])["Promoted"] == ["whybox has not made this version @champion."]
    record, page = whybox.load("models:/loans/2"), mlflow().get_model_version("loans", "2").description
    own, compared = record["scores"].rows, record["audit"].evidence["score"].frame()["rows"][0]
    assert compared < own
    assert all(text in page for text in (f"On {own} held-out", f"on {compared} rows of the new", f"on all {own} held"))

    for reason in (FORGED, r"Age is in months \1 now"):
        cli("promote", "loans", 2, "--reason", reason)
    earlier, later = card(second["report"])["Promoted"]
    assert earlier.endswith(f"in place of version 1: {FORGED}")
    assert later.endswith(r"Age is in months \1 now")
    page = mlflow().get_model_version("loans", "2").description
    assert (page.splitlines()[0], page.count("Promoted"), page.count("in months")) == ("Audit failed", 1, 1)

    Path(first["report"]).unlink()
    assert "does not say so" in cli("promote", "loans", 1).err
    assert champion() == 1


def test_hyperparameters_hold_no_secret_and_no_object():
    class Remote(BaseEstimator):
        def __init__(self, api_key, options, inner, rows, n_jobs=2, unset=None):
            vars(self).update(api_key=api_key, options=options, inner=inner, rows=rows, n_jobs=n_jobs, unset=unset)

    model = Remote("Hunter2Secret", {"token": "Hunter2Secret", "depth": 2}, LogisticRegression(), list(range(99)))
    assert hyperparameters.of_estimator(model) == {
        "api_key": "***",
        "inner": "LogisticRegression",
        "options": "{'token': '***', 'depth': 2}",
        "rows": "list",
    }
    assert hyperparameters.of_estimator(len) == {}


@pytest.mark.parametrize(
    "ours",
    [
        "[//]: # (whybox rewrites from here)\n\n**Stale.** Old.\n\n[//]: # (whybox rewrites up to here)",
        descriptions.with_promotion(descriptions.merged("", "Stale\n\nOld."), "someone"),
    ],
    ids=["as released", "as now"],
)
def test_a_rewritten_description_keeps_what_people_wrote(ours):
    new = "Audit passed\n\nNew."
    rewritten = descriptions.merged(f"Notes\n---\n\n{ours}\n\nAfter.", new)
    assert rewritten == f"Notes\n---\n\n{descriptions.merged('', new)}\n\nAfter."


def test_ui_makes_no_store_in_the_wrong_folder(cli, monkeypatch, tmp_path):
    monkeypatch.delenv("WHYBOX_HOME")
    assert str(tmp_path / ".whybox") in cli("ui", "--port", free_port(), status=2).err
    assert not Path(".whybox").exists()


def test_ui_keeps_its_port_for_the_sake_of_links(cli):
    port = free_port()
    with ui_port(port):
        assert cli("ui", "--no-browser", "--json").json["registry"] == f"http://127.0.0.1:{port}/#/models"
    with ui_port(None) as again:
        assert again == (port, False)
    with socket.create_server(("127.0.0.1", port)):
        assert "Cannot listen" in cli("ui", "--port", port, status=2).err
        with ui_port(None) as (other, _):
            assert port != other == last_port()
