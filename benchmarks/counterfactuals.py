"""Counterfactuals beside DiCE's random and genetic methods, on held-out rows of adult with LightGBM.

    WHYBOX_TEST_DATA=FOLDER OMP_NUM_THREADS=1 python benchmarks/counterfactuals.py --dice PYTHON

DiCE 0.12 needs an environment of its own, with pyarrow, `pandas<3` and this one's LightGBM and scikit-learn; --dice
names that environment's Python. Both sides get the same model and training rows, and may change every column.
"""

import argparse
import json
import os
import pickle
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import load, print_row
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import whybox

TRAINING_ROWS = 26_000


def prepared(count):
    X, y = load("adult")
    levels = list(X.select_dtypes("category"))
    X = X.astype({name: str if name in levels else int for name in X})
    encoder = make_column_transformer((OneHotEncoder(sparse_output=False), levels), remainder="passthrough")
    train = X[:TRAINING_ROWS]
    model = make_pipeline(encoder, LGBMClassifier(verbose=-1, n_jobs=1)).fit(train, y[:TRAINING_ROWS])
    return model, train, y[:TRAINING_ROWS], X[TRAINING_ROWS:][:count].reset_index(drop=True)


def by_dice(given, folder, method):
    script = Path(__file__).with_name("dice_rows.py")
    command = [given.dice, script, folder, method, str(given.count), str(given.limit)]
    if not (folder / f"{method}.json").exists():
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=os.environ | {"TQDM_DISABLE": "1"})
    return pd.read_parquet(folder / f"{method}.parquet"), json.loads((folder / f"{method}.json").read_text())


def by_whybox(model, train, rows, count, fixed=()):
    """Timed with the reading of the model, after a call that loads the compiled kernels."""
    whybox.Explainer(model, train[:100]).counterfactuals(train[:20], data=train, count=count)
    cpu, wall = time.process_time(), time.perf_counter()
    found = whybox.Explainer(model, train[:100]).counterfactuals(rows, fixed, count, data=train)
    return found.rows, {"cpu": time.process_time() - cpu, "wall": time.perf_counter() - wall, "given_up": 0}


def measured(model, train, rows, found):
    """For each row, means over its valid counterfactuals. A changed level counts 1 in every distance."""
    found = found[model.predict(found) != model.predict(rows.loc[found.index])]
    own, numbers = rows.loc[found.index], train.select_dtypes("number")
    changed = pd.DataFrame(found.to_numpy() != own.to_numpy(), found.index, found.columns)
    steps = np.abs(found[numbers.columns].to_numpy() - own[numbers.columns].to_numpy())
    scales = {
        "sd": numbers.std(),
        "range": numbers.max() - numbers.min(),
        "mad": (numbers - numbers.median()).abs().median().replace(0, 1),  # DiCE's own
    }
    levels = changed.drop(columns=numbers.columns).sum(axis=1)
    distances = {name: levels + (steps / scale.to_numpy()).sum(axis=1) for name, scale in scales.items()}
    return pd.DataFrame({"columns": changed.sum(axis=1), **distances}).groupby(level=0).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--dice", type=Path, required=True)
    parser.add_argument("--rows", type=int, default=200)
    parser.add_argument("--count", type=int, default=1, help="counterfactuals for each row")
    parser.add_argument("--limit", type=float, default=10, help="CPU seconds that DiCE may take for one row")
    parser.add_argument("--keep", type=Path, help="a folder for DiCE's answers; those already there are used again")
    parser.add_argument("--fixed", nargs="+", help="columns that one more run of whybox must leave alone")
    given = parser.parse_args()
    model, train, y, rows = prepared(given.rows)
    with tempfile.TemporaryDirectory() as name:
        folder = given.keep or Path(name)
        folder.mkdir(exist_ok=True)
        train.assign(income=y).to_parquet(folder / "train.parquet")
        rows.to_parquet(folder / "rows.parquet")
        (folder / "model.pickle").write_bytes(pickle.dumps(model))
        answers = {f"DiCE, {method}": by_dice(given, folder, method) for method in ("random", "genetic")}
    answers = {"whybox": by_whybox(model, train, rows, given.count), **answers}
    if given.fixed:
        answers[f"whybox, fixing {', '.join(given.fixed)}"] = by_whybox(model, train, rows, given.count, given.fixed)
    figures = {name: measured(model, train, rows, found) for name, (found, _) in answers.items()}
    shared = sorted(set.intersection(*(set(each.index) for each in figures.values())))
    print(f"Columns and distances are means over the {len(shared)} rows that every method solved.\n")
    head = ["Method", "Rows solved", "Given up", "Changed columns", "Distance: SD", "range", "MAD"]
    print_row(*head, "CPU time", "Ratio", "Wall time", "Ratio")
    print_row(*["---"] * (len(head) + 4))
    own = answers["whybox"][1]
    for name, (_, spent) in answers.items():
        times = [cell for key in ("cpu", "wall") for cell in (f"{spent[key]:.2f} s", f"{spent[key] / own[key]:.0f}x")]
        means = figures[name].loc[shared].mean().map("{:,.2f}".format)
        print_row(name, len(figures[name]), spent["given_up"], *means, *times)


if __name__ == "__main__":
    main()
