"""A table over the memory budget, held against the same table in memory."""

import sqlite3

import numpy as np
import pandas as pd
import pytest

from whybox.audit.batches import history_of, summary_like, with_days
from whybox.audit.history import SUMS
from whybox.audit.timed_rows import timed_rows
from whybox.core.errors import InputError
from whybox.data import scanning
from whybox.data.column_profile import PROBABILITIES, ColumnSketch
from whybox.data.ingest import ingest
from whybox.data.profile import profile
from whybox.data.settings import DataSettings
from whybox.data.splitting import split
from whybox.data.validation import validate

ROWS = 40_000
SMALL = 0.004  # GB, for about 5,000 of these rows


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(scanning, "MAX_BLOCK_ROWS", 6000)


@pytest.fixture(scope="module")
def orders():
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "line": np.arange(ROWS),
            "day": pd.Timestamp("2023-01-01") + pd.to_timedelta(np.sort(random.integers(0, 600, ROWS)), "D"),
            "price": random.lognormal(3, 1, ROWS).round(2),
            "distance": np.where(random.random(ROWS) < 0.1, np.nan, random.normal(size=ROWS)),
            "items": random.poisson(2, ROWS),
            "shop": [f"shop {at}" for at in random.zipf(1.7, ROWS) % 300],
        }
    )
    table["fraud"] = np.where(random.random(ROWS) < 0.004 * (1 + (table["items"] > 2)), "yes", "no")
    table["delay"] = (np.log(table["price"]) + table["items"] + random.normal(size=ROWS)).round(3)
    return table


def saved(table, folder, files=4):
    folder.mkdir(exist_ok=True)
    for at, rows in enumerate(np.array_split(np.arange(len(table)), files)):
        table.iloc[rows].to_parquet(folder / f"{at}.parquet", index=False, row_group_size=2500)
    return folder


def both(data, **settings):
    settings = {"data": data, "target": "delay", "drop": ["fraud"]} | settings
    return ingest(DataSettings(**settings, memory_gb=SMALL)), ingest(DataSettings(**settings))


def messages(dataset, code):
    return [finding.message for finding in dataset.findings if finding.code == code]


def test_the_sample_fits_the_budget_and_keeps_each_rows_key_and_number(orders, tmp_path):
    sample, whole = both(saved(orders, tmp_path))
    assert (whole.whole, sample.all_rows) == (None, ROWS)
    assert len(sample) == pytest.approx(SMALL * 1e9 / (600 + 26 * 8), rel=0.05)
    assert sample.schema.features == whole.schema.features  # the row counter is still known for one
    assert (pd.Series(whole.keys, whole.row_numbers)[sample.row_numbers] == sample.keys).all()
    assert "40,000 rows do not fit" in messages(sample, "table_sampled")[0]
    held_out = set(split(whole, DataSettings()).held_out.keys)
    sides = split(sample, DataSettings())
    assert held_out >= set(sides.held_out.keys)
    assert held_out.isdisjoint(sides.train.keys)


def test_order_and_format_change_neither_the_sample_nor_the_fingerprint(orders, tmp_path, monkeypatch):
    table = orders.drop(columns="line")
    table.sample(frac=1, random_state=0).to_csv(tmp_path / "rows.csv", sep=";", index=False)
    with sqlite3.connect(tmp_path / "rows.db") as database:
        table.assign(day=table["day"].astype("str")).to_sql("rows", database, index=False)
    database.close()
    monkeypatch.setenv("ROWS_URL", f"sqlite:///{tmp_path}/rows.db")
    changed = table.assign(price=table["price"].mask(table.index == 7, 1.0))
    sources = [
        saved(table, tmp_path / "a"),
        tmp_path / "rows.csv",
        {"query": "select * from rows", "url_env": "ROWS_URL"},
    ]
    first, *others, other = (
        ingest(DataSettings(data=data, target="delay", memory_gb=SMALL)) for data in (*sources, table, changed)
    )
    assert {one.fingerprint for one in others} == {first.fingerprint} != {other.fingerprint}
    assert all(np.array_equal(one.keys, first.keys) for one in others)


def test_a_grown_table_takes_no_old_row_that_was_not_sampled_before(orders, tmp_path):
    before, after = both(saved(orders[:30_000], tmp_path / "a"))[0], both(saved(orders, tmp_path / "b"))[0]
    old = after.evenly_sampled().row_numbers
    assert set(old[old <= 30_000]) < set(before.row_numbers)


def test_a_rare_class_and_a_small_period_are_kept_and_weighted_down(orders, tmp_path):
    early = orders[:3].assign(day=pd.Timestamp("2022-11-15"))
    table = pd.concat([early, orders[3:]])
    sample = ingest(DataSettings(data=saved(table, tmp_path), target="fraud", memory_gb=SMALL))
    frauds = (table["fraud"] == "yes").sum()
    assert frauds < 240
    assert sample.y.sum() == frauds
    assert np.average(sample.y, weights=sample.weights) == pytest.approx(frauds / ROWS, rel=0.05)
    assert {1, 2, 3} <= set(sample.row_numbers)
    held_out = split(sample, DataSettings()).held_out  # which later steps take for a plain sample
    assert held_out.weights is None
    assert held_out.y.mean() < 0.015


def test_a_table_of_few_distinct_rows_keeps_them_all(tmp_path):
    random = np.random.default_rng(1)
    table = pd.DataFrame({name: random.choice(list("abcde"), ROWS) for name in "xyz"}).assign(delay=random.random(ROWS))
    sample = both(saved(table, tmp_path), drop=[])[0]
    assert len(sample.X.drop_duplicates()) == 125
    assert len(sample) == pytest.approx(SMALL * 1e9 / (600 + 26 * 4), rel=0.05)


def test_window_labels_weights_and_a_test_file_count_as_in_memory(orders, tmp_path):
    table = orders.assign(delay=orders["delay"].mask(orders["line"] % 10 == 0), weight=orders["line"] % 7)
    table[-500:].to_csv(tmp_path / "test.csv", index=False)
    settings = {"window": "9 months", "weights": "weight"}
    sample, whole = both(saved(table[:-500], tmp_path / "a"), **settings)
    assert sample.all_rows == len(whole)
    for code in ("rows_without_target", "rows_without_weight", "rows_outside_window"):
        assert messages(sample, code) == messages(whole, code) != []
    assert sample.times.min() >= whole.times.min()
    sample, whole = both(tmp_path / "a", **settings, split={"test_data": tmp_path / "test.csv"})
    assert sample.all_rows == len(whole)
    assert sample.placement["test"].sum() == whole.placement["test"].sum() > 0


def test_the_profile_covers_all_rows(orders, tmp_path):
    sampled, exact = (profile(one) for one in both(saved(orders, tmp_path)))
    assert sampled.rows == ROWS
    for name, column in exact.columns.items():
        found = sampled.columns[name]
        assert (found.low, found.high, found.whole) == (column.low, column.high, column.whole)
        assert found.missing_rate == pytest.approx(column.missing_rate)
        assert (found.mean, found.std) == pytest.approx((column.mean, column.std))
        assert dict(zip(found.levels, found.shares, strict=True)) == dict(
            zip(column.levels, column.shares, strict=True)
        )
        assert found.distinct == pytest.approx(column.distinct, rel=0.04 if column.distinct > 8000 else 0)


@pytest.mark.parametrize("in_order", [False, True])
def test_percentiles_of_many_batches_are_near_the_exact_ones(in_order):
    numbers = np.random.default_rng(0).lognormal(size=600_000) * (np.arange(600_000) % 3 > 0)
    numbers = np.sort(numbers) if in_order else numbers
    sketch = ColumnSketch.of(pd.Series(numbers[:20_000]))
    for batch in np.split(numbers[20_000:], 29):
        sketch = ColumnSketch.added([sketch, ColumnSketch.of(pd.Series(batch))])
    found = np.array(sketch.profile().quantiles)
    assert (found[:34] == 0).all()
    assert np.abs(np.searchsorted(np.sort(numbers), found) / len(numbers) - PROBABILITIES)[34:].max() < 0.001


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("time", ["day", "none"])
def test_the_summaries_by_period_are_those_of_all_rows(orders, tmp_path, shuffled, time):
    table = pd.concat([orders, orders[-3000:]]).drop(columns="line")
    table["delay"] = table["delay"].mask(table["items"] == 6)
    sample, whole = both(saved(table.sample(frac=1, random_state=0) if shuffled else table, tmp_path), time=time)
    rows, all_rows = timed_rows(sample, sample.schema), timed_rows(whole, sample.schema)
    scanned = history_of(rows, sample.schema, {})
    exact = summary_like(scanned, all_rows, sample.schema)
    pairs = [(summary_like(scanned, rows, sample.schema), exact)]
    assert scanned.rows.sum() == len(whole)
    assert scanned.copies.sum() == table.dropna(subset="delay").duplicated().sum()
    if time == "day":
        days = with_days(scanned, rows).days
        latest = all_rows.between(days.calendar, days.periods[0] - 1)
        assert np.array_equal(days.counts, summary_like(days, latest, sample.schema).counts)
        first = table.dropna(subset="delay").assign(month=lambda rows: rows["day"].dt.to_period("M"))
        novel = (first["month"] == first.groupby("shop")["month"].transform("min")).groupby(first["month"]).sum()
        assert scanned.sum("novel")[1:, scanned.names.index("shop")].tolist() == novel.tolist()[1:]
    for found, expected in pairs:
        for field in ("periods", "lengths", "rows", "unlabelled", "copies", "copied", "counts", "crossed", "sketches"):
            assert np.allclose(getattr(found, field), getattr(expected, field)), field
        for name in SUMS:
            # These compare a row with what the sample shows to be usual, or forget the rarest values.
            slack = 0.02 * found.rows[:, None] if name in ("odd", "outside", "commonest") else 1e-6
            assert np.allclose(found.sum(name), expected.sum(name), atol=slack, equal_nan=True), name


def test_copies_in_different_batches_are_estimated_from_a_few_hashes(orders, tmp_path, monkeypatch):
    monkeypatch.setattr("whybox.audit.frequencies.KEPT_HASHES", 8000)
    table = pd.concat([orders, orders[:10_000]]).drop(columns="line")
    sample = both(saved(table, tmp_path), time="none")[0]
    history = history_of(timed_rows(sample, sample.schema), sample.schema, {})
    assert history.copies.sum() != 10_000
    assert (history.copies.sum(), history.copied.sum()) == pytest.approx((10_000, 10_000), rel=0.06)


def test_expectations_see_the_rows_outside_the_sample(orders, tmp_path):
    expectations = [
        {"type": "expect_column_values_to_be_between", "column": "price", "max_value": 700},
        {"type": "expect_column_values_to_not_be_null", "column": "distance", "mostly": 0.895},
        {"type": "expect_column_values_to_not_be_null", "column": "distance", "mostly": 0.91},
        {"type": "expect_column_values_to_match_regex", "column": "shop", "regex": "^shop [0-9]{1,2}$"},
        {"type": "expect_column_pair_values_a_to_be_greater_than_b", "column_A": "price", "column_B": "items"},
        {"type": "expect_table_row_count_to_equal", "value": ROWS},
        {"type": "expect_column_values_to_be_unique", "column": "line"},
        {"type": "expect_column_max_to_be_between", "column": "items", "max_value": 5},
        {"type": "expect_column_to_exist", "column": "shop"},
    ]
    settings = DataSettings(data=saved(orders, tmp_path), target="delay", expectations=expectations)
    small = settings.model_copy(update={"memory_gb": SMALL})
    found, exact = (validate(ingest(one), one).frame().drop(columns="examples") for one in (small, settings))
    pd.testing.assert_frame_equal(found[-9:], exact[-9:])
    assert exact["passed"].tolist()[-9:] == [False, True, False, False, False, True, True, False, True]


def test_an_expectation_on_a_column_that_does_not_fit_uses_the_sample_or_is_refused(orders, tmp_path):
    def outcome(**expectation):
        settings = DataSettings(
            data=saved(orders, tmp_path), target="delay", expectations=[expectation], memory_gb=0.001
        )
        return validate(ingest(settings), settings).outcomes[-1]

    assert outcome(type="expect_column_mean_to_be_between", column="items", max_value=3).observed.endswith("the sample")
    with pytest.raises(InputError, match="needs all 40,000 rows at once"):
        outcome(type="expect_column_sum_to_be_between", column="items", max_value=3)


def test_stray_text_outside_the_sample_is_reported(orders, tmp_path):
    sampled = both(saved(orders, tmp_path / "a"), id="line")[0].row_numbers
    place = next(row for row in range(ROWS) if row + 1 not in sampled)
    orders.astype({"price": object}).assign(
        price=lambda rows: rows["price"].mask(rows.index == place, "twelve")
    ).to_csv(tmp_path / "rows.csv", index=False)
    assert "'price'" in messages(both(tmp_path / "rows.csv", id="line")[0], "unreadable_values")[0]


def test_without_rows_the_profile_names_no_rare_level_from_outside_the_sample(orders, tmp_path):
    table = orders.assign(shop=orders["shop"].mask(orders["line"] % 1000 == 0, "only " + orders["line"].astype("str")))
    for store_rows, named in ((True, 40), (False, 0)):
        sample = ingest(DataSettings(data=table, target="delay", memory_gb=SMALL, store_rows=store_rows))
        assert sum(level.startswith("only") for level in profile(sample).columns["shop"].levels) == named


def test_files_that_differ_in_their_columns_are_refused(orders, tmp_path):
    orders[:100].drop(columns="price").to_parquet(saved(orders, tmp_path, 8) / "1b.parquet")
    with pytest.raises(InputError, match=r"1b\.parquet .* differ in the column\(s\) 'price'"):
        ingest(DataSettings(data=tmp_path, target="delay", memory_gb=SMALL))
