"""Harmless retrains pass, broken ones fail, and the column at fault comes first."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from whybox.audit.rules import all_rules


def shuffled(column, share=1.0):
    values, moved = column.to_numpy(copy=True), np.arange(int(share * len(column)))
    values[moved] = values[np.random.default_rng(0).permutation(moved)]
    return values


def flipped(labels, where):
    return labels.mask(where, labels.map({"yes": "no", "no": "yes"}))


def test_a_fresh_sample_passes_every_check(bench, champion, fresh):
    audit = bench.audit(champion, fresh)
    assert audit.verdict == "pass"
    assert sorted(audit.frame()["code"]) == sorted(all_rules())
    assert {check.status for check in audit.checks} == {"passed", "skipped"}
    assert bench.check(audit, "forbidden_feature").status == "skipped"
    assert {check.picture for check in audit.checks} - {None} <= set(audit.evidence)


def test_a_version_does_not_differ_from_itself(bench, champion):
    audit = bench.audit(champion, champion)
    assert audit.verdict == "pass"
    assert audit.evidence["effects"].frame()["value"].max() == 0
    assert bench.check(audit, "decisions_flipped").value == bench.check(audit, "main_reason_changed").value == 0


FAULTS = {
    "constant": (lambda t: t.assign(debt=20.0), ("kind_changed", "debt"), ("reliance_lost", "debt")),
    "dropped": (lambda t: t.drop(columns="debt"), ("column_dropped", "debt"), ("reliance_lost", "debt")),
    "shuffled": (lambda t: t.assign(debt=shuffled(t.debt)), ("links_broken", "debt"), ("reliance_lost", "debt")),
    "half": (lambda t: t.assign(debt=shuffled(t.debt, 0.5)), ("links_broken", "debt"), ("reliance_lost", "debt")),
    "unit": (lambda t: t.assign(debt=t.debt * 12), ("out_of_range", "debt"), ("column_shifted", "debt")),
    "gaps": (lambda t: t.assign(age=t.age.mask(t.index % 3 == 0)), ("gaps_increased", "age"), None),
    "renamed level": (lambda t: t.replace({"home": {"own": "owner"}}), ("new_levels", "home"), None),
    "binned": (lambda t: t.assign(debt=np.where(t.debt > 20, "much", "little")), ("kind_changed", "debt"), None),
    "leak": (
        lambda t: t.assign(letters=flipped(t.default, t.index % 25 == 0)),
        ("leak_suspected", "letters"),
        ("new_dominant_feature", "letters"),
    ),
    "labels": (lambda t: t.assign(default=flipped(t.default, t.index % 5 == 0)), ("labels_degraded", "default"), None),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_fails_with_its_cause_first(bench, champion, fault):
    damage, first, also = FAULTS[fault]
    audit = bench.audit(champion, bench.train(damage(bench.table(1))))
    assert audit.verdict == "fail"
    assert bench.errors(audit) == [first]
    assert also is None or also in bench.found(audit)
    assert "crashed" not in {check.status for check in audit.checks}


def test_equally_common_codes_that_were_swapped_show_as_a_reversed_effect(bench, champion, swapped):
    audit = bench.audit(champion, swapped)
    assert bench.errors(audit)[0][1] == "home"
    assert bench.check(audit, "column_shifted").status == "passed"
    curves = audit.evidence[bench.check(audit, "effect_reversed").picture].frame()
    effect = curves.set_index(["version", "label"])["effect"]
    assert effect["champion", "rent"] > 0 > effect["challenger", "rent"]


def test_a_fault_in_an_unused_column_only_warns_unless_the_policy_says_otherwise(bench):
    champion = bench.train(bench.table(0), "tree", refit=True)
    new = bench.train(bench.table(0).drop(columns="noise"), "tree")
    assert bench.check(bench.audit(champion, new), "column_dropped").status == "warned"
    assert ("column_dropped", "noise") in bench.errors(bench.audit(champion, new, severity={"column_dropped": "error"}))


def test_a_new_column_of_noise_passes_with_a_note(bench, champion):
    audit = bench.audit(champion, bench.train(bench.table(1).assign(extra=bench.table(2).noise)))
    assert audit.verdict == "pass"
    assert ("column_added", "note") in [(finding.code, finding.severity) for finding in audit.findings]


def test_a_copied_column_warns_of_collinearity(bench, champion):
    table = bench.table(1)
    audit = bench.audit(champion, bench.train(table.assign(owed=table.debt + 0.1 * bench.table(2).noise)))
    assert {c.features[0] for c in audit.checks if c.code == "new_collinearity"} == {"debt", "owed"}


def test_another_family_is_judged_through_the_champions(bench, champion):
    audit = bench.audit(champion, bench.train(bench.table(0), "lightgbm"), score_tolerance=0.02)
    assert audit.verdict == "pass"
    assert audit.evidence["effects"].frame()["value"].max() < 1e-9  # the same recipe on the same rows
    assert any("refitted to the new data" in note for note in audit.notes)


def test_a_worse_model_fails_on_its_own_score(bench, champion):
    new = bench.train(bench.table(1), "tree", params={"max_depth": 1})
    audit = bench.audit(champion, new)
    assert bench.errors(audit) == [("score_dropped",)]
    rows, shown = new.split.held_out, audit.evidence["score"].frame().iloc[0]
    assert shown["challenger"] == pytest.approx(roc_auc_score(rows.y, new.version.model.predict_proba(rows.X)[:, 1]))
    assert shown["low"] < shown["gain"] < shown["high"] < 0
    assert bench.audit(champion, new, score_tolerance=0.5).verdict == "pass"


def test_a_segment_that_got_worse_is_named(bench, champion):
    table = bench.table(1)
    new = bench.train(table, segments=("area",))
    model = new.version.model

    class BlindInTheWest:
        classes_, feature_names_in_ = np.arange(2), model.feature_names_in_

        def predict_proba(self, X):
            return np.where((X["area"] == "west").to_numpy()[:, None], 0.5, model.predict_proba(X))

        def predict(self, X):
            return self.predict_proba(X).argmax(axis=1)

    assert bench.check(bench.audit(champion, new), "segment_score_dropped").status == "passed"
    blind = replace(new, version=replace(new.version, model=BlindInTheWest()))
    failed = [c for c in bench.audit(champion, blind).checks if c.code == "segment_score_dropped"]
    assert [(bool(c.cause), "area is west" in c.message) for c in failed] == [(True, True)]


def test_the_champions_training_rows_are_not_scored_although_a_column_changed(bench, champion):
    table = bench.table(0)
    new = bench.train(table.assign(debt=table.debt * 12))
    unseen = ~new.split.held_out.X["income"].isin(champion.split.train.X["income"])
    assert 0 < unseen.sum() < len(unseen) / 2
    assert bench.audit(champion, new).evidence["score"].frame()["rows"][0] == unseen.sum()


def test_compare_leaves_out_what_either_was_trained_on(bench, champion, fresh, swapped):
    audit = bench.compare(champion, fresh, fresh.data)
    assert audit.verdict == "pass"
    assert audit.evidence["score"].frame()["rows"][0] == len(fresh.split.held_out)
    assert ("effect_reversed", "home") in bench.found(bench.compare(champion, swapped, champion.data))


def test_models_trained_elsewhere_are_compared_and_the_doubt_is_stated(bench, fresh, swapped):
    foreign = bench.train(bench.table(0), "lightgbm", refit=True, elsewhere=True)
    audit = bench.compare(foreign, fresh, fresh.data)
    assert audit.verdict == "pass"
    assert bench.check(audit, "score_not_fair").status == "warned"
    assert any("stand-in" in note for note in audit.notes)
    assert ("effect_reversed", "home") in bench.found(bench.compare(foreign, swapped, fresh.data))


def test_the_order_of_the_classes_does_not_matter(bench, champion, fresh):
    turned = bench.train(bench.table(1), positive_class="no")
    assert turned.data.schema.class_names == fresh.data.schema.class_names[::-1]
    expected, found = (bench.audit(champion, new).frame() for new in (fresh, turned))
    pd.testing.assert_series_equal(found["status"], expected["status"])
    score = found["code"] == "score_dropped"
    assert found.loc[score, "value"].item() == pytest.approx(expected.loc[score, "value"].item(), abs=1e-5)


def test_a_new_class_fails_but_the_rest_is_still_compared(bench, champion):
    table = bench.table(1)
    audit = bench.audit(champion, bench.train(table.assign(default=table.default.mask(table.index < 30, "late"))))
    assert bench.errors(audit) == [("target_changed", "default")]


def test_another_task_cannot_pass(bench, champion):
    audit = bench.audit(champion, bench.train(bench.table(1), target="income"))
    assert bench.errors(audit)[0] == ("target_changed", "income")
    assert bench.check(audit, "score_dropped").status == bench.check(audit, "reliance_lost").status == "unchecked"
    assert "crashed" not in {check.status for check in audit.checks}


def test_later_dates_and_few_kinds_of_row_are_no_fault(bench):
    def dated(seed, start):
        table = bench.table(seed)
        return table.assign(day=pd.Timestamp(start) + pd.to_timedelta(table.index % 300, unit="D"))

    old, new = bench.train(dated(0, "2020-01-01"), refit=True), bench.train(dated(1, "2021-01-01"))
    assert bench.errors(bench.audit(old, new)) == []
    few = ["home", "area", "default"]
    old, new = bench.train(bench.table(0)[few], refit=True), bench.train(bench.table(1)[few])
    assert bench.errors(bench.audit(old, new)) == []


def test_an_interaction_that_turned_round_fails_although_no_curve_moved(bench):
    def crossed(seed, sign):
        a, b, c, error = np.random.default_rng(seed).normal(size=(4, 3000))
        return pd.DataFrame({"a": a, "b": b, "c": c, "default": 2 * sign * np.sign(a) * np.sign(b) + c + error / 3})

    old = bench.train(crossed(0, 1), "lightgbm", refit=True, params={"n_estimators": 60})
    errors = bench.found(bench.audit(old, bench.train(crossed(1, -1), "lightgbm", params={"n_estimators": 60})))
    assert {error[1] for error in errors if error[0].startswith("effect")} >= {"a", "b"}


def test_both_curves_of_a_failure_are_the_models_own_mean_predictions(bench):
    old = bench.train(bench.table(0), refit=True)
    new = bench.train(bench.table(1, 400).replace({"home": {"own": "rent", "rent": "own"}}))  # all of it is probed
    chart = bench.audit(old, new).evidence["curves/home"]
    rows = old.version.reference.rows.X[:100] if "champion" in chart.title else new.split.held_out.X
    drawn = chart.frame().set_index(["version", "label"])["effect"]
    for name, made in (("champion", old), ("challenger", new)):
        own, rent = (
            made.version.model.predict_proba(rows.assign(home=pd.Series(level, rows.index, rows.home.dtype)))[
                :, 1
            ].mean()
            for level in ("own", "rent")
        )
        assert drawn[name, "rent"] - drawn[name, "own"] == pytest.approx(rent - own)
