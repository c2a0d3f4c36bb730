"""The run, the served model, `why` and the audit predict the same for the same rows, however these arrive."""

import io
import json

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
from commands import served
from mlflow.pyfunc.scoring_server import invocations

import whybox
from whybox.data.ingest import ingest
from whybox.data.streaming import stream_rows
from whybox.models.candidates import candidates_from
from whybox.models.fitting import fit_model
from whybox.models.settings import ModelSettings
from whybox.tracking.packaging import read_model, read_schema, save_model

ROWS = 240
DAYS = pd.date_range("2023-01-13", periods=40, freq="11D")
# The cells that each column is drawn from, as a file holds them.
CELLS = {
    "age ": [str(age) for age in range(18, 80)],
    "net  income": [f"{amount:.2f}" for amount in np.linspace(-900.5, 9000.25, 97)],
    " Plan": ["basic", "plus", "Plus ", "über"],
    "release": ["3.1", "3.10", "3.2", "beta"],
    "branch": ["007", "012", "345", "090"],
    "member": ["True", "False"],
    "consent": ["TRUE", "false", "true"],
    "answer": ["yes", "no"],
    "level": ["1", "2", "3"],
    "price": ["$1,200.50", "$15.00", "$310.25", "$4,000.00", "$77.10"],
    "sensor": [*map(str, range(30)), "?"],
    "opened": list(DAYS.strftime("%d/%m/%Y")),
    "seen": list((DAYS + pd.Timedelta("5h 7min")).strftime("%Y-%m-%d %H:%M:%S")),
    "epoch": [str(1_700_000_000 + 7 * step) for step in range(50)],
    "trace": [f"{step}e-13" for step in range(1, 40)],
}


def messy_file(seed, path):
    """Each column bears on the target, and about half of them have missing values."""
    random = np.random.default_rng(seed)
    table, score = pd.DataFrame({"id": [f"r{row}" for row in range(ROWS)]}), np.zeros(ROWS)
    for name, cells in CELLS.items():
        indices = random.integers(len(cells), size=ROWS)
        table[name] = pd.Series(np.array(cells)[indices]).mask(random.random(ROWS) < random.choice([0, 0.1]))
        score += indices / len(cells)
    table.assign(outcome=np.where(score > np.median(score), "good", "bad")).to_csv(path, index=False)
    return path


def through_parquet(rows):
    return pd.read_parquet(io.BytesIO(rows.to_parquet()))


def deliveries(file):
    """The file's rows, in each way that pandas can hold them."""
    plain, text = pd.read_csv(file), pd.read_csv(file, dtype=str)
    dated = plain.assign(opened=pd.to_datetime(plain.opened, dayfirst=True), seen=pd.to_datetime(plain.seen))
    return {
        "defaults": plain,
        "text": text,
        "text with blanks": pd.read_csv(file, dtype=str, keep_default_na=False),
        "objects": plain.astype(object),
        "nullable": plain.convert_dtypes(),
        "pyarrow": pd.read_csv(file, dtype_backend="pyarrow"),
        "pyarrow engine": pd.read_csv(file, engine="pyarrow"),
        "categoricals": plain.astype("category"),
        "dates": dated,
        "parquet": through_parquet(dated.convert_dtypes()),
        "json": pd.read_json(io.StringIO(plain.to_json(orient="records", double_precision=15)), precise_float=True),
        "flags as numbers": plain.assign(member=plain.member.astype(float)),
        "reordered, with another column": plain.iloc[:, ::-1].assign(extra=1),
        "upper case": plain.rename(columns=str.upper),
        "trimmed": plain.rename(columns=lambda name: " ".join(name.split())),
    }


def posted(model, body, content_type="application/json"):
    """As MLflow's scoring server answers."""
    answer = invocations(body, content_type, model, model.metadata.get_input_schema())
    return json.loads(answer.response)["predictions"]


class Trained:
    def __init__(self, seed, folder):
        self.file = messy_file(seed, folder / "rows.csv")
        self.config = whybox.Config(data=self.file, target="outcome", id="id", columns={"level": "categorical"})
        rows = ingest(self.config)
        candidate = candidates_from([ModelSettings(name=["linear", "lightgbm"][seed % 2])], "binary", seed)[-1]
        self.fitted = fit_model(candidate, rows)
        save_model(self.fitted, rows, folder / "model")
        self.loaded, self.schema = read_model(folder / "model"), read_schema(folder / "model")
        self.pyfunc = mlflow.pyfunc.load_model(folder / "model")
        self.X = in_file_order(rows, rows.X)
        self.expected = self.fitted.predict_proba(self.X)[:, 1]
        assert len(self.schema.features) == len(CELLS)

    def serving(self, rows):
        return self.pyfunc.predict(rows, params={"output": "probability"})["good"].to_numpy()

    def why(self, file):
        blocks = stream_rows(str(file), self.schema, chunk_rows=100)
        return np.concatenate([self.loaded.predict_proba(block.X)[:, 1] for block in blocks])

    def audit(self, file):
        rows = ingest(self.config.model_copy(update={"data": str(file)}), champion=self.schema)
        return self.loaded.predict_proba(in_file_order(rows, rows.features_for(self.schema)))[:, 1]


def in_file_order(rows, X):
    return X.iloc[np.argsort(rows.table(["id"])["id"].str[1:].astype(int).to_numpy())]


@pytest.fixture(scope="module", params=range(2))
def trained(request, tmp_path_factory):
    return Trained(request.param, tmp_path_factory.mktemp("trained"))


def differing(found, expected):
    return [way for way, chances in found.items() if not np.allclose(chances, expected, rtol=0, atol=1e-9)]


def test_the_served_model_agrees_with_the_run(trained):
    ways = deliveries(trained.file)
    found = {way: trained.serving(rows) for way, rows in ways.items()}
    found["repeated index"] = trained.serving(ways["defaults"].set_axis([0] * ROWS))
    for way in ("defaults", "text", "dates"):
        for orient in ("split", "records"):
            rows = json.loads(ways[way].to_json(orient=orient, date_format="iso", double_precision=15))
            body = json.dumps({f"dataframe_{orient}": rows, "params": {"output": "probability"}})
            found[f"{way} as {orient}"] = [row["good"] for row in posted(trained.pyfunc, body)]
    assert differing(found, trained.expected) == []
    labels = np.where(trained.expected > 0.5, "good", "bad").tolist()
    assert posted(trained.pyfunc, trained.file.read_bytes(), "text/csv") == labels


def test_a_row_alone_gets_what_it_gets_among_the_others(trained):
    header, *lines = trained.file.read_text().splitlines()
    # Alone, 3.10 would be read as the number 3.1, which no model can undo.
    rows = [pd.read_csv(io.StringIO(f"{header}\n{line}"), dtype={"release": str}) for line in lines[:15]]
    np.testing.assert_allclose([trained.serving(row)[0] for row in rows], trained.expected[:15], atol=1e-9)


@pytest.mark.slow
def test_why_and_the_audit_agree_with_the_run(trained, tmp_path):
    ways, files = deliveries(trained.file), [trained.file]
    for way in ("defaults", "nullable", "categoricals", "dates", "flags as numbers", "upper case"):
        ways[way].to_parquet(tmp_path / f"{way}.parquet")
    for way in ("defaults", "dates", "reordered, with another column"):
        ways[way].to_csv(tmp_path / f"{way}.csv", index=False)
    ways["dates"].to_json(
        tmp_path / "dates.jsonl", orient="records", lines=True, date_format="iso", double_precision=15
    )
    files += tmp_path.iterdir()
    found = {(predict.__name__, file.name): predict(file) for file in files for predict in (trained.why, trained.audit)}
    assert differing(found, trained.expected) == []


def test_a_column_that_is_wholly_missing_is_missing_everywhere(trained, tmp_path):
    emptied = ["net  income", " Plan", "member", "opened"]
    X = trained.X.copy()
    X.loc[:, ["net income", "Plan", "member", "opened"]] = np.nan
    rows = pd.read_csv(trained.file)
    blanks = [None, np.nan, pd.NA, pd.NaT, ""]
    found = {repr(blank): trained.serving(rows.assign(**dict.fromkeys(emptied, blank))) for blank in blanks}
    rows.assign(**dict.fromkeys(emptied)).to_csv(tmp_path / "rows.csv", index=False)
    found |= {"why": trained.why(tmp_path / "rows.csv"), "audit": trained.audit(tmp_path / "rows.csv")}
    assert differing(found, trained.fitted.predict_proba(X)[:, 1]) == []


@pytest.mark.quick
def test_a_registered_version_serves_and_explains_its_own_training_file(cli, tmp_path):
    file = messy_file(2, tmp_path / "rows.csv")
    cli("run", file, "--target", "outcome", "--models", "linear")
    cli("why", "models:/outcome/1", file, "--out", "why.csv")
    model, reasons = served("models:/outcome/1"), pd.read_csv("why.csv")
    assert model.predict(pd.read_csv(file)).tolist() == reasons.prediction.tolist()
    chances = model.predict(pd.read_csv(file), params={"output": "probability"})
    np.testing.assert_allclose(reasons.probability, chances["good"])
