"""DiCE's counterfactuals for the rows that counterfactuals.py has written, by one of its methods.

    python benchmarks/dice_rows.py FOLDER METHOD COUNT LIMIT

It runs in DiCE's own environment, and leaves METHOD.parquet and METHOD.json in the folder. A row that takes over LIMIT
seconds of CPU time is given up, and its time is not counted.
"""

import json
import pickle
import random
import signal
import sys
import time
import warnings
from pathlib import Path

import dice_ml
import numpy as np
import pandas as pd
from raiutils.exceptions import UserConfigValidationException


def give_up(*_):
    raise TimeoutError


def main(folder, method, count, limit):
    train, rows = (pd.read_parquet(folder / f"{name}.parquet") for name in ("train", "rows"))
    train, rows = (
        table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), object)) for table in (train, rows)
    )
    data = dice_ml.Data(dataframe=train, continuous_features=list(rows.select_dtypes("number")), outcome_name="income")
    model = dice_ml.Model(model=pickle.loads((folder / "model.pickle").read_bytes()), backend="sklearn")
    dice, found = dice_ml.Dice(data, model, method=method), []
    spent = {"cpu": 0.0, "wall": 0.0, "given_up": 0}
    signal.signal(signal.SIGPROF, give_up)
    random.seed(0)
    np.random.seed(0)  # noqa: NPY002  (DiCE draws from the global generator)
    for position in range(len(rows)):
        cpu, wall = time.process_time(), time.perf_counter()
        signal.setitimer(signal.ITIMER_PROF, limit)
        try:
            answer = dice.generate_counterfactuals(rows.iloc[[position]], total_CFs=count, desired_class="opposite")
            example = answer.cf_examples_list[0]
            table = example.final_cfs_df if example.final_cfs_df_sparse is None else example.final_cfs_df_sparse
            found.append(table[rows.columns].astype(rows.dtypes).set_axis([position] * len(table)))
        except UserConfigValidationException as error:  # how DiCE says that it found none
            print(f"Row {position}: {error}")
        except TimeoutError:
            spent["given_up"] += 1
            continue
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
        spent["cpu"] += time.process_time() - cpu
        spent["wall"] += time.perf_counter() - wall
    pd.concat(found).to_parquet(folder / f"{method}.parquet")
    (folder / f"{method}.json").write_text(json.dumps(spent))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]), float(sys.argv[4]))
