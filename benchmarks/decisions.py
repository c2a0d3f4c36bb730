"""The served model on fresh rows of adult: what its decisions cost, its calibration, and its reasons over HTTP.

python benchmarks/decisions.py [cost] [calibration] [http]
"""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from common import print_row
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_curve

import whybox
from whybox.pipeline import preparing, training
from whybox.pipeline.runner import Runner
from whybox.tracking.packaging import save_model

SPLITS, FRESH_ROWS, REQUESTS = 3, 10_000, 300
COSTS = {"false_positive": 1, "false_negative": 4}
BALANCED_FOREST = {"name": "random_forest", "params": {"class_weight": "balanced"}}
SHALLOW_FOREST = {"name": "random_forest", "params": {"max_depth": 3}}


def adult(seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows that whybox gets, and the fresh ones."""
    table = pd.read_csv(Path(os.environ["WHYBOX_TEST_DATA"], "adult.csv.gz")).sample(frac=1, random_state=seed)
    return table[FRESH_ROWS:], table[:FRESH_ROWS]


def served(rows: pd.DataFrame, model: Any, **settings: Any) -> Any:
    from mlflow.pyfunc import load_model

    config = whybox.Config(data=rows, target="income", models=[model], **settings)
    state = training.train(preparing.split(preparing.ingest(config)), Runner())
    assert state.split
    with TemporaryDirectory() as folder:
        save_model(state.model, state.split.train, Path(folder, "model"))
        return load_model(Path(folder, "model"))


def cost() -> None:
    print_row("Model", "Calibrated", "Cost over the best threshold's, by split", "At 0.5")
    for model, calibrate in (("lightgbm", False), ("lightgbm", True), (BALANCED_FOREST, False), ("linear", False)):
        over, at_half = [], []
        for seed in range(SPLITS):
            rows, fresh = adult(seed)
            pyfunc = served(rows, model, decision={"costs": COSTS}, calibrate=calibrate)
            y, chance = fresh["income"] == ">50K", pyfunc.predict(fresh, params={"output": "probability"})[">50K"]
            false_alarms, hits, _ = roc_curve(y, chance, drop_intermediate=False)
            best = (false_alarms * (~y).sum() + 4 * (1 - hits) * y.sum()).min()  # chosen with the fresh rows' labels
            for found, decided in ((over, pyfunc.predict(fresh) == ">50K"), (at_half, chance > 0.5)):
                found.append(((decided & ~y).sum() + 4 * (~decided & y).sum()) / best - 1)
        print_row(model, calibrate, ", ".join(f"{share:.1%}" for share in over), f"{np.mean(at_half):.1%}")


def calibration() -> None:
    print_row("Model", "Calibration error by split, before → after")
    for model in (BALANCED_FOREST, SHALLOW_FOREST):
        errors = []
        for seed in range(SPLITS):
            rows, fresh = adult(seed)
            pair = []
            for calibrate in (False, True):
                chance = served(rows, model, calibrate=calibrate).predict(fresh, params={"output": "probability"})
                observed, predicted = calibration_curve(
                    fresh["income"] == ">50K", chance[">50K"], n_bins=10, strategy="quantile"
                )
                pair.append(f"{np.abs(observed - predicted).mean():.3f}")
            errors.append(" → ".join(pair))
        print_row(model, ", ".join(errors))


@contextmanager
def server(model: Path) -> Iterator[HTTPConnection]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [
        sys.executable,
        "-m",
        "mlflow",
        "models",
        "serve",
        "-m",
        model,
        "-p",
        str(port),
        "--env-manager",
        "local",
    ]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=os.environ | {"PATH": path}, start_new_session=True, **quiet) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.5)
            yield HTTPConnection("127.0.0.1", port)
        finally:
            os.killpg(process.pid, 15)


def ask(connection: HTTPConnection, row: dict[str, Any], output: str) -> tuple[float, Any]:
    body, start = json.dumps({"dataframe_records": [row], "params": {"output": output}}).encode(), time.perf_counter()
    connection.request("POST", "/invocations", body, {"Content-Type": "application/json"})
    answer = json.loads(connection.getresponse().read())["predictions"][0]
    return time.perf_counter() - start, answer


def http() -> None:
    print_row("Model", "Prediction, ms", "Reasons, ms", "Ratio", "First reasons, s", "Rows equal to `why`")
    rows, fresh = adult(0)
    deciding = {"calibrate": True, "decision": {"costs": COSTS}}
    for model, settings in (("lightgbm", {}), ("lightgbm", deciding), ("random_forest", deciding), ("linear", {})):
        with TemporaryDirectory() as scratch:
            rows.to_csv(f"{scratch}/rows.csv", index=False)
            fresh[:REQUESTS].to_csv(f"{scratch}/fresh.csv", index=False)
            config = {"data": "rows.csv", "target": "income", "models": [model], **settings}
            Path(scratch, "config.yaml").write_text(json.dumps(config))
            for command in ("run config.yaml --out out", "why out fresh.csv --out why.parquet"):
                subprocess.run(
                    [sys.executable, "-m", "whybox", *command.split()], cwd=scratch, check=True, capture_output=True
                )
            records = fresh[:REQUESTS].drop(columns="income").to_dict("records")
            with server(Path(scratch, "out/model")) as connection:
                ask(connection, records[0], "prediction")
                first = ask(connection, records[0], "reasons")[0]
                asked = [[ask(connection, row, output) for output in ("prediction", "reasons")] for row in records]
            why = pd.read_parquet(f"{scratch}/why.parquet").drop(columns="row")
        found = pd.DataFrame([reasons[1] for _, reasons in asked])[why.columns].astype(why.dtypes)
        numbers = why.select_dtypes("float").columns
        same = np.isclose(found[numbers], why[numbers], rtol=1e-9, atol=0, equal_nan=True).all(axis=1)
        same &= (found.drop(columns=numbers).fillna("") == why.drop(columns=numbers).fillna("")).all(axis=1)
        plain, reasons = 1000 * np.median([[seconds for seconds, _ in pair] for pair in asked], axis=0)
        name = model + ", calibrated, with costs" * bool(settings)
        print_row(
            name,
            f"{plain:.1f}",
            f"{reasons:.1f}",
            f"{reasons / plain:.1f}",
            f"{first:.1f}",
            f"{same.sum()} of {len(same)}",
        )


if __name__ == "__main__":
    for part in (cost, calibration, http):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
