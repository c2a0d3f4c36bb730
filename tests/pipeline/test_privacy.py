"""With `store_rows: false`, no stored byte is a row's own value, and no array has an entry per row."""

import dataclasses
import io
import pickle
import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import saved, served
from tables import ingest

import whybox
from whybox.core.result import Result
from whybox.data.settings import DataSettings
from whybox.data.splitting import split
from whybox.data.training_rows import TrainingRowHashes
from whybox.models.candidates import candidates_from
from whybox.models.fitting import fit_model
from whybox.models.settings import ModelSettings
from whybox.privacy.models import model_without_rows
from whybox.privacy.results import record_without_rows
from whybox.tracking.loading import require_version

ROWS = 1237
WORDS = ["call me on 555-0100", "Zyxxton", "Quorrbury", "Xanthe"]
CONFIG = """
target: y
store_rows: false
drop: [branch]
segments: [income, branch]
expectations:
  - {type: expect_column_max_to_be_between, column: income, max_value: 1, severity: warning}
  - {type: expect_column_values_to_be_in_set, column: town, value_set: [north], severity: warning}
"""


def people(seed, task):
    """Every number and moment has so many digits that it is one person's."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "income": random.lognormal(10, 0.6, ROWS),
            "debt": random.normal(0, 3, ROWS),
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 10**8, ROWS), "s"),
            "town": random.choice(["north", "south"], ROWS),
            "branch": random.choice(["a", "b"], ROWS),
        }
    )
    y = (
        np.log(table["income"]) * 3
        + 2 * (table["joined"] > "2021-08-01")
        - 1
        - table["debt"] * (1 + (table["town"] == "north")) / 2
        + random.normal(size=ROWS)
    )
    table["y"] = {"regression": y, "binary": y > 30, "multiclass": pd.qcut(y, 3, ["low", "mid", "high"])}[task]
    table.loc[::17, "debt"] = np.nan
    table = table.astype({"debt": object})
    table.loc[5, "debt"], table.loc[[6, 7], "town"], table.loc[8, "branch"] = WORDS[0], WORDS[1:3], WORDS[3]
    return table


def numbers_of(table):
    values = np.concatenate([pd.to_numeric(table[name], "coerce") for name in ("income", "debt")])
    values = np.append(values, table["y"]) if table["y"].dtype == float else values
    return values[~np.isnan(values)]


def unpacked(name, content):
    """The file, and whatever it holds in compressed form."""
    yield content
    if name.endswith(".zip"):
        archive = zipfile.ZipFile(io.BytesIO(content))
        yield from (part for member in archive.namelist() for part in unpacked(member, archive.read(member)))
    elif name.endswith(".parquet"):
        yield pd.read_parquet(io.BytesIO(content)).to_csv().encode()


def values_in(content, table):
    numbers, found = numbers_of(table), [word for word in WORDS if word.encode() in content]
    for start in range(8):
        doubles = np.frombuffer(content[start:][: max(len(content) - start, 0) // 8 * 8], np.uint64)
        found += list(numbers[np.isin(numbers.view(np.uint64), doubles)])
    written = {f"{float(text):.9g}" for text in re.findall(rb"[0-9]+\.[0-9]{4,}", content)}
    found += [number for number in numbers if f"{abs(number):.9g}" in written]
    moments = {text.replace(b"T", b" ").decode() for text in re.findall(rb"20\d\d-\d\d-\d\d.\d\d:\d\d:\d\d", content)}
    return found + list(moments & set(table["joined"].astype(str)))


def lengths_in(value):
    """The first dimension of every array and table."""
    if isinstance(value, np.ndarray | pd.DataFrame | pd.Series):
        yield len(value)
    elif dataclasses.is_dataclass(value):
        yield from lengths_in(vars(value))
    elif isinstance(value, dict | tuple | list):
        yield from (n for item in (value.values() if isinstance(value, dict) else value) for n in lengths_in(item))


@pytest.mark.parametrize(
    ("task", "model"), [("regression", "linear"), ("binary", "lightgbm"), ("multiclass", "xgboost"), ("binary", "tree")]
)
def test_no_stored_byte_is_a_rows_value(cli, task, model):
    table = people(0, task)
    Path("c.yaml").write_text(f"data: {saved(table, 'old.csv')}\nmodels: [{model}]{CONFIG}")
    cli("audit", "c.yaml", "--first-champion", "--out", "out")
    tables = [table]
    if task == "regression":  # a failed audit adds its evidence
        tables.append(people(1, task).assign(income=lambda rows: 1e9 / rows["income"]))
        Path("c.yaml").write_text(f"data: {saved(tables[1], 'new.csv')}\nmodels: [{model}]{CONFIG}")
        cli("audit", "c.yaml", "--reference-rows", "old.csv", "--out", "out", status=1)

    assert len(values_in(Path("old.csv").read_bytes(), table)) > 3 * ROWS - 100
    files = [file for folder in ("home", "out") for file in Path(folder).rglob("*") if file.is_file()]
    assert len(files) > 60
    both = pd.concat(tables)
    found = {
        file.name: values[:3]
        for file in files
        for content in unpacked(file.name, file.read_bytes())
        if (values := values_in(content, both))
    }
    assert found == {}
    as_labels = {f"{number:.6g}" for number in numbers_of(both) if len(f"{abs(number):.6g}".lstrip("0.")) >= 6}
    for file in Path("out/tables").glob("*.parquet"):
        text = pd.read_parquet(file).select_dtypes("str").to_csv(index=False)
        assert not as_labels & set(re.findall(r"-?[0-9]+\.[0-9]+", text)), file

    record, reference = whybox.load("out"), require_version("models:/y/1").reference
    assert {"importance", "pdp/income", "ale/debt", "scores", "segments", "audit"} <= set(record.results)
    assert {"fairness", "gap_parts"} <= set(record.results)
    assert not any(key.startswith("counterfactuals") for key in record.results)
    assert (
        max(lengths_in([record, dataclasses.replace(reference, memory=None, row_keys=None)])) < 200
    )  # under the held-out
    assert reference.memory.hashes.dtype == reference.row_keys.dtype == np.uint8  # Bloom filters

    cli("why", "models:/y/1", "old.csv", "--out", "why.csv", "--reference-rows", "old.csv")
    predictions = served("models:/y/1").predict(pd.read_csv("old.csv"))
    assert pd.read_csv("why.csv")["prediction"].tolist() == pytest.approx(list(predictions))


def test_a_stray_cell_is_not_stored_even_with_rows(cli):
    cli("run", saved(people(0, "binary")), "--target", "y", "--models", "linear", "--out", "out")
    contents = [part for file in Path("out").rglob("*.*") for part in unpacked(file.name, file.read_bytes())]
    assert any(b"see data row 6" in content for content in contents)
    assert not any(b"555-0100" in content for content in contents)


def test_a_result_that_is_not_known_to_be_safe_is_dropped():
    class Novel(Result):
        def frame(self):
            return pd.DataFrame()

    record = whybox.load(Path(__file__).parents[1] / "project/format-1")
    record.results["novel"] = Novel(method="", scale="", rows=1)
    assert set(record.results) - set(record_without_rows(record).results) >= {"novel", "shap", "stacked_force"}


@pytest.fixture(scope="module")
def sides():
    settings = DataSettings(target="y", store_rows=False)
    return split(ingest(settings, table=people(0, "binary")), settings)


def fitted(model, sides):
    return fit_model(candidates_from([ModelSettings.model_validate(model)], "binary", 0)[-1], sides.train)


@pytest.mark.parametrize("name", ["tree", "random_forest", "lightgbm", "xgboost", "catboost"])
def test_a_model_predicts_the_same_without_the_values_that_it_copied(sides, name):
    model = fitted(name, sides)
    private = model_without_rows(model, name, sides.train.X, sides.held_out.X)
    for rows in (sides.train.X, sides.held_out.X):
        np.testing.assert_array_equal(private.predict_proba(rows), model.predict_proba(rows))
    # XGBoost holds single-precision numbers, most significant byte first.
    incomes = [value.tobytes() for value in sides.train.X["income"].to_numpy(">f4")[:, None]]
    before, after = (sum(map(pickle.dumps(one[-1]).__contains__, incomes)) for one in (model, private))
    assert after <= 2 < before if name == "xgboost" else after <= 2  # four bytes can agree by chance


@pytest.mark.parametrize("estimator", ["sklearn.neighbors.KNeighborsClassifier", "sklearn.svm.SVC"])
def test_a_model_that_is_made_of_rows_is_refused(sides, estimator):
    model = fitted({"name": "mine", "estimator": estimator}, sides)
    with pytest.raises(whybox.InputError, match="'mine' keeps training rows"):
        model_without_rows(model, "mine", sides.train.X, sides.held_out.X)


def test_training_rows_are_recognised_without_an_entry_per_row(sides):
    memory = TrainingRowHashes.of(sides.train).as_bloom_filter()
    assert memory.seen(sides.train).all()
    assert memory.seen(sides.held_out).mean() < 0.02
