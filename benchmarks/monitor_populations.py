"""The monitor where only the population changes, and on a million rows.

    WHYBOX_TEST_DATA=FOLDER python benchmarks/monitor_populations.py coverage|speed [--nannyml PYTHON]

For the coverage, a version is made from a random part of a table. Each batch is drawn from the rest with chances that
depend on one of its important features alone, so the target follows from the features as it did.
"""

import argparse
import logging
import os
import pickle
import re
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from audit_histories import trained
from audit_tables import table
from common import seconds
from monitor_histories import POLICY, TODAY, estimates, nannyml_estimates, print_estimates, read, taken
from threadpoolctl import threadpool_limits

from whybox.audit.judge import Version
from whybox.config import Config
from whybox.data.streaming import stream_rows
from whybox.monitor.sample import sample_of
from whybox.monitor.watch import watch
from whybox.trees import threads

TARGETS = {
    "adult": "income",
    "diamonds": "price",
    "histories/flights": "late",
    "histories/hotel_rates": "avg_price_per_room",
    "histories/panel": "ln_wage",
    "histories/storms": "wind",
}
# Each stays on one side, as in whybox's own split. Rows of a storm that the model knows would be far easier.
GROUPS = {"histories/panel": "idcode", "histories/storms": "name"}
VERSIONS, BATCHES, BATCH_ROWS = 4, 6, 1000
TURNS = 3


def version_and_rest(name: str, seed: int) -> tuple[Version, pd.DataFrame]:
    rows = pd.read_csv(Path(os.environ["WHYBOX_TEST_DATA"], f"{name}.csv.gz")).sample(frac=1, random_state=seed)
    units = pd.factorize(rows[GROUPS[name]])[0] if name in GROUPS else np.arange(len(rows))
    config = Config(data=rows[units % 2 == 0], target=TARGETS[name], models=[{"name": "lightgbm"}], time="none")
    state = trained(config, None)
    return Version("champion", state.model, state.reference), rows[units % 2 == 1]


def coverage(shared: Path, nannyml: Path | None) -> None:
    trials, random = [], np.random.default_rng(0)
    for name in TARGETS:
        for seed in range(VERSIONS):
            version, rest = version_and_rest(name, seed)
            sample, shares = read(rest, version), pd.Series(version.reference.shares)
            for batch in range(BATCHES):
                values = sample.X[random.choice(shares.nlargest(5).index)]
                ranks = (values.cat.codes if values.dtype == "category" else values).rank(pct=True).fillna(0.5)
                chances = np.exp(random.choice([-4, -2, 2, 4]) * ranks.to_numpy())
                rows = random.choice(len(ranks), BATCH_ROWS, replace=False, p=chances / chances.sum())
                case = shared / f"{Path(name).name} {seed} {batch}"
                trials.append({"data": Path(name).name} | estimates(version, taken(sample, rows), case))
    scores = pd.DataFrame(trials)
    if nannyml:
        scores["nannyml"] = scores["case"].map(nannyml_estimates(nannyml, shared)).str["value"]
    print_estimates(scores)


def monitored(version_file: Path, rows: Path) -> tuple[list[float], float]:
    """CPU seconds from the file to all three answers, for each turn; and the process's peak memory in MB."""
    version = pickle.loads(version_file.read_bytes())

    def work() -> None:
        watch(version, sample_of(stream_rows(rows, version.reference.schema, to_judge=True)), [], POLICY, TODAY)

    threads.set_count(1)
    with threadpool_limits(1):
        times = [seconds(work, cpu=True, repeats=1) for _ in range(TURNS)]
    # Unlike `ru_maxrss`, this does not count the process that started this one.
    return times, int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def speed(shared: Path, nannyml: Path) -> None:
    lines = []
    for name in ("adult", "diamonds"):
        version, rest = version_and_rest(name, 0)
        case, million = shared / name / "case", rest.drop(columns=TARGETS[name]).sample(10**6, replace=True)
        case.parent.mkdir()
        estimates(version, read(rest, version), case)
        million.to_parquet(rows := shared / "rows.parquet", index=False, row_group_size=100_000)
        (stored := shared / "version").write_bytes(pickle.dumps(version))
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            ours, memory = pool.submit(monitored, stored, rows).result()
        X = pd.concat(block.X for block in stream_rows(rows, version.reference.schema))
        predict = getattr(version.model, "predict_proba" if version.reference.schema.classes else "predict")
        predicting = seconds(partial(predict, X), cpu=True, repeats=TURNS, enough=60)
        X.assign(_y=np.nan, _response=predict(X).reshape(len(X), -1)[:, -1]).to_parquet(case / "batch.parquet")
        for turn in range(1, TURNS):
            (case.parent / str(turn)).symlink_to(case)
        theirs = min(one["seconds"] for one in nannyml_estimates(nannyml, case.parent).values())
        figures = [f"{one:.1f} s" for one in (ours[0], min(ours), predicting, theirs)]
        lines.append([name, *figures, f"{(predicting + theirs) / min(ours):.1f}x", f"{memory:.0f} MB"])
    header = ["Table", "whybox, first call", "whybox", "Predicting", "NannyML", "Ratio", "whybox's peak memory"]
    table(f"A million rows, best of {TURNS}", header, lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("study", choices=["coverage", "speed"])
    parser.add_argument("--nannyml", type=Path, help="needed for the speed")
    given = parser.parse_args()
    logging.getLogger("whybox").setLevel(logging.ERROR)
    threads.set_count(1)
    with TemporaryDirectory() as folder, threadpool_limits(1):
        {"coverage": coverage, "speed": speed}[given.study](Path(folder), given.nannyml)
