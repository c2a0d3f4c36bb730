import numpy as np
import pandas as pd
import pytest
from tables import ingest

from whybox.core.errors import InputError
from whybox.data.hashing import hash_cells, mix
from whybox.data.settings import DataSettings
from whybox.data.splitting import split
from whybox.data.training_rows import TrainingRowHashes


def table_of(rows, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(rows, 4)), columns=list("abcd"))
    return table.assign(level=random.choice(list("xyz"), rows), y=(random.random(rows) < 0.3).astype(int))


def coarse(rows, seed=0, levels=2):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.integers(0, levels, (rows, 3)), columns=list("abc"))
    return table.assign(y=(random.random(rows) < 0.2 + 0.5 * (table["a"] > 0)).astype(int))


def load(table, target="y", **settings):
    return ingest(DataSettings(target=target, **settings), table=table)


def parts(table, target="y", **settings):
    return split(load(table, target, **settings), DataSettings(**settings))


def test_hashes_never_change():
    """Stored versions depend on them."""
    cells = [pd.Series(["a"]), pd.Series([1.5]), pd.Series(pd.to_datetime(["2020-01-01"]))]
    assert [int(mix(hash_cells(column, "x"))[0]) for column in cells] == [
        2292652005046075996,
        9749781523770366829,
        18346692620281584674,
    ]


def test_long_ids_keep_their_last_digit():
    assert len(set(hash_cells(pd.Series([2**60, 2**60 + 1]), "id"))) == 2


@pytest.mark.parametrize("table", [table_of(300), coarse(300)], ids=["distinct", "ties"])
def test_row_order_and_counters_are_irrelevant(table):
    first, second = (parts(rows.assign(row=range(300))) for rows in (table, table.sample(frac=1, random_state=1)))
    for ours, theirs in [(first.train, second.train), (first.held_out, second.held_out)]:
        pd.testing.assert_frame_equal(ours.X, theirs.X)
        np.testing.assert_array_equal(ours.y, theirs.y)
        assert ours.fingerprint == theirs.fingerprint
    np.testing.assert_equal(first.folds, second.folds)


def test_the_fingerprint_notices_one_cell_and_one_label():
    table = table_of(50)
    changed = [table.assign(**{name: table[name].where(table.index > 0, 1 - table[name])}) for name in ("a", "y")]
    assert len({load(rows).fingerprint for rows in [table, *changed, table[1:]]}) == 4


def test_held_out_rows_stay_held_out_as_the_data_grows():
    table = table_of(2000).assign(rare=["no"] * 1999 + ["yes"])
    before = parts(table[:1000].assign(exported="2024-01-31"))
    after = parts(table.assign(exported="2024-02-29", y=1 - table["y"]))
    assert set(before.held_out.X["a"]) <= set(after.held_out.X["a"])
    assert set(before.train.X["a"]) <= set(after.train.X["a"])
    assert len(after.held_out) == pytest.approx(400, abs=55)


def test_an_id_decides_the_side_whatever_the_features():
    sides = [parts(table_of(300, seed).assign(key=range(300)), id="key").held_out.written["key"] for seed in (0, 1)]
    assert sides[0].tolist() == sides[1].tolist()


def test_duplicates_stay_together_and_folds_are_stratified():
    result = parts(pd.concat([table_of(400)] * 2))
    assert set(result.train.keys).isdisjoint(result.held_out.keys)
    assert sorted(np.concatenate([score for _, score in result.folds])) == list(range(len(result.train)))
    for fit, score in result.folds:
        assert set(result.train.keys[fit]).isdisjoint(result.train.keys[score])
        assert result.train.y[score].mean() == pytest.approx(result.train.y.mean(), abs=0.02)


def test_few_distinct_rows_still_give_balanced_sides_and_fair_prefixes(codes):
    result = parts(coarse(4000))
    assert codes(result) == {"few_distinct_rows"}
    assert len(result.held_out) == pytest.approx(800, abs=80)
    for rows in (result.held_out, result.train.take(slice(500))):
        assert rows.y.mean() == pytest.approx(0.45, abs=0.07)
        assert len(rows.X.drop_duplicates()) == 8


@pytest.mark.parametrize("method", [{}, {"time": "a"}, {"group": "team"}])
@pytest.mark.parametrize("seed", range(3))
def test_every_class_is_fitted_on_in_every_fold(method, seed):
    table = table_of(100, seed).assign(y=[0, 1] * 47 + [2, 3, 3, 4, 4, 4], team=np.arange(100) % 20)
    result = parts(table, split=method)
    for fit, score in result.folds:
        assert set(result.train.y[fit]) == set(range(5))
        assert len(score)
        assert set(fit).isdisjoint(score)


def test_a_time_split_never_fits_on_the_future():
    table = table_of(500).assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(500) // 10, "D"))
    result = parts(table, split={"time": "day"})
    days = result.train.X["day"]
    assert (len(result.held_out), len(result.folds)) == (100, 5)
    assert days.max() < result.held_out.X["day"].min()
    assert all(days[fit].max() < days[score].min() for fit, score in result.folds)


@pytest.mark.parametrize("groups", [4, 60])
def test_groups_stay_on_one_side(groups):
    result = parts(table_of(600).assign(patient=np.arange(600) % groups), split={"group": "patient"})
    patients = result.train.written["patient"]
    assert "patient" not in result.train.X
    assert set(patients).isdisjoint(result.held_out.written["patient"])
    assert all(set(patients[fit]).isdisjoint(patients[score]) for fit, score in result.folds)


def test_one_group_cannot_be_split():
    with pytest.raises(InputError, match="one side"):
        parts(table_of(50).assign(patient=1), split={"group": "patient"})


def test_explicit_folds():
    result = parts(table_of(120).assign(part=["1", "2", "3", "Test"] * 30), split={"fold": "part"})
    assert set(result.held_out.written["part"]) == {"Test"}
    assert [set(result.train.written["part"][score]) for _, score in result.folds] == [{"1"}, {"2"}, {"3"}]


def test_a_test_file_is_held_out_whole(tmp_path, codes):
    table = table_of(200)
    table[140:].rename(columns=str.upper).to_csv(tmp_path / "test.csv", index=False)
    result = parts(table[:150], split={"test_data": tmp_path / "test.csv"})
    np.testing.assert_allclose(sorted(result.held_out.X["a"]), sorted(table["a"][140:]))
    assert "test_rows_in_training" in codes(result)


def changes_of(table, target):
    """Each column shuffled, and one lost, and one added."""
    names = table.columns.drop(target)
    yield from (table.assign(**{name: table[name].sample(frac=1, random_state=0).to_numpy()}) for name in names)
    yield table.drop(columns=names[0])
    yield table.assign(added=np.linspace(0, 1, len(table)))


def test_training_rows_are_recognised_after_any_one_column_changes():
    table = table_of(600).assign(row=range(600))
    train = parts(table).train
    memory = TrainingRowHashes.of(train)
    for changed in changes_of(table.drop(columns="row"), "y"):
        later = load(changed.assign(row=range(600)))
        np.testing.assert_array_equal(memory.seen(later), later.written["row"].isin(train.written["row"]))
        assert memory.doubt(later) is None


def test_doubt_where_too_many_columns_are_lost_or_changed():
    table = table_of(600)
    memory = TrainingRowHashes.of(load(table))
    assert "cannot be recognised" in memory.doubt(load(table[["level", "y"]]))
    scaled = load(table.assign(**{name: table[name] * 2 for name in "abcd"}))
    assert "cannot be recognised" in memory.doubt(scaled, changed="abcd")


@pytest.mark.parametrize("levels", [2, 10])
def test_fresh_rows_of_coarse_data_are_not_flagged(levels):
    memory, fresh = TrainingRowHashes.of(load(coarse(3000, 0, levels))), load(coarse(1000, 1, levels))
    assert not memory.seen(fresh).any()
    assert "look alike" in memory.doubt(fresh)


def test_an_id_recognises_rows_whose_features_all_changed():
    memory = TrainingRowHashes.of(load(table_of(200).assign(key=range(200)), id="key"))
    later = load(table_of(200, 1).assign(key=range(100, 300)), id="key")
    np.testing.assert_array_equal(memory.seen(later), later.written["key"] < 200)


@pytest.mark.parametrize(
    ("name", "target", "column", "most_false"),
    [
        ("adult.csv.gz", "income", "occupation", 0.02),
        ("adult.csv.gz", "income", "fnlwgt", 0.22),
        ("diamonds.csv.gz", "price", "depth", 0.05),
        ("house_prices_train.csv", "SalePrice", "LotArea", 0.02),
    ],
)
def test_hits_and_false_hits_on_public_data(shared_data, name, target, column, most_false):
    table = pd.read_csv(shared_data / name).assign(row=lambda rows: range(len(rows)))
    before = parts(table, target)
    memory = TrainingRowHashes.of(before.train)
    assert memory.seen(before.held_out).mean() < 0.02
    later = load(table.assign(**{column: np.roll(table[column], 1000)}), target)
    seen, trained_on = memory.seen(later), later.written["row"].isin(before.train.written["row"])
    assert seen[trained_on].all()
    assert seen[~trained_on].mean() < most_false
