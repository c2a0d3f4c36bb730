"""The folder that is registered: its signature, its checksums, and the switches that forbid loading it."""

import json
import shutil
from pathlib import Path

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
from commands import loans
from mlflow.models import Model
from tables import ingest

import whybox
from whybox.models.candidates import candidates_from
from whybox.models.fitting import fit_model
from whybox.models.settings import ModelSettings
from whybox.tracking.packaging import DamagedModel, read_model, save_model

FORMAT_1 = Path(__file__).parents[1] / "project/format-1/model"
PARTS = [
    *("estimator.npz", "model.json", "check_rows.json", "checksums.json"),
    *("cleaning.py", "deriving.py", "encoding.py", "wrappers.py", "portable.py"),
]


def packaged(table, folder, model="linear"):
    rows = ingest(whybox.Config(data="-", target="repaid"), table=table)
    fitted = fit_model(candidates_from([ModelSettings.model_validate(model)], rows.schema.task, 0)[-1], rows)
    save_model(fitted, rows, folder)
    return fitted, rows


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packaged") / "model"
    packaged(loans(300), folder)
    return folder


@pytest.mark.parametrize("fault", ["zeroed", "deleted"])
@pytest.mark.parametrize("name", PARTS)
def test_a_damaged_file_is_named_by_whybox_and_by_the_served_model(stored, tmp_path, name, fault):
    folder = shutil.copytree(stored, tmp_path / "model")
    file = folder / "artifacts/whybox" / name
    if fault == "deleted":
        file.unlink()
    else:
        content = file.read_bytes()
        file.write_bytes(content[:-200] + bytes(16) + content[-184:])
    with pytest.raises(DamagedModel, match=name):
        read_model(folder)
    with pytest.raises(ValueError, match=name):
        mlflow.pyfunc.load_model(folder)


def test_mlflows_switches_stop_loading_what_they_name_but_not_saving(stored, tmp_path, monkeypatch):
    assert [len(read_model(folder)[-1].coef_) for folder in (stored, FORMAT_1)] == [1, 1]
    pickled = tmp_path / "pickled"
    forbidden = {
        "MLFLOW_ALLOW_PICKLE_DESERIALIZATION": [pickled, FORMAT_1],
        "MLFLOW_ALLOW_MODEL_CODE_EXECUTION": [pickled, FORMAT_1, stored],
    }
    for switch, folders in forbidden.items():
        with monkeypatch.context() as patch:
            patch.setenv(switch, "false")
            shutil.rmtree(pickled, ignore_errors=True)
            packaged(loans(300), pickled, {"name": "mine", "estimator": "sklearn.naive_bayes.GaussianNB"})
            for folder in folders:
                with pytest.raises(whybox.InputError, match=switch):
                    read_model(folder)
            with pytest.raises((ValueError, mlflow.MlflowException), match=switch):
                mlflow.pyfunc.load_model(pickled)
            if stored not in folders:
                assert len(read_model(stored)[-1].coef_) == 1
                assert len(mlflow.pyfunc.load_model(stored).predict(loans(5))) == 5


@pytest.mark.parametrize(
    ("target", "kind"),
    [
        (lambda rows: rows.repaid, "string"),
        (lambda rows: rows.repaid == "yes", "boolean"),
        (lambda rows: (rows.repaid == "yes").astype(int), "long"),
        (lambda rows: rows.income * 1e-12 + rows.noise * 1e-13, "double"),
    ],
    ids=["words", "flags", "whole numbers", "tiny numbers"],
)
def test_the_signature_describes_what_the_model_takes_and_gives(tmp_path, target, kind):
    table = loans(300).assign(repaid=target)
    fitted, rows = packaged(table, tmp_path / "model", "tree")
    signature, found = (
        Model.load(tmp_path / "model").signature,
        mlflow.pyfunc.load_model(tmp_path / "model").predict(rows.X),
    )
    assert signature.inputs.input_names()[:4] == ["income", "age", "plan", "noise"]
    assert [output.name for output in signature.outputs.input_types()] == [kind]
    assert signature.outputs.input_types() == mlflow.models.infer_signature(pd.Series(found)).inputs.input_types()
    own = fitted.predict(rows.X)
    assert found.tolist() == (np.array(rows.schema.classes)[own] if rows.schema.classes else own).tolist()


def test_a_column_never_stands_in_for_one_that_differs_only_in_case(tmp_path):
    table = loans(300).rename(columns={"income": "x", "age": "X "})
    fitted, rows = packaged(table, tmp_path / "model")
    model = mlflow.pyfunc.load_model(tmp_path / "model")
    found = model.predict(rows.X.rename(columns={"X": "X "}), params={"output": "probability"})
    np.testing.assert_array_equal(found, fitted.predict_proba(rows.X))
    with pytest.raises(ValueError, match=r"lack the column.*'X'"):
        model.predict(table.drop(columns="X "))


def test_a_newer_format_is_refused(tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "model")
    parts = folder / "artifacts/whybox"
    (parts / "model.json").write_text(json.dumps({"format_version": 3}))
    (parts / "checksums.json").write_text("{}")
    with pytest.raises(whybox.InputError, match="Upgrade whybox"):
        read_model(folder)
