"""The monitor on real tables that grow over time: its alarms, and how near its estimates come to the real scores.

    WHYBOX_TEST_DATA=FOLDER python benchmarks/monitor_histories.py [--folder OTHER] [--nannyml PYTHON]

The versions are those of audit_histories.py, and each is shown the next period as a CSV file. NannyML 0.13 needs an
environment of its own, with statsmodels, pyarrow and `pandas<3`; --nannyml names that environment's Python.
"""

import argparse
import json
import logging
import os
import pickle
import subprocess
import zlib
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from audit_histories import Lineage, Trial
from audit_tables import rate, table
from history_periods import periods_of
from threadpoolctl import threadpool_limits

from whybox.audit.backtest import IMPORTANT_SHARE
from whybox.audit.faults import faults_in
from whybox.audit.forward import forward_score
from whybox.audit.judge import Version
from whybox.audit.settings import AuditSettings
from whybox.core.metrics import METRICS
from whybox.data.streaming import stream_rows
from whybox.explain.adapter import ModelAdapter
from whybox.monitor.sample import Sample, sample_of
from whybox.monitor.soundness import soundness
from whybox.monitor.watch import watch
from whybox.pipeline.state import RunState
from whybox.trees import threads

POLICY, TODAY = AuditSettings(), date(2027, 1, 1)
SMALL_BATCH = 100


def version_of(state: RunState) -> Version:
    metric = METRICS[state.reference.metric]
    ageing = forward_score(state.model, state.choice.winner, state.dataset, state.split, metric).ageing
    return Version("champion", state.model, replace(state.reference, ageing=ageing))


def next_periods(lineage: Lineage) -> Iterator[tuple[int, Version, pd.DataFrame]]:
    rows = pd.read_csv(lineage.folder / lineage.file)
    periods, window, champion = periods_of(rows, lineage.about), lineage.about["window"], None
    for now in range(window - 1, periods.max()):
        kept = (periods <= now) & (lineage.growing | (periods > now - window))
        champion = version_of(lineage.retrain(rows[kept], champion))
        if not (lineage.growing and now == window - 1):  # the same as the first rolling one
            yield now + 1, champion, rows[periods == now + 1]


def cached(lineage: Lineage, folder: Path | None) -> list[tuple[int, Version, pd.DataFrame]]:
    file = folder and folder / f"{lineage.file}-{lineage.growing}.pickle"
    if file and file.exists():
        return pickle.loads(file.read_bytes())
    found = list(next_periods(lineage))
    if file:
        file.write_bytes(pickle.dumps(found))
    return found


def read(rows: pd.DataFrame, version: Version) -> Sample:
    with TemporaryDirectory() as folder:
        rows.to_csv(path := f"{folder}/batch.csv", index=False)
        return sample_of(stream_rows(path, version.reference.schema, to_judge=True))


def taken(sample: Sample, rows: np.ndarray) -> Sample:
    times = None if sample.times is None else sample.times[rows]
    return replace(sample, X=sample.X.iloc[rows].reset_index(drop=True), y=sample.y[rows], times=times, rows=len(rows))


def alarm(version: Version, sample: Sample) -> Trial:
    unlabelled = replace(sample, y=np.full(len(sample.X), np.nan))
    errors = [
        one for one in soundness(version.reference, unlabelled, POLICY, TODAY).findings if one.severity == "error"
    ]
    return {"blamed": errors[0].features[0], "message": errors[0].message} if errors else {"blamed": None}


def alarms(version: Version, sample: Sample, random: np.random.Generator) -> Iterator[Trial]:
    """The rows as they are and, if they pass, with each fault once, in a random important column."""
    yield {"fault": "honest"} | (honest := alarm(version, sample))
    schema, shares = version.reference.schema, version.reference.shares
    columns = [name for name in shares if shares[name] >= IMPORTANT_SHARE and name not in schema.time.names]
    faults = [one for one in faults_in(sample.X.assign(y=sample.y), "y", columns, random) if one.column in columns]
    for one in {faults[at].fault: faults[at] for at in random.permutation(len(faults))}.values():
        if honest["blamed"] is None and len(one.table) >= 30:
            damaged = replace(taken(sample, one.table.index.to_numpy()), X=one.table[sample.X.columns])
            yield {"fault": one.fault, "column": one.column} | alarm(version, damaged)


def estimates(version: Version, sample: Sample, shared: Path) -> Trial:
    """Also writes what NannyML is given: the same labelled rows, and the same batch."""
    watched, reference = watch(version, sample, [], POLICY, TODAY), version.reference
    if watched.estimated is None or watched.real is None:
        return {}
    adapter = ModelAdapter.of(version.model, rows=sample.X)
    shared.mkdir()
    for name, X, y in (("reference", reference.rows.X, reference.rows.y), ("batch", sample.X, np.nan)):
        X.assign(_y=y, _response=adapter.response(X)[:, -1]).to_parquet(shared / f"{name}.parquet")
    (shared / "metric").write_text(reference.metric)
    scores = {"real": watched.real.value, "whybox": watched.estimated.value, "held_out": reference.score}
    covered = watched.estimated.low <= watched.real.value <= watched.estimated.high
    return scores | {"fault": "estimate", "case": shared.name, "metric": reference.metric, "covered": covered}


def study(shared: Path, cache: Path | None, lineage: Lineage) -> list[Trial]:
    logging.getLogger("whybox").setLevel(logging.ERROR)
    threads.set_count(1)
    trials = []
    with threadpool_limits(1):
        for now, version, rows in cached(lineage, cache):
            case = f"{lineage.file} {lineage.growing} {now}"
            about, random = {"data": lineage.file.split(".")[0]}, np.random.default_rng(zlib.crc32(case.encode()))
            sample = read(rows, version)
            batches = {"a period": sample, "100 rows of it": taken(sample, np.arange(min(SMALL_BATCH, len(sample.X))))}
            if version.reference.history.days:
                batches["a day of it"] = taken(sample, np.flatnonzero(sample.times // 1 == sample.times[0] // 1))
            for size, batch in batches.items():
                if len(batch.X) >= 30:
                    trials += [about | {"size": size} | one for one in alarms(version, batch, random)]
            if found := estimates(version, sample, shared / case):
                trials.append(about | found)
    return trials


def print_alarms(trials: pd.DataFrame) -> None:
    trials = trials.assign(failed=trials["blamed"].notna(), named=trials["blamed"] == trials["column"])
    header = ["Honest batches that fail", "Faults that fail", "Column named first"]

    def figures(part: pd.DataFrame) -> list[str]:
        honest, broken = part[part["fault"] == "honest"], part[part["fault"] != "honest"]
        return [rate(honest["failed"]), rate(broken["failed"]), rate(broken["named"])]

    periods = trials[trials["size"] == "a period"]
    for key, rows in (("size", trials), ("data", periods), ("fault", periods)):
        table(f"By {key}", [key, *header], ([name, *figures(part)] for name, part in rows.groupby(key, sort=False)))
    print("\n### Honest batches that fail\n")
    for row in trials[trials["failed"] & (trials["fault"] == "honest")].itertuples():
        print(f"- {row.data}, {row.size}: {row.message}")


def print_estimates(trials: pd.DataFrame) -> None:
    """An error is relative to the real score's distance from a perfect one, so that tables can be averaged."""
    distance = trials["real"].where(trials["metric"] != "roc_auc", 1 - trials["real"])
    methods = [name for name in ("whybox", "nannyml", "held_out") if name in trials]
    errors = trials[methods].sub(trials["real"], axis=0).abs().div(distance, axis=0)
    groups = [*trials.groupby("data", sort=False), ("**All**", trials)]
    table(
        "Mean relative error of the estimate",
        ["Table", *methods, "Interval covers the real score"],
        ([name, *errors.loc[part.index].mean().map("{:.1%}".format), rate(part["covered"])] for name, part in groups),
    )


def nannyml_estimates(python: Path, shared: Path) -> dict[str, dict[str, float]]:
    command = [python, Path(__file__).with_name("nannyml_batches.py"), shared]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--folder", type=Path, help="default: histories/ in WHYBOX_TEST_DATA")
    parser.add_argument("--nannyml", type=Path)
    parser.add_argument("--cache", type=Path, help="a folder in which the versions are kept for the next time")
    parser.add_argument("--jobs", type=int, default=2)
    given = parser.parse_args()
    folder = given.folder or Path(os.environ["WHYBOX_TEST_DATA"], "histories")
    files = json.loads((folder / "histories.json").read_text())["files"]
    lineages = [Lineage(folder, *one, growing) for one in files.items() for growing in (True, False)]
    with TemporaryDirectory() as shared, ProcessPoolExecutor(given.jobs) as pool:
        trials = pd.DataFrame(
            [one for found in pool.map(partial(study, Path(shared), given.cache), lineages) for one in found]
        )
        print_alarms(trials[trials["fault"] != "estimate"])
        scores = trials[trials["fault"] == "estimate"].astype({"covered": bool})
        if given.nannyml:
            theirs = nannyml_estimates(given.nannyml, Path(shared))
            scores["nannyml"] = [theirs[case]["value"] for case in scores["case"]]
    print_estimates(scores)


if __name__ == "__main__":
    main()
