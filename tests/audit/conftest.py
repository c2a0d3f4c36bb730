from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd
import pytest
from tables import ingest

from whybox.audit.judge import Version, judge
from whybox.audit.reference import make_reference
from whybox.audit.settings import AuditSettings
from whybox.core.metrics import DEFAULT_METRIC
from whybox.data.dataset import Dataset
from whybox.data.settings import DataSettings
from whybox.data.splitting import Split, split
from whybox.models.candidates import candidates_from
from whybox.models.fitting import fit_model
from whybox.models.settings import ModelSettings


@dataclass
class Made:
    version: Version
    data: Dataset
    split: Split


class Bench:
    """Makes loan tables, trains versions on them, and judges one against another."""

    def table(self, seed, rows=3000):
        random = np.random.default_rng(seed)
        income, debt, noise = random.normal(size=(3, rows))
        age = 0.6 * income + 0.8 * random.normal(size=rows)
        owner, area = random.integers(2, size=rows), random.integers(3, size=rows)
        risk = 1.5 * debt - 1.2 * income - 0.7 * age + 1.5 * (owner - 0.5) + 0.5 * (area - 1)
        return pd.DataFrame(
            {
                "income": 50 + 10 * income,
                "debt": 20 + 5 * debt,
                "age": 40 + 8 * age,
                "noise": noise,
                "home": np.array(["own", "rent"])[owner],
                "area": np.array(["north", "south", "west"])[area],
                "default": np.where(risk + random.logistic(size=rows) > 0, "yes", "no"),
            }
        )

    def train(self, table, family="linear", refit=False, clusters=(), elsewhere=False, params=None, **options):
        settings = DataSettings(**{"target": "default", **options})
        data = ingest(settings, table=table)
        sides, task = split(data, settings), data.schema.task
        candidate = candidates_from([ModelSettings(name=family, params=params or {})], task, 0)[-1]
        model = fit_model(candidate, sides.train)
        reference = make_reference(
            model,
            None if elsewhere else candidate,
            data,
            sides,
            background=sides.train.X.iloc[:50],
            clusters=clusters,
            metric=DEFAULT_METRIC[task],
            seed=0,
            refit=refit,
        )
        return Made(Version(family, model, reference), data, sides)

    def audit(self, champion, new, **policy):
        return judge(
            getattr(champion, "version", champion),
            new.version,
            data=new.data,
            held_out=new.split.held_out,
            train=new.split.train,
            policy=AuditSettings(**policy),
            today=date(2030, 6, 1),
        )

    def compare(self, champion, new, data):
        options = {"train": None, "policy": AuditSettings(), "today": date(2030, 6, 1)}
        return judge(champion.version, new.version, data=data, held_out=data, **options)

    def errors(self, audit):
        return [(finding.code, *finding.features) for finding in audit.findings if finding.severity == "error"]

    def found(self, audit):
        """The failures, and what follows from them."""
        return [(check.code, *check.features) for check in audit.checks if check.status == "failed" or check.cause]

    def check(self, audit, code):
        return next(check for check in audit.checks if check.code == code)


@pytest.fixture(scope="session")
def bench():
    return Bench()


@pytest.fixture(scope="session")
def champion(bench):
    return bench.train(bench.table(0), refit=True)


@pytest.fixture(scope="session")
def fresh(bench):
    return bench.train(bench.table(1), refit=True)


@pytest.fixture(scope="session")
def swapped(bench):
    return bench.train(bench.table(1).replace({"home": {"own": "rent", "rent": "own"}}))


ROWS = 500  # in a month


@pytest.fixture(scope="session")
def months(bench):
    """Sixteen months from January 2020. Incomes creep up, and each March brings the deeply indebted."""
    table = bench.table(0, 16 * ROWS)
    month = table.index // ROWS
    indebted = bench.table(1, 16 * ROWS).nlargest(2 * ROWS, "debt").sample(frac=1, random_state=0)
    table[month % 12 == 2] = indebted.set_axis(table.index[month % 12 == 2])
    first = np.datetime64("2020-01") + month.to_numpy().astype("timedelta64[M]")
    days = np.random.default_rng(1).integers(28, size=len(table)).astype("timedelta64[D]")
    table["day"] = first.astype("datetime64[D]") + days
    table["income"] += 0.2 * month
    return lambda first, last: table[(month >= first) & (month <= last)].copy()


@pytest.fixture(scope="session")
def january(bench, months):
    return bench.train(months(0, 12), refit=True)
