"""What a version stores, and the measures that the checks rest on."""

import json
import re
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import vl_convert
from sklearn.linear_model import LinearRegression

from whybox.audit import noise
from whybox.audit.effects import effects_of, grid_of
from whybox.audit.rules import all_rules
from whybox.core.errors import InputError
from whybox.explain.adapter import ModelAdapter
from whybox.privacy.results import reference_without_rows
from whybox.report.charts import specification
from whybox.storage import archive


def stored(value, folder):
    archive.save(value, folder / "stored.zip")
    return archive.load(folder / "stored.zip")


def test_effects_are_those_of_a_plain_loop(bench):
    made = bench.train(bench.table(0), "lightgbm", params={"n_estimators": 20})
    X, model, rows = made.split.held_out.X, made.version.model, np.arange(20)
    grids = {unit: grid_of(X, unit, 8) for unit in [("debt",), ("area",), ("age",), ("income", "age")]}
    for unit, effect in effects_of(ModelAdapter.of(model, rows=X), X, grids, rows).items():
        replacements = (X[list(unit)].iloc[[at] * len(rows)].set_axis(rows) for at in grids[unit].replacements)
        expected = np.array(
            [model.predict_proba(X.iloc[rows].assign(**replacement))[:, 1] for replacement in replacements]
        )
        np.testing.assert_allclose(effect.values[..., 0], expected - grids[unit].shares @ expected, atol=1e-9)


def test_a_slopes_effect_is_the_slope_times_the_spread():
    X = pd.DataFrame(np.random.default_rng(0).uniform(size=(4000, 2)), columns=["a", "b"])
    model = LinearRegression().fit(X, 3 * X["a"])
    effects = effects_of(ModelAdapter.of(model, rows=X), X, {("a",): grid_of(X, ("a",), 16)}, np.arange(10))
    assert effects["a",].size == pytest.approx(3 * X["a"].std(), rel=0.02)


def test_a_grid_reaches_the_rare_values_of_a_column_of_zeros():
    X = pd.DataFrame({"gain": np.r_[np.zeros(960), np.arange(1.0, 41)]})
    grid = grid_of(X, ("gain",), 16)
    assert 5 < len(grid.replacements) <= 16
    assert grid.shares[0] == pytest.approx(0.96, abs=0.01)


@pytest.mark.parametrize(("most_rows", "low", "high"), [(6500, 0.8, 1.25), (300, 0.8, 1.9)])
def test_refit_noise_is_that_between_fresh_samples(bench, monkeypatch, most_rows, low, high):
    """Two fitted slopes differ by sigma * sqrt(2 / n). Noise that was rescaled errs on the wide side."""
    monkeypatch.setattr(noise, "MAX_REFIT_ROWS", most_rows)
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.uniform(size=(3000, 8)), columns=list("abcdefgh"))
    made = bench.train(X.assign(default=X.sum(axis=1) + random.normal(size=len(X))), refit=True)
    found = np.sqrt(np.mean([spread[1] ** 2 for spread in made.version.reference.noise.spreads.values()]))
    assert low < found / np.sqrt(2 / len(made.split.train)) < high


def test_a_stored_reference_gives_the_same_audit_and_that_can_be_stored(bench, champion, swapped, tmp_path):
    audit = bench.audit(champion, swapped)
    again = bench.audit(replace(champion.version, reference=stored(champion.version.reference, tmp_path)), swapped)
    assert again.checks == audit.checks == stored(audit, tmp_path).checks


def test_no_single_rows_values_are_stored_where_they_must_not_be(bench, tmp_path):
    table = bench.table(0).assign(
        client=[f"client-{n}" for n in range(3000)], faith=np.resize(["secret-a", "secret-b"], 3000)
    )
    table.loc[0, "income"] = 123.456789
    made = bench.train(table, refit=True, id="client", drop=("faith",), segments=("faith", "area"))
    reference = made.version.reference
    assert list(reference.rows.segments) == ["area"]
    assert list(reference.rows.X) == list(reference.background) == list(reference.schema.features)
    for value in (reference_without_rows(reference), bench.audit(made, made)):
        stored(value, tmp_path)
        with zipfile.ZipFile(tmp_path / "stored.zip") as content:
            text = content.read("index.json").decode()
            tables = [pd.read_parquet(content.open(name)) for name in content.namelist() if name.endswith("parquet")]
        assert not re.search(r"123\.456|client-", text)
        assert all(len(part) <= 40 for part in tables)


def test_without_rows_the_old_side_is_unchecked_until_a_file_gives_them(bench, champion, fresh, swapped):
    bare = reference_without_rows(champion.version.reference)
    version = replace(champion.version, reference=bare)
    audit = bench.audit(version, fresh)
    unchecked = [check.code for check in audit.checks if check.status == "unchecked"]
    assert (audit.verdict, "score_dropped" in unchecked) == ("fail", True)
    assert bench.audit(version, fresh, accept_unchecked=unchecked).verdict == "pass"
    assert ("effect_reversed", "home") in bench.found(bench.audit(version, swapped, accept_unchecked=unchecked))

    restored = bare.with_rows(champion.data)
    assert sorted(restored.rows.X["debt"]) == sorted(champion.split.held_out.X["debt"])
    assert bench.audit(replace(version, reference=restored), fresh).verdict == "pass"
    with pytest.raises(InputError, match="not trained on"):
        bare.with_rows(champion.split.train)


def test_every_picture_draws_with_hostile_names(bench):
    names = {"debt": 'a.b["c"] <i>$x$', "home": "住宅 " + "long " * 40}
    old, new = (bench.table(seed).rename(columns=names) for seed in (0, 1))
    new[names["debt"]] *= 12
    new["copy"] = new["age"]
    audit = bench.audit(bench.train(old, refit=True), bench.train(new, segments=("area",)), max_vif=5)
    for result in {type(result): result for result in (audit, *audit.evidence.values())}.values():
        spec = specification(result)
        assert len(json.dumps(spec)) < 60_000
        assert int(re.search(r'width="(\d+)', vl_convert.vegalite_to_svg(spec))[1]) <= 560


def test_every_code_is_documented_with_its_severity():
    page = (Path(__file__).parents[2] / "docs/findings/audit.md").read_text()
    assert dict(re.findall(r"^\| `(\w+)` \| (\w+)", page, re.M)) == {
        code: rule.severity for code, rule in all_rules().items()
    }
