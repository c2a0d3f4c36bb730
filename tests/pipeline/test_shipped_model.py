"""A version with derived columns, costs, calibration and reason codes, refitted after a split by time."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import loans, saved, served
from mlflow.pyfunc import scoring_server
from sklearn.metrics import roc_auc_score

import whybox
from whybox.data.dataset import Column, Derived, Schema
from whybox.explain.counterfactuals.schema_limits import limits_for
from whybox.explain.diagnostics import calibration
from whybox.explain.run.calibration import calibration_findings
from whybox.explain.run.context import schema_adapter
from whybox.explain.scores import Predictions
from whybox.pipeline import explaining, judging, preparing, training
from whybox.pipeline.runner import Runner
from whybox.tracking.loading import require_version

COSTS = {"costs": {"false_positive": 4, "false_negative": 1}}
SETTINGS = {
    "data": "loans.csv",
    "target": "repaid",
    "name": "loans",
    "models": [{"name": "tree", "params": {"max_depth": 7}}],  # which does far better on rows that it has seen
    "split": {"time": "month", "folds": 3},
    "drop": ["month", "noise"],
    "segments": ["plan"],
    "derive": {"income_by_age": "income / age", "noisy": "abs(noise) > 1"},
    "calibrate": True,
    "decision": COSTS,
    "reasons": {"income": {"code": "R1", "text": "=Income"}, "income_by_age": {"code": "R1"}, "plan": {"omit": True}},
    "explain": {"fixed": ["age"], "repeats": 2},
}


def monthly(months, seed=0):
    table = loans(2400, seed).assign(month=np.arange(2400) // 150 + 1)
    return table[table.month <= months]


def cost_of(predicted, actual):
    return (4 * ((predicted == "yes") & (actual == "no")) + ((predicted == "no") & (actual == "yes"))).mean()


def test_everything_uses_the_registered_models_decisions(cli):
    table = monthly(10)
    saved(table)
    Path("c.yaml").write_text(json.dumps(SETTINGS))
    done = cli("audit", "c.yaml", "--first-champion", "--out", "out", "--json")
    summary, model, version = done.json, served("models:/loans/1"), require_version("models:/loans/1")
    assert (summary["threshold"], summary["calibrated"], summary["refitted"]) == (0.8, True, True)
    assert "refitted_on_all_rows" in done.codes()
    assert "Scores of its twin on 300 held-out rows" in Path("out/report.html").read_text()

    # The model has learnt from every row. The scores are those of the twin, on the last two months.
    fits = [fit[-1].estimator.tree_.n_node_samples[0] for fit in (version.model, version.twin)]
    assert fits == [1500, 1200]
    latest, record = table[table.month > 8], whybox.load("out")
    chance = version.twin.predict_proba(version.reference.schema.features_in(latest))[:, 1]
    assert summary["holdout"]["roc_auc"] == pytest.approx(roc_auc_score(latest.repaid, chance))
    assert summary["holdout"]["roc_auc"] == pytest.approx(version.reference.score)
    costs = [cost_of(np.where(chance >= cut, "yes", "no"), latest.repaid) for cut in np.arange(101) / 100]
    np.testing.assert_allclose(record["cost"].frame().cost, costs, atol=1e-12)
    assert summary["holdout"]["cost"] == pytest.approx(costs[80])
    selected = record["fairness"].frame().query("figure == 'selection_rate'").set_index("segment").value
    assert selected.to_dict() == pytest.approx(pd.Series(chance >= 0.8).groupby(latest.plan.array).mean().to_dict())

    # Serving, over HTTP too, and `why` agree.
    rows = monthly(2, seed=1).assign(month=11)
    decided, chance = model.predict(rows), model.predict(rows, params={"output": "probability"})["yes"]
    np.testing.assert_array_equal(decided == "yes", chance >= 0.8)
    cli("why", "models:/loans/1", saved(rows, "rows.csv"), "--out", "why.parquet", "--top", "2", "--counterfactual")
    why = pd.read_parquet("why.parquet")
    request = json.dumps({"dataframe_records": rows.to_dict("records"), "params": {"output": "reasons", "top": 2}})
    answer = scoring_server.invocations(request, "application/json", model, model.metadata.get_input_schema()).response
    found = pd.DataFrame(json.loads(answer, parse_constant=pytest.fail)["predictions"])
    pd.testing.assert_frame_equal(found, why.iloc[:, :-3], check_dtype=False)
    assert why.prediction.tolist() == decided.tolist()
    np.testing.assert_allclose(why.probability, chance)
    assert set(why.for_1[why.for_1_code == "R1"]) == {"=Income"}
    assert model.predict(rows[:0], params={"output": "reasons", "top": 2}).columns.equals(found.columns)

    # Each counterfactual, applied to the raw row, changes the served decision.
    changes = why.counterfactual.str.extract(r"^income: \S+ → ([\d.]+)$")[0].dropna().astype(float)
    assert len(changes) > 150
    assert not why.counterfactual.str.contains("age|plan").any()
    changed = rows.iloc[changes.index].assign(income=changes)
    assert (model.predict(changed) != decided[changes.index]).all()
    after = model.predict(changed, params={"output": "probability"})["yes"]
    np.testing.assert_allclose(after, why.counterfactual_probability[changes.index])

    watched = cli("monitor", "models:/loans/1", "rows.csv", "--json").json
    assert watched["real"]["cost"]["value"] == pytest.approx(cost_of(decided, rows.repaid))
    assert watched["estimated"]["roc_auc"]["value"] == pytest.approx(summary["holdout"]["roc_auc"], abs=0.05)


def made(table, **settings):
    config = whybox.Config(**{**SETTINGS, "data": table, **settings})
    return training.train(preparing.split(preparing.ingest(config)), Runner())


@pytest.fixture(scope="module")
def champion():
    return explaining.with_reference(made(monthly(15)))


def checks_of(state, champion):
    audit = judging.judge(explaining.with_reference(state, refit=False), champion.version()).record["audit"]
    return audit, {check.code: check for check in audit.checks}


def test_the_audit_scores_no_version_on_rows_that_it_has_learnt_from(champion):
    state = made(monthly(16))
    audit, checks = checks_of(state, champion)
    rows, (scored,) = state.split.held_out, audit.evidence["score"].frame().itertuples()
    twins, shipped = (
        [roc_auc_score(rows.y, getattr(each, fit).predict_proba(rows.X)[:, 1]) for each in (champion, state)]
        for fit in ("twin", "model")
    )
    assert [scored.champion, scored.challenger] == pytest.approx(twins, abs=0.002)  # a few rows look alike
    assert min(shipped) > max(twins) + 0.03
    assert {checks[code].status for code in ("score_dropped", "cost_rose", "calibration_changed")} == {"passed"}
    flipped = (champion.model.predict(rows.X) != state.model.predict(rows.X)).mean()
    assert checks["decisions_flipped"].value == pytest.approx(flipped)


def test_losing_the_threshold_or_deriving_from_a_forbidden_column_fails(champion):
    state = made(monthly(16), decision={"threshold": 0.2}, audit={"forbidden": ["noise"]})
    checks = checks_of(state, champion)[1]
    assert checks["cost_rose"].status == checks["forbidden_feature"].status == "failed"
    assert checks["forbidden_feature"].message == "The model derives 'noisy' from 'noise', which is forbidden."


@pytest.mark.parametrize("split", [{"time": "month", "refit": False}, {}])
def test_only_a_split_by_time_is_refitted(split):
    state = made(monthly(4), split=split, decision=None, calibrate=False)
    assert state.dataset.schema.time.names == ("month",)
    assert (state.twin, state.model[-1].tree_.n_node_samples[0]) == (None, len(state.split.train))


def test_only_clear_miscalibration_is_warned_of():
    state = made(loans(3000), models=["linear"], split={}, drop=[], calibrate=False, decision=None)
    rows = state.split.held_out
    adapter = schema_adapter(state.model, rows.X[:10], rows.schema)
    sound, fewer_repay = (
        list(calibration_findings(calibration(Predictions.of(adapter, replace(rows, y=y))), False))
        for y in (rows.y, rows.y * (np.arange(len(rows)) % 2))
    )
    assert (sound, [finding.code for finding in fewer_repay]) == ([], ["badly_calibrated"])


def test_a_derived_column_never_contradicts_its_sources_in_a_counterfactual():
    sources = {"follows": "ab", "mixed": "cx", "alone": "yz"}
    derived = {
        name: Derived(expression="", tree=["+", *(["column", one] for one in own)], is_flag=False)
        for name, own in sources.items()
    }
    dropped = dict.fromkeys("xyz", Column(kind="numeric"))
    schema = Schema(
        target="t", task="binary", features=(*"abc", *derived), columns={}, derived=derived, sources=dropped
    )
    assert limits_for(schema, []).fixed == ["c", "mixed"]
    assert limits_for(schema, ["follows", "y"]).fixed == ["a", "b", "c", "mixed", "alone"]
    assert limits_for(schema, []).derived["follows"](pd.DataFrame({"a": [1.0], "b": [2.0]})) == [3]
