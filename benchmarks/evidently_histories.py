"""Evidently's default drift tests on the honest retrains of audit_histories.py.

    python benchmarks/evidently_histories.py FOLDER

Each new period is held against the champion's table, without the time column. It needs `evidently` 0.7 with
`pandas<3`, so give it an environment of its own.
"""

import json
import os
import sys
from pathlib import Path

import pandas as pd
from history_periods import periods_of

os.environ["DO_NOT_TRACK"] = "1"


def drifted_share(new, old):
    from evidently import Report
    from evidently.metrics import DriftedColumnsCount

    filled = [name for name in new if new[name].notna().any() and old[name].notna().any()]  # it refuses an empty one
    return Report([DriftedColumnsCount()]).run(new[filled], old[filled]).dict()["metrics"][0]["value"]["share"]


def shares(folder):
    for file, about in json.loads((folder / "histories.json").read_text())["files"].items():
        rows, window = pd.read_csv(folder / file), about["window"]
        periods, rows = periods_of(rows, about), rows.drop(columns=about["time"])
        for now in range(window, periods.max() + 1):
            for first in {0, now - window}:
                yield drifted_share(rows[periods == now], rows[(periods >= first) & (periods < now)])


if __name__ == "__main__":
    found = pd.Series(shares(Path(sys.argv[1])))
    print(f"Of {len(found)} honest retrains, a column drifts in {sum(found > 0)}, and half do in {sum(found >= 0.5)}.")
