"""NannyML's estimate for each batch that the monitor's benchmarks have written: CBPE for classes, DLE for amounts.

    python benchmarks/nannyml_batches.py FOLDER

It runs in NannyML's own environment, and prints JSON. The CPU seconds are those of reading and estimating, with the
model's predictions given.
"""

import json
import os
import sys
import time
import warnings
from pathlib import Path

import pandas as pd

os.environ.update(NML_DISABLE_USAGE_LOGGING="1", OMP_NUM_THREADS="1")


def estimate(case):
    import nannyml

    start, metric = time.process_time(), (case / "metric").read_text()
    reference, batch = (pd.read_parquet(case / f"{name}.parquet") for name in ("reference", "batch"))
    settings = {"y_true": "_y", "metrics": [metric], "chunk_number": 1}
    if metric == "roc_auc":
        estimator = nannyml.CBPE(y_pred_proba="_response", problem_type="classification_binary", **settings)
    else:
        for rows in (reference, batch):  # DLE takes no dates, and levels only as text
            for name, dtype in rows.dtypes.items():
                if dtype.kind in "MO":
                    rows[name] = (
                        rows[name].astype("int64") if dtype.kind == "M" else rows[name].astype(str).astype(object)
                    )
        estimator = nannyml.DLE(
            list(batch.columns[:-2]), y_pred="_response", hyperparameters={"verbose": -1}, **settings
        )
    value = estimator.fit(reference).estimate(batch.drop(columns="_y")).to_df()[metric, "value"].iloc[0]
    return {"value": float(value), "seconds": time.process_time() - start}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    json.dump({case.name: estimate(case) for case in Path(sys.argv[1]).iterdir()}, sys.stdout)
