"""The audit on real tables that grow over time: how many honest retrains fail, and how many faults it catches.

    WHYBOX_TEST_DATA=FOLDER python benchmarks/audit_histories.py [--folder OTHER] [--jobs 2]

The folder holds the tables and a histories.json that gives each one's target, time column, period and window. The
audit is told the target alone, and the time only where it infers none. Every period is retrained on, with a rolling
window and with a growing one, and each version is the next one's champion. Faults hit the newest period only.
"""

import argparse
import json
import logging
import os
import pickle
import zlib
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from audit_tables import rate, table
from history_periods import periods_of
from threadpoolctl import threadpool_limits

from whybox.audit.backtest import IMPORTANT_SHARE, causes_in, with_faults
from whybox.audit.judge import Version
from whybox.audit.timed_rows import timed_rows
from whybox.config import Config
from whybox.data.ingest import ingest
from whybox.models.candidates import candidates_from
from whybox.models.fitting import fit_model
from whybox.models.leaderboard import Choice
from whybox.pipeline import explaining, judging, preparing
from whybox.pipeline.state import RunState
from whybox.trees import threads

Trial = dict[str, Any]


def trained(config: Config, champion: Version | None, *, refit: bool = True) -> RunState:
    data = ingest(config, champion=champion.reference.schema if champion else None)
    state = preparing.split(RunState.of(config, data))
    candidate = candidates_from(config.models, data.schema.task, 0)[-1]
    state = replace(state, model=fit_model(candidate, state.split.train), choice=Choice(None, 0, candidate, []))
    return explaining.with_reference(state, refit=refit)


@dataclass(frozen=True)
class Lineage:
    folder: Path
    file: str
    about: dict[str, Any]
    growing: bool
    faulty_every: int = 3  # faults go into every so many of the retrains that pass

    def retrain(self, rows: pd.DataFrame, champion: Version | None, honest: RunState | None = None) -> RunState:
        """As `whybox audit --models lightgbm` does, less the cross-validation and the report.

        Where time is a date, it runs a week after the last row; with a fault, on the day of the `honest` retrain.
        """
        config = Config(data=rows, target=self.about["target"], models=[{"name": "lightgbm"}])
        state = trained(config, champion, refit=honest is None)
        if state.dataset.schema.time is None:
            print(f"No time is inferred in {self.file}, so it is named.", flush=True)
            state = trained(config.model_copy(update={"time": self.about["time"]}), champion, refit=honest is None)
        reference = state.reference
        if honest:
            reference = replace(reference, made_on=honest.reference.made_on)
        elif reference.schema.time.is_date:
            reference = replace(reference, made_on=date(1970, 1, 8) + timedelta(reference.history.end))
        return judging.judge(replace(state, reference=reference), champion)

    def trials(self) -> Iterator[Trial]:
        rows = pd.read_csv(self.folder / self.file)
        periods, window, champion = periods_of(rows, self.about), self.about["window"], None
        for now in range(window - 1, periods.max() + 1):
            kept = (periods <= now) & (self.growing | (periods > now - window))
            state = self.retrain(rows[kept], champion)
            about = {"data": self.file.split(".")[0], "growing": self.growing, "period": now}
            about["share"] = (periods == now).sum() / kept.sum()
            # The first growing retrain has the same champion as the first rolling one.
            if champion and not (self.growing and now == window):
                yield about | _verdict(state, "honest", None)
                if state.record.verdict == "pass" and now % self.faulty_every == self.growing % self.faulty_every:
                    yield from (about | one for one in self.faults(rows[kept], periods[kept] == now, state, champion))
            champion = Version("champion", state.model, state.reference)

    def faults(self, rows: pd.DataFrame, is_new: np.ndarray, honest: RunState, champion: Version) -> Iterator[Trial]:
        """Each fault once, in a random important column."""
        random = np.random.default_rng(zlib.crc32(f"{self.file} {len(rows)}".encode()))
        reference, policy = champion.reference, honest.config.audit
        schema, past, shares = reference.schema, reference.history, reference.shares
        everything = timed_rows(honest.dataset, schema)
        later = everything.between(past.calendar, past.end)
        faults = list(with_faults(later, schema, shares, random))
        for fault, column, damaged in {faults[at][0]: faults[at] for at in random.permutation(len(faults))}.values():
            first = causes_in(past, damaged, schema, shares, policy)[0]
            if first.status == "failed":  # the whole audit would fail on the same check
                yield {"fault": fault, "column": column, "first": first.code, "blamed": [*first.features, None][0]}
            else:
                whole = pd.concat([everything.between(past.calendar, -np.inf, past.end).table, damaged.table])
                lacking = [name for name in rows if name not in whole and rows[name].nunique() == 1]
                whole = whole.assign(**{name: rows[name].iloc[0] for name in lacking})
                yield _verdict(self.retrain(whole, champion, honest), fault, column)
        important = [name for name in shares if shares[name] >= IMPORTANT_SHARE and name not in schema.time.names]
        for fault, column, broken in self.table_faults(rows, is_new, str(random.choice(important)), schema, random):
            yield _verdict(self.retrain(broken, champion, honest), fault, column)

    def table_faults(self, rows, is_new, column, schema, random):
        """Those that only a whole audit can judge."""
        y, time = rows[schema.target], schema.time.names[0]
        yield "stale extract", time, rows[~is_new]
        yield "truncated extract", None, rows.sort_values(list(schema.time.names))[: -int(0.6 * is_new.sum())]
        yield "column dropped", column, rows.drop(columns=column)
        shuffled = rows[column].where(is_new, random.permutation(rows[column].to_numpy()))
        yield "past rewritten", column, rows.assign(**{column: shuffled})
        copy = (
            y.mask(random.random(len(y)) < 0.1, 1 - y)
            if schema.classes
            else y + random.normal(0, 0.3 * y[is_new].std(), len(y))
        )
        yield "label leaked", "follow_up", rows.assign(follow_up=copy.where(is_new))
        if schema.columns[time].kind == "datetime":
            days = pd.to_datetime(rows[time])
            swapped = days.dt.strftime("%Y-%d-%m").where(is_new & (days.dt.day <= 12), rows[time])
            yield "day and month swapped", time, rows.assign(**{time: swapped})


def _verdict(state: RunState, fault: str, column: str | None) -> Trial:
    errors = [found for found in state.record["audit"].findings if found.severity == "error"]
    first = errors[0] if errors else None
    blamed = [*first.features, None][0] if first else None
    if first and first.code == "stale_extract" and column in (None, *first.features):  # it names the time's columns
        blamed = column
    return {"fault": fault, "column": column, "first": first and first.code, "blamed": blamed, "errors": errors}


def study(lineage: Lineage) -> list[Trial]:
    logging.getLogger("whybox").setLevel(logging.ERROR)
    threads.set_count(1)
    with threadpool_limits(1):
        return list(lineage.trials())


def print_tables(trials: pd.DataFrame) -> None:
    trials = trials.assign(failed=trials["first"].notna())
    trials["named"] = trials["failed"] & (trials["blamed"].fillna("") == trials["column"].fillna(""))
    honest, broken = trials[trials["fault"] == "honest"], trials[trials["fault"] != "honest"]

    def figures(part: pd.DataFrame) -> list[str]:
        return [rate(part["failed"]), rate(part["named"])]

    header = ["Faults that fail", "Cause named first"]
    by_data = [
        [name, rate(honest["failed"][honest["data"] == name]), *figures(broken[broken["data"] == name])]
        for name in honest["data"].unique()
    ]
    by_data.append(["**All**", rate(honest["failed"], interval=True), *figures(broken)])
    table("By table", ["Table", "Honest retrains that fail", *header], by_data)
    table("By fault", ["Fault", *header], ([name, *figures(part)] for name, part in broken.groupby("fault")))
    shares = pd.cut(broken["share"], [0, 0.05, 0.1, 0.2, 1], labels=["under 5%", "5% to 10%", "10% to 20%", "over 20%"])
    table(
        "By the new period's share of the table",
        ["Share", *header],
        ([name, *figures(part)] for name, part in broken.groupby(shares, observed=True)),
    )
    print("\n### Honest retrains that fail\n")
    for row in honest[honest["failed"]].itertuples():
        print(f"- {row.data}, {'growing' if row.growing else 'rolling'}, {row.period}: {row.errors[0].message}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--folder", type=Path, help="default: histories/ in WHYBOX_TEST_DATA")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--faulty-every", type=int, default=3, help="put faults into every so many retrains")
    parser.add_argument("--save", type=Path, help="a file for every single trial, as a pickle")
    given = parser.parse_args()
    folder = given.folder or Path(os.environ["WHYBOX_TEST_DATA"], "histories")
    files = json.loads((folder / "histories.json").read_text())["files"]
    lineages = [
        Lineage(folder, *one, growing, given.faulty_every) for one in files.items() for growing in (True, False)
    ]
    with ProcessPoolExecutor(given.jobs) as pool:
        trials = pd.DataFrame([trial for trials in pool.map(study, lineages) for trial in trials])
    if given.save:
        given.save.write_bytes(pickle.dumps(trials))
    print_tables(trials)


if __name__ == "__main__":
    main()
