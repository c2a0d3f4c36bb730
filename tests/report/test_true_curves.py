"""Every curve of a report, and every sentence about one, against what the model itself predicts."""

import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.metrics import log_loss, mean_squared_error, roc_auc_score

from whybox import Explainer
from whybox.explain.column_values import label_of
from whybox.explain.run.findings import importance_findings
from whybox.report import standalone
from whybox.report.charts import specification
from whybox.report.fairness import fairness_blocks
from whybox.report.sentences import answers, effect_of, ranked_units

ROWS = 5000


def outliers(_):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"area": random.uniform(0, 1600, ROWS).round(), "income": random.lognormal(0, 2, ROWS)})
    X["age"] = random.normal(size=ROWS) + random.choice([20, 60], ROWS)  # two humps, and nothing between
    y = X["area"] / 100 + 2 * np.log(X["income"]) + X["age"] / 8 + random.normal(size=ROWS)
    X.loc[[3, 4, 2000], "area"] = 5644, -4000, 9000
    return X, y


def rare_class(_):
    random = np.random.default_rng(1)
    X = pd.DataFrame(random.normal(size=(ROWS, 2)), columns=["depth", "other"])
    common = np.where(X["other"] + random.normal(size=ROWS) > 0, "up", "down")
    X.loc[::100, "depth"] = 3.5 + random.random(ROWS // 100)
    return X, pd.Series(np.where(X["depth"] > 3.4, "rare", common))


def near_copies(_):
    """The class goes by how far two near-copies differ. Either alone seems to matter most, and both do not."""
    random = np.random.default_rng(2)
    X = pd.DataFrame({"x": random.uniform(4, 8, ROWS), "depth": random.normal(size=ROWS)})
    X["y"] = X["x"] + random.normal(0, 0.15, ROWS)
    return X, 12 * (X["x"] - X["y"]) + 2.2 * X["depth"] + random.logistic(size=ROWS) / 2 > 0


def shared(file, target, *dropped):
    def read(folder):
        table = pd.read_csv(folder() / file).drop(columns=list(dropped))
        table = table.sample(min(len(table), 10_000), random_state=0, ignore_index=True)
        X = table.drop(columns=target)
        return X.astype(dict.fromkeys(X.select_dtypes("str"), "category")), table[target]

    return read


TABLES = {
    "outliers": outliers,
    "rare class": rare_class,
    "near-copies": near_copies,
    "adult": shared("adult.csv.gz", "income"),
    "diamonds": shared("diamonds.csv.gz", "cut"),
    "house": shared("house_prices_train.csv", "SalePrice", "Id"),
}


@pytest.fixture(scope="module")
def case_of(request):
    cases = {}

    def build(name):
        X, y = TABLES[name](lambda: request.getfixturevalue("shared_data"))
        held, is_amount = min(1000, len(X) // 4), y.dtype.kind in "if"
        kind = LGBMRegressor if is_amount else LGBMClassifier
        model = kind(n_estimators=30, learning_rate=0.2, num_leaves=15, verbose=-1, n_jobs=1).fit(X[held:], y[held:])

        def predict(rows):
            return model.predict(rows)[:, None] if is_amount else model.predict_proba(rows)[:, int(y.nunique() == 2) :]

        with pytest.MonkeyPatch.context() as patch:
            records = []
            patch.setattr(standalone, "report_html", lambda record: records.append(record) or "")
            folder = request.getfixturevalue("tmp_path_factory").mktemp("curves")
            Explainer(model, X[-20:]).report(X[:held], y[:held], folder / "report.html")
        return SimpleNamespace(X=X[:held], y=y[:held], model=model, predict=predict, record=records[0])

    return lambda name: cases.get(name) or cases.setdefault(name, build(name))


@pytest.fixture(params=TABLES)
def case(request, case_of):
    return case_of(request.param)


def curves(case, kind):
    return [curve for key, curve in case.record.results.items() if key.startswith(f"{kind}/")]


def given(rows, name, values):
    return rows.assign(**{name: pd.Series(values, rows.index, rows[name].dtype)})


def mean_at(case, name, values, rows=None):
    rows = case.X if rows is None else rows
    repeated = pd.concat([rows] * len(values), ignore_index=True)
    changed = given(repeated, name, np.repeat(np.array(values, dtype=object), len(rows)))
    return case.predict(changed).reshape(len(values), len(rows), -1).mean(axis=1)


def slack(case, curve):
    """Nothing, unless the curve is the mean of a sample of the rows."""
    return 1e-6 * np.abs(curve.values).max() + (curve.rows < len(case.X)) * (curve.high - curve.low)


def test_every_feature_has_a_partial_dependence_that_is_the_models_mean(case):
    assert {curve.feature for curve in curves(case, "pdp")} == set(case.X.columns[case.X.nunique(dropna=False) > 1])
    for curve in curves(case, "pdp"):
        assert (np.abs(curve.values - mean_at(case, curve.feature, curve.grid)) <= slack(case, curve)).all()


def test_the_line_between_the_points_follows_the_model_and_crosses_no_empty_stretch(case):
    rows, spread = case.X[:200], np.ptp(case.predict(case.X), axis=0).max()
    for curve in (curve for curve in curves(case, "pdp") if curve.axis.kind == "numeric"):
        points = curve.axis.points.dropna(subset="position")
        at, column = points["position"].to_numpy(), case.X[curve.feature].dropna()
        if column.nunique() == len(at):
            continue
        seen = np.unique(column[column.between(at[0], at[-1])])
        for step in np.flatnonzero(np.diff(points["stretch"]) == 0):
            inside = seen[(seen >= at[step]) & (seen <= at[step + 1])]
            assert np.diff(inside).max() <= max(1, 0.1 * np.ptp(column)), curve.feature
        between = np.quantile(column.clip(at[0], at[-1]), np.linspace(0.003, 0.997, 25), method="nearest")
        step = np.searchsorted(at, between).clip(1) - 1
        # A short step is as good as upright, and across a gap there is no line.
        between = between[(np.diff(at)[step] > 0.03 * np.ptp(at)) & (np.diff(points["stretch"])[step] == 0)]
        if not len(between):
            continue
        true, at_points = np.split(mean_at(case, curve.feature, [*between, *at], rows), [len(between)])
        drawn = np.column_stack([np.interp(between, at, each) for each in at_points.T])
        assert np.abs(drawn - true).max() <= max(0.15 * np.ptp(at_points, axis=0).max(), 0.01 * spread), curve.feature


def test_every_ale_adds_up_the_models_own_steps_and_stays_possible(case):
    for curve in curves(case, "ale"):
        assert curve.scale != "probability" or np.ptp(curve.values, axis=0).max() <= 1
        name, edges = curve.feature, curve.grid[pd.notna(curve.grid)]
        if curve.axis.kind == "numeric":
            rows = case.X[case.X[name].between(edges[0], edges[-1])]
            step = np.searchsorted(edges, rows[name]).clip(1) - 1
        else:
            parts = [case.X[case.X[name].isin(edges[at : at + 2])] for at in range(len(edges) - 1)]
            rows = pd.concat(parts or [case.X[:0]], ignore_index=True)
            step = np.repeat(np.arange(len(parts)), list(map(len, parts)))
        if len(edges) > 1:
            changes = case.predict(given(rows, name, edges[step + 1])) - case.predict(given(rows, name, edges[step]))
            expected = pd.DataFrame(changes).groupby(step).mean()
            np.testing.assert_allclose(np.diff(curve.values[: len(edges)], axis=0), expected, atol=1e-6, err_msg=name)


def test_a_joint_effect_is_the_mean_with_the_cluster_of_rows_near_each_value(case):
    random = np.random.default_rng(0)
    for curve in curves(case, "joint"):
        cluster, column = [curve.feature, *curve.partners], case.X[curve.feature]
        for place in np.flatnonzero(curve.axis.in_bulk):
            value = curve.grid[place]
            near = column == value
            if curve.axis.kind == "numeric":
                distance = (column - value).abs()
                near = distance <= distance.quantile(0.025, interpolation="lower")
            donors = case.X.loc[random.choice(np.flatnonzero(near), len(case.X)), cluster]
            true = case.predict(case.X.assign(**dict(donors.set_axis(case.X.index).items()))).mean(axis=0)
            allowed = 1.5 * (curve.high - curve.low)[place] + 0.1 * np.ptp(curve.values, axis=0).max()
            assert (np.abs(curve.values[place] - true) <= allowed).all(), (curve.feature, value)


def test_marginal_means_and_pairs_are_the_models_mean(case):
    for curve in curves(case, "marginal_means"):
        assert (np.abs(curve.values - mean_at(case, curve.feature, curve.grid)) <= slack(case, curve)).all()
    for surface in curves(case, "pair_pdp"):
        (first, second), (across, up) = surface.features, surface.grids
        # Of a sample, its mean is within four standard errors.
        error = (surface.rows < len(case.X)) * 4 * case.predict(case.X).std(axis=0).max() / surface.rows**0.5
        for place in (0, -1):
            true = mean_at(case, second, up, given(case.X, first, across[place]))
            np.testing.assert_allclose(surface.values[place], true, rtol=1e-6, atol=1e-6 + error)


def test_a_line_breaks_only_where_few_rows_lie(case):
    """At most those of the one ALE bin that holds the gap."""
    for curve in (curve for curve in curves(case, "ale") + curves(case, "pdp") if curve.axis.kind == "numeric"):
        points, column = curve.axis.points.dropna(subset="position"), case.X[curve.feature]
        at = points["position"].to_numpy()
        for step in np.flatnonzero(np.diff(points["stretch"])):
            assert column.between(at[step], at[step + 1], inclusive="neither").mean() <= 0.05, curve.feature


def test_the_sentences_on_quality_give_the_models_scores(case):
    if isinstance(case.model, LGBMRegressor):
        misses = case.y - case.model.predict(case.X)
        first, second = (misses**2).mean() ** 0.5, misses.abs().mean()
    else:
        shares, second = case.model.predict_proba(case.X), 100 * (case.model.predict(case.X) == case.y).mean()
        first = roc_auc_score(case.y, shares[:, 1]) if shares.shape[1] == 2 else log_loss(case.y, shares)
    said = answers(case.record)["Is it good?"].replace(",", "")
    figures = re.search(r"On (\d+) held-out rows its .*? is ([\d.]+) .*(?:It gets|off by) ([\d.]+)", said).groups()
    assert list(map(float, figures)) == pytest.approx([len(case.X), first, second], rel=0.005)


def amount_in(sentence):
    """With the most that rounding can have changed it."""
    written, points = re.search(r"(?:by up to|is) ([\d,.e-]+)( percentage points)?", sentence).groups()
    amount = float(written.replace(",", "")) / (100 if points else 1)
    return amount, 0.05 * amount


def test_every_sentence_on_a_feature_is_true_and_rests_on_enough_rows(case):
    checked = 0
    for curve in curves(case, "pdp"):
        name, column = curve.feature, case.X[curve.feature]
        leading = next(one for one in case.record.results.values() if getattr(one, "feature", None) == name)
        value_of = dict(zip(leading.axis.points["label"], leading.grid, strict=True))
        for sentence in effect_of(case.record, name):
            checked += 1
            if "does not move" in sentence:
                usual = leading.grid[leading.axis.in_bulk & (leading.axis.points["share"] >= 0.02)]
                assert (
                    leading is not curve
                    or not len(usual)
                    or np.ptp(mean_at(case, name, usual), axis=0).max() < 0.002 * np.abs(curve.values).max()
                )
                continue
            named = [
                value_of[label.strip("“”")]
                for label in re.findall(r"(?:^At|(?:est|most) at) (“.*?”|[^ ]*\d)", sentence)
            ]
            of_class = re.search("probability of “(.*?)”", sentence)
            output = leading.outputs.index(of_class[1]) if of_class else 0
            for value in filter(pd.notna, named):
                rows = (
                    min((column <= value).sum(), (column >= value).sum())
                    if curve.axis.kind == "numeric"
                    else (column == value).sum()
                )
                assert rows >= min(10 if curve.axis.kind == "numeric" else 7, column.count() // 20), sentence
            if leading is not curve:  # the tests above hold those curves against the model
                heights = [
                    leading.values[list(value_of.values()).index(value), output] for value in named if pd.notna(value)
                ]
                assert heights == sorted(heights), sentence
                continue
            amount, rounding = amount_in(sentence)
            allowed = rounding + (curve.rows < len(case.X)) * 0.5 * amount
            if sentence.startswith("At"):
                usual = mean_at(case, name, curve.grid[curve.axis.in_bulk])[:, output]
                (far,) = mean_at(case, name, named)[:, output]
                true = far - usual.max() if "higher" in sentence else usual.min() - far
            else:
                true = np.diff(mean_at(case, name, named)[:, output])[0]
            assert abs(true - amount) <= allowed + 1e-3 * np.ptp(case.predict(case.X)), sentence
    assert checked >= len(curves(case, "pdp")) * 0.8


def test_the_headline_names_what_costs_most_when_correlated_features_are_shuffled_together(case):
    random, is_amount = np.random.default_rng(0), isinstance(case.model, LGBMRegressor)

    def loss(members):
        rows = pd.concat([case.X] * 3, ignore_index=True)
        rows = rows.assign(**dict(rows[list(members)].take(random.permutation(len(rows))).set_axis(rows.index).items()))
        y = np.tile(case.y, 3)
        return (
            mean_squared_error(y, case.model.predict(rows))
            if is_amount
            else log_loss(y, case.model.predict_proba(rows))
        )

    units = list(ranked_units(case.record)["members"][:6])
    headline = answers(case.record)["What drives it?"].partition(". ")[0]
    first = re.search("“(.*?)”", headline)[1]
    costliest = max(units, key=loss)
    assert f"“{costliest[0]}”" in headline
    assert first in costliest or "too close to call" in headline


def test_each_explained_row_has_the_models_prediction_for_the_row_that_it_names(case):
    for row in curves(case, "row"):
        output = case.record["shap"].output_names.index(row.output)
        assert row.prediction == pytest.approx(case.predict(case.X.iloc[[row.row]])[0, output], abs=1e-6)


def test_each_what_if_is_the_models_prediction_for_the_change_that_it_names(case):
    for result in curves(case, "what_if"):
        row = case.X.iloc[result.positions]
        for change, after in zip(result.changes[:, 0], result.after, strict=True):
            name, label = re.fullmatch("(.*?): .* → (.*)", change).groups()
            value = next(one for one in case.X[name].unique() if label_of(one) == label)
            changed = given(row, name, value)
            np.testing.assert_allclose(after, case.predict(changed), rtol=1e-6, atol=1e-6, err_msg=change)


def test_each_contrast_of_levels_is_the_models_mean_difference(case):
    effects = case.record["marginal_effects"]
    assert len(effects.frame())
    for line in effects.frame().itertuples():
        levels = {label_of(level): level for level in case.X[line.feature].dropna().unique()}
        pair = [levels.get(label) for label in line.contrast.split(" vs ")]
        if len(pair) == 2 and None not in pair:
            one, other = mean_at(case, line.feature, pair)[:, effects.outputs.index(line.output)]
            allowed = 1e-6 * abs(one) + (effects.rows < len(case.X)) * (line.high - line.low)
            assert abs(line.estimate - (one - other)) <= allowed, line


def test_the_pair_that_is_called_the_strongest_does_interact(case):
    strength, rows = case.record["interaction_strength"], case.X[:200]
    for first, second in strength.pairs[:1]:
        other = case.X[-200:].set_axis(rows.index)
        raw = [
            case.model.predict(rows.assign(**{name: other[name] for name in names}), raw_score=True)
            for names in ([], [first], [second], [first, second])
        ]
        assert np.abs(raw[0] - raw[1] - raw[2] + raw[3]).max() > 0.01 * np.ptp(raw[0])
    assert strength.pairs


def test_the_sentence_on_a_gap_gives_the_models_mean_predictions(case):
    rows, segment = case.X[:300], pd.Series(np.where(np.arange(300) % 3, "many", "few"), name="group")
    parts = Explainer(case.model, case.X[-20:]).gap_parts(rows, segment)
    fairness = Explainer(case.model, case.X[-20:]).fairness(rows, case.y[:300], segment)
    said = fairness_blocks(replace(case.record, results={"fairness": fairness, "gap_parts": parts}))[0].text
    output = case.record["shap"].output_names.index(parts.output)
    means = pd.Series(case.predict(rows)[:, output]).groupby(segment).mean()
    gap = re.match("The mean prediction for “few” differs by (.+?) from that for “many”", said)[1]
    assert float(gap.replace(",", "").replace("−", "-")) == pytest.approx(means["few"] - means["many"], rel=0.05)


def test_outliers_are_on_no_axis_and_a_long_tail_leaves_the_bulk_most_of_it(case_of):
    record = case_of("outliers").record
    for curve in (record["pdp/area"], record["ale/area"]):
        assert 0 <= curve.grid.min() < 20 < 1580 < curve.grid.max() <= 1600
        assert "2 outliers" in " ".join(curve.notes)
    scale = specification(record["pdp/income"])["vconcat"][1]["layer"][0]["encoding"]["x"]["scale"]
    assert scale["domain"][1] >= case_of("outliers").X["income"].quantile(0.98)
    assert float(scale["range"][1]["expr"].removesuffix(" * width")) > 0.8
    lines = pd.DataFrame(specification(record["pdp/age"])["vconcat"][0]["data"]["values"]).groupby("part")["at"]
    assert (lines.max() - lines.min()).max() < 10


@pytest.mark.parametrize(("name", "rare", "start"), [("rare class", "rare", 3.6), ("diamonds", "Fair", 65)])
def test_a_class_that_lives_in_a_tail_is_drawn(case_of, name, rare, start):
    curve = case_of(name).record["pdp/depth"]
    drawn = np.interp(start, curve.grid, curve.values[:, curve.outputs.index(rare)])
    assert drawn == pytest.approx(mean_at(case_of(name), "depth", [start])[0, curve.outputs.index(rare)], abs=0.1)
    assert drawn > 0.6


def test_near_copies_move_together_and_are_ranked_as_one(case_of):
    record = case_of("near-copies").record
    alone, together = (
        record[key].frame().set_index("feature")["high"] for key in ("permutation", "permutation_grouped")
    )
    assert alone["x"] > together["x + y"]
    assert answers(record)["What drives it?"].startswith("It relies most on “depth”")
    assert "ale/x" not in record.results
    # The size of both tells nothing, although either alone takes the probability from one end to the other.
    assert np.ptp(record["joint/x"].values) < 0.25 < 0.6 < np.ptp(record["pdp/x"].values)


def test_scores_before_a_softmax_are_not_called_log_odds(case_of):
    assert case_of("diamonds").record["row/typical"].scale == "pre-softmax score"
    row = case_of("adult").record["row/typical"]
    assert (row.scale, row.total) == ("log-odds", pytest.approx(np.log(row.prediction / (1 - row.prediction))))


def test_an_ale_goes_on_to_the_last_row_before_a_gap_in_its_tail():
    X = pd.DataFrame({"area": [*np.linspace(0, 100, 299), 130]})
    curve = Explainer(lambda rows: rows["area"] ** 2, X[:5]).ale(X, "area")
    assert list(curve.grid[-2:]) == [100, 130]
    assert list(curve.axis.stretches[-3:]) == [0, 0, 1]


def test_a_feature_that_only_the_refits_can_do_without_is_not_called_noise(case_of):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(500, 4)), columns=["first", "swing", "third", "noise"])
    y = X @ [4, 2, 1, 0] + random.normal(size=500)
    explainer, *refits = (
        Explainer(lambda rows, slope=slope: rows @ [4, slope, 1, 0], X[:5]) for slope in (2, 0, 2, 0, 2, 2)
    )
    overview = explainer.importance(X, y, refits=refits)
    single = explainer.permutation_importance(X, y, refits=refits)
    found = {finding.code: finding.features for finding in importance_findings(overview, single, None)}
    assert (found["unsteady_reliance"], found["noise_features"]) == (("swing",), ("noise",))
    record = replace(case_of("outliers").record, results={"importance": overview, "permutation": single})
    assert answers(record)["What drives it?"] == (
        "It relies most on “first”, then on “third”. This fit also relies on “swing”, but its refits differ there."
    )
