"""How often the audit stops a harmless retrain, and how often a broken one.

    WHYBOX_TEST_DATA=FOLDER python benchmarks/audit_study.py [--jobs 2] [--only NAME] [--quick]

Fitted versions and verdicts are kept in --cache, so that a stopped study resumes. Verdicts are kept by a hash of the
audit's code: after a change to it they are made again, from the same fitted versions. Delete the cache after a change
to the models, the data's handling or what a reference holds.
"""

import argparse
import hashlib
import pickle
import tempfile
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from audit_cases import BOOSTERS, COLUMN_FAULTS, FAULTS, HARMLESS, LEAK, SOURCES, damage, drifted, suits
from audit_tables import print_tables
from threadpoolctl import threadpool_limits

import whybox
from whybox.audit import judge as judging
from whybox.audit.judge import Version, judge
from whybox.audit.reference import make_reference
from whybox.audit.settings import AuditSettings
from whybox.core.metrics import DEFAULT_METRIC
from whybox.data.dataset import Dataset, Schema
from whybox.data.ingest import ingest
from whybox.data.settings import DataSettings, FrameSource
from whybox.data.splitting import Split, split
from whybox.models.candidates import candidates_from
from whybox.models.fitting import fit_model, rounds_of, with_rounds
from whybox.models.settings import ModelSettings

CODE = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(Path(judging.__file__).parent.rglob("*.py"))))
IMPORTANT = 0.03


@dataclass(frozen=True)
class Trained:
    version: Version
    data: Dataset
    split: Split
    importance: pd.Series  # shares of the mean absolute SHAP value


def kept(path: Path, make: Callable[[], Any]) -> Any:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".part").write_bytes(pickle.dumps(make()))
        path.with_suffix(".part").replace(path)
    return pickle.loads(path.read_bytes())


def ndcg(champion: pd.Series, challenger: pd.Series) -> float:
    """The rank rule: the champion's importances, in the challenger's order, against their own order."""
    gains = champion.reindex(challenger.sort_values(ascending=False).index, fill_value=0).to_numpy()
    ideal = np.sort(champion.to_numpy())[::-1]
    return float(
        (gains / np.log2(np.arange(len(gains)) + 2)).sum() / (ideal / np.log2(np.arange(len(ideal)) + 2)).sum()
    )


@dataclass(frozen=True)
class Lineage:
    """One champion, and all the retrains that are judged against it."""

    name: str
    rows: int
    family: str
    cache: Path
    quick: bool
    draw: int

    def random(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng(
            zlib.crc32(f"{self.name} {self.rows} {self.family} {purpose} {self.draw}".encode())
        )

    def path(self, *parts: str) -> Path:
        return self.cache.joinpath(str(self.draw), f"{self.name} {self.rows} {self.family}", *parts)

    @cached_property
    def pool(self) -> pd.DataFrame:
        """The champion's rows come first."""
        return SOURCES[self.name].read().sample(frac=1, random_state=self.random("pool"), ignore_index=True)

    @cached_property
    def settings(self) -> DataSettings:
        return DataSettings(target=SOURCES[self.name].target, task=SOURCES[self.name].task)

    def train(self, table: pd.DataFrame, family: str, seed: int, known: Schema | None, champion: bool) -> Trained:
        data = ingest(self.settings.model_copy(update={"data": FrameSource(table)}), champion=known)
        sides, task = split(data, self.settings), data.schema.task
        candidate = candidates_from([ModelSettings(name=family)], task, seed)[-1]
        model = fit_model(candidate, sides.train)
        if champion and candidate.stops_early(len(sides.train)):  # as a run does with its winner
            candidate = with_rounds(candidate, round(1.1 * rounds_of(candidate, model)))
            model = fit_model(candidate, sides.train)
        background, clusters = sides.train.X.iloc[:100], whybox.correlations(sides.train.X).clusters
        options = {"background": background, "clusters": clusters, "metric": DEFAULT_METRIC[task], "seed": seed}
        reference = make_reference(model, candidate, data, sides, refit=champion, **options)
        values = whybox.Explainer(model, background.iloc[:32]).shap(sides.held_out.X.iloc[:200])
        sizes = pd.Series(values.mean_abs().sum(axis=1), values.feature_names)
        return Trained(
            Version("champion" if champion else "challenger", model, reference), data, sides, sizes / sizes.sum()
        )

    @cached_property
    def champion(self) -> Trained:
        return kept(self.path("champion.pkl"), partial(self.train, self.pool[: self.rows], self.family, 0, None, True))

    @cached_property
    def foreign(self) -> Version:
        """The champion as `whybox explain` would store it, knowing nothing of its training."""
        version = self.champion.version
        given = version.reference

        def make() -> Version:
            options = {"background": given.background, "clusters": given.clusters, "metric": given.metric}
            return replace(
                version,
                reference=make_reference(
                    version.model, None, self.champion.data, self.champion.split, seed=0, **options
                ),
            )

        return kept(self.path("foreign.pkl"), make)

    def retrain(self, case: str, repeat: int) -> tuple[Trained, str | None] | None:
        """The challenger and the column at fault; None if no important column suits the fault."""
        random, old, rest = self.random(f"{case} {repeat}"), self.pool[: self.rows], self.pool[self.rows :]
        table, family, name = rest.sample(self.rows, random_state=random), self.family, None
        important = self.champion.importance.loc[lambda shares: shares >= IMPORTANT].index
        if case == "different winner" or (case in FAULTS and random.random() < 0.25):
            family = str(random.choice([other for other in BOOSTERS if other != family]))
        if case == "grown data":
            table = pd.concat([old, table[: int(self.rows * random.uniform(0.2, 1))]])
        elif case == "new seed":
            table = old
        elif case == "mild drift":
            along = random.choice([name for name in important if pd.api.types.is_numeric_dtype(old[name])])
            table = drifted(rest, min(self.rows, len(rest) * 3 // 4), along, random)
        elif case in FAULTS:
            table = old if random.random() < 0.5 else table  # the same rows exported again, or fresh ones
            name = LEAK if case == "leaked label" else None
            if case in COLUMN_FAULTS:
                if not (suitable := [name for name in important if suits(case, table[name])]):
                    return None
                name = str(random.choice(suitable))
            table = damage(table, case, str(name), SOURCES[self.name], random)
        known = self.champion.data.schema
        return self.train(table, family, int(random.integers(1, 10**6)), known, False), name

    def verdicts(self, case: str, repeat: int) -> list[dict[str, Any]]:
        found = kept(self.path(f"{case} {repeat}.pkl"), partial(self.retrain, case, repeat))
        if found is None:
            return []
        (new, name), old = found, self.champion
        ask = partial(judge, data=new.data, policy=AuditSettings(), today=date.today())
        audits = {"audit": ask(old.version, new.version, held_out=new.split.held_out, train=new.split.train)}
        if self.rows >= 5000 and new.version.reference.candidate.name != self.family:
            audits["compare, across families"] = ask(old.version, new.version, held_out=new.data, train=None)
        elif self.rows >= 5000 and self.family == "lightgbm" and not repeat:
            held_out = new.split.held_out
            audits["compare, trained elsewhere"] = ask(self.foreign, new.version, held_out=held_out, train=None)
        cluster = next((cluster for cluster in old.version.reference.clusters if name in cluster), (name,))
        common = {"data": self.name, "rows": self.rows, "family": self.family, "case": case, "column": name}
        common |= {"cluster": cluster, "ndcg": ndcg(old.importance, new.importance)}
        return [common | {"mode": mode, "checks": audit.checks} for mode, audit in audits.items()]

    def cases(self) -> Iterator[tuple[str, int]]:
        if self.quick:
            yield from (("fresh sample", 0), ("shuffled", 0))
            return
        yield from ((case, repeat) for repeat in range(2) for case in HARMLESS)
        yield from ((case, 0) for case in FAULTS)


def study(lineage: Lineage) -> list[dict[str, Any]]:
    found = []
    with threadpool_limits(1):
        for case, repeat in lineage.cases():
            path = lineage.path(CODE.hexdigest()[:12], f"{case} {repeat}.pkl")
            found += kept(path, partial(lineage.verdicts, case, repeat))
    print(f"<!-- {lineage.name}, {lineage.rows:,} rows, {lineage.family}: done -->", flush=True)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir()) / "whybox-audit-study")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--draw", type=int, default=1, help="another number draws other rows, faults and seeds")
    parser.add_argument("--only", action="append", choices=list(SOURCES), help="a data set; may be repeated")
    parser.add_argument("--quick", action="store_true", help="two retrains on generated data, to see that it runs")
    given = parser.parse_args()
    names = given.only or (["generated regression"] if given.quick else list(SOURCES))
    lineages = [
        Lineage(name, rows, family, given.cache, given.quick, given.draw)
        for name in names
        for rows, family in SOURCES[name].champions[: 1 if given.quick else None]
    ]
    with ProcessPoolExecutor(given.jobs) as pool:
        print_tables(pd.DataFrame([trial for trials in pool.map(study, lineages) for trial in trials]))


if __name__ == "__main__":
    main()
