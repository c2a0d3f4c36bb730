"""Writes the stored runs of a release, for `test_stored_formats.py` to open in every later one.

With that release installed, in an empty folder: python make_stored_runs.py format-N.tar.xz
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd

KEPT = ("stored", "model", "summary.json", "config.yaml")
# Each version's target, model, and further lines of its config.
RUNS = {
    "linear": ("amount", "linear", "weights: exposure\ncolumns: {size: {order: [S, M, L]}}"),
    "tree": ("amount", "tree", "segments: [plan]"),
    "forest": ("grade", "{name: random_forest, params: {n_estimators: 5, max_leaf_nodes: 12}}", ""),
    "lightgbm": ("repaid", "{name: lightgbm, params: {n_estimators: 30}}", "id: customer\nsegments: [plan]"),
    "xgboost": ("grade", "{name: xgboost, params: {n_estimators: 8}}", "store_rows: false"),
    "catboost": ("repaid", "{name: catboost, params: {iterations: 20}}", ""),
}


def customers(target, seed=0, rows=1200):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "customer": [f"C{seed}-{number:04}" for number in range(rows)],
            "income": random.normal(50, 15, rows).round(1),
            "debt": np.where(random.random(rows) < 0.1, np.nan, random.gamma(2, 5, rows).round(1)),
            "plan": random.choice(["basic", "plus"], rows),
            "size": random.choice(["S", "M", "L"], rows),
            "since": pd.Timestamp("2020-01-13") + pd.to_timedelta(random.integers(0, 900, rows), "D"),
            "exposure": random.integers(1, 4, rows),
        }
    )
    table["monthly_income"] = table["income"] / 12
    plus = table["plan"] == "plus"
    score = (table["income"] - 50) / 10 * (1 + plus / 2) + 3 * plus - table["debt"].fillna(10) / 10
    score += random.logistic(size=rows)
    targets = {
        "amount": score.round(2),
        "repaid": np.where(score > 0.5, "yes", "no"),
        "grade": pd.cut(score, [-99, -1, 2, 99], labels=["low", "mid", "high"]),
    }
    return table.assign(**{target: targets[target]})


def whybox(*words, status=0):
    done = subprocess.run([sys.executable, "-m", "whybox", *words], capture_output=True, text=True)
    assert done.returncode == status, done.stderr


def configured(name, table, target, lines):
    table.to_csv(f"{name}.csv", index=False)
    Path(f"{name}.yaml").write_text(f"data: {name}.csv\ntarget: {target}\n{lines}\n")
    return f"{name}.yaml"


def trained_elsewhere():
    import mlflow
    from lightgbm import LGBMClassifier

    table = customers("repaid")
    X = table[["income", "debt", "plan"]].astype({"plan": "category"})
    model = LGBMClassifier(n_estimators=20, num_leaves=6, verbose=-1).fit(X, table["repaid"])
    mlflow.lightgbm.save_model(model, "elsewhere-model", pip_requirements=["lightgbm"])
    mlflow.MlflowClient().create_registered_model("elsewhere")
    mlflow.MlflowClient().create_model_version("elsewhere", Path("elsewhere-model").resolve().as_uri())
    config = configured("elsewhere", customers("repaid", 1), "repaid", "")
    whybox("explain", "models:/elsewhere/1", config, "--out", "out/elsewhere")
    shutil.copytree("elsewhere-model", "out/elsewhere/model")


def main(archive):
    for name, (target, model, lines) in RUNS.items():
        config = configured(name, customers(target), target, f"name: {name}\nmodels: [{model}]\n{lines}")
        whybox("audit", config, "--first-champion", "--out", f"out/{name}")

    target, model, lines = RUNS["lightgbm"]
    broken = customers(target, 1)
    broken = broken.assign(plan=broken["plan"].map({"basic": "plus", "plus": "basic"}), debt=broken["debt"] * 12)
    lines += "\naudit: {waivers: [{code: out_of_range, reason: A new unit, expires: 2099-01-01}], max_vif: 10}"
    config = configured("failed", broken, target, f"name: lightgbm\nmodels: [{model}]\n{lines}")
    whybox("audit", config, "--out", "out/failed", status=1)
    lines = "expectations: [{type: expect_column_values_to_not_be_null, column: debt}]"
    whybox("run", configured("invalid", customers(target), target, lines), "--out", "out/invalid", status=1)

    os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{Path.cwd()}/.whybox/mlflow.db"
    trained_elsewhere()
    with tarfile.open(archive, "w:xz") as packed:
        for folder in sorted(Path("out").iterdir()):
            summary = json.loads((folder / "summary.json").read_text())
            if summary["version"]:
                customers(summary["target"], 2, 40).to_csv(folder / "rows.csv", index=False)
                stand_in = ["--reference-rows", f"{folder.name}.csv"]
                whybox("why", summary["model_uri"], folder / "rows.csv", "--out", folder / "why.csv", *stand_in)
            for name in (*KEPT, "rows.csv", "why.csv"):
                if (folder / name).exists():
                    packed.add(folder / name, f"{folder.name}/{name}")


if __name__ == "__main__":
    main(sys.argv[1])
