"""The data sets of the audit study, and what is done to them between two versions."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

Random = np.random.Generator
BOOSTERS = ("lightgbm", "xgboost", "catboost")


def public(name: str) -> pd.DataFrame:
    return pd.read_csv(Path(os.environ["WHYBOX_TEST_DATA"]) / name, na_values=["?", "NA"], keep_default_na=False)


def generated(task: str, seed: int) -> pd.DataFrame:
    """Twelve features: a correlated trio, curved and stepped effects, an interaction, equally common levels, noise."""
    random, rows = np.random.default_rng(seed), 60_000
    z = random.normal(size=(rows, 9))
    z[:, 1:3] = 0.9 * z[:, :1] + 0.44 * z[:, 1:3]
    region, plan = random.integers(6, size=rows), random.choice(3, size=rows, p=[0.6, 0.3, 0.1])
    member = random.integers(2, size=rows)
    parts = np.column_stack(
        [
            z[:, 0] + 0.4 * z[:, 1],
            np.sin(1.5 * z[:, 3]),
            1.2 * (z[:, 4] > 0.5),
            0.6 * z[:, 5] * (1 + member),
            0.5 * z[:, 6],
            np.linspace(-1, 1, 6)[region],
            np.array([0, 0.8, -0.8])[plan],
            member - 0.5,
        ]
    )
    table = pd.DataFrame(np.round(50 + 10 * z, 2), columns=[f"x{n}" for n in range(9)])
    table["x6"] = np.round(np.exp(z[:, 6]), 3)
    table["region"], table["plan"] = np.array(list("ABCDEF"))[region], np.array(["basic", "plus", "pro"])[plan]
    table["member"] = np.array(["no", "yes"])[member]
    strengths = random.uniform(0.6, 1.2, (8, 3))
    if task == "regression":
        return table.assign(y=parts @ strengths[:, 0] + random.normal(size=rows))
    if task == "binary":
        return table.assign(y=np.where(parts @ strengths[:, 0] + random.logistic(size=rows) > 1, "yes", "no"))
    scores = parts @ (strengths * random.permuted(np.tile([-1, 0, 1], (8, 1)), axis=1))
    return table.assign(y=np.array(["a", "b", "c"])[(scores + random.gumbel(size=(rows, 3))).argmax(axis=1)])


@dataclass(frozen=True)
class Source:
    read: Callable[[], pd.DataFrame]
    target: str
    task: str
    tuning: bool  # whether the limits were set on it
    champions: tuple[tuple[int, str], ...]  # rows, held-out ones included, and model


def _champions(large: int, other: str) -> tuple[tuple[int, str], ...]:
    return (5000, "lightgbm"), (large, "xgboost"), (5000, other), (1500, "lightgbm")


def _houses() -> pd.DataFrame:
    return public("house_prices_train.csv").drop(columns="Id")


_adult, _diamonds = partial(public, "adult.csv.gz"), partial(public, "diamonds.csv.gz")
SOURCES = {
    "adult": Source(_adult, "income", "binary", True, (*_champions(13000, "linear"), (5000, "random_forest"))),
    "generated regression": Source(
        partial(generated, "regression", 1), "y", "regression", True, _champions(10000, "catboost")
    ),
    "generated multiclass": Source(
        partial(generated, "multiclass", 2), "y", "multiclass", True, _champions(6000, "linear")
    ),
    "diamonds price": Source(_diamonds, "price", "regression", False, _champions(10000, "random_forest")),
    "diamonds cut": Source(_diamonds, "cut", "multiclass", False, _champions(6000, "linear")),
    "generated binary": Source(partial(generated, "binary", 3), "y", "binary", False, _champions(10000, "catboost")),
    "house prices": Source(
        _houses, "SalePrice", "regression", False, ((700, "lightgbm"), (700, "xgboost"), (700, "linear"))
    ),
}

HARMLESS = ("fresh sample", "grown data", "new seed", "different winner", "mild drift")
COLUMN_FAULTS = (
    "swapped codes",
    "swapped equally common codes",
    "constant fill",
    "shuffled",
    "half shuffled",
    "unit times 12",
    "dropped column",
    "30% new gaps",
)
FAULTS = (*COLUMN_FAULTS, "leaked label", "20% wrong labels")
LEAK = "follow_up"


def suits(fault: str, column: pd.Series) -> bool:
    numeric = pd.api.types.is_numeric_dtype(column)
    if fault.startswith("swapped"):
        return not numeric and _pair(column, equal="equally" in fault) is not None
    return numeric or fault != "unit times 12"


def _pair(column: pd.Series, equal: bool) -> list[str] | None:
    """The two commonest levels, or the two nearest in frequency (within a fifth) of those with 5% of the rows."""
    shares = column.value_counts(normalize=True)
    if not equal:
        return list(shares.index[:2]) if len(shares) > 1 else None
    shares = shares[shares >= 0.05]
    steps = shares.to_numpy()[1:] / shares.to_numpy()[:-1]
    return list(shares.index[steps.argmax() :][:2]) if len(steps) and steps.max() >= 0.8 else None


def damage(table: pd.DataFrame, fault: str, name: str, source: Source, random: Random) -> pd.DataFrame:
    """The table with the fault in the column `name`, which faults of the label ignore."""
    y, draw = table[source.target], random.random(len(table))
    if fault in ("leaked label", "20% wrong labels"):
        wrong = random.permutation(y.to_numpy())
        if source.task != "regression":
            codes, classes = pd.factorize(y)
            wrong = classes.to_numpy()[(codes + random.integers(1, len(classes), len(y))) % len(classes)]
        if fault == "20% wrong labels":
            return table.assign(**{source.target: y.mask(draw < 0.2, wrong)})
        # An imperfect copy, since validation would stop a perfect one before any audit.
        noisy = (
            y + random.normal(0, 0.3 * y.std(), len(y)) if source.task == "regression" else y.mask(draw < 0.1, wrong)
        )
        return table.assign(**{LEAK: noisy})
    column = table[name]
    if fault == "dropped column":
        return table.drop(columns=name)
    if fault.startswith("swapped"):
        pair = _pair(column, equal="equally" in fault)
        assert pair is not None
        column = column.replace(dict(zip(pair, pair[::-1], strict=True)))
    elif fault == "constant fill":
        column = column.mode()[0]
    elif fault == "unit times 12":
        column = column * 12
    elif fault == "30% new gaps":
        column = column.mask(draw < 0.3)
    else:
        moved = np.flatnonzero(draw < (0.5 if fault == "half shuffled" else 1))
        column = column.copy()
        column.iloc[moved] = column.iloc[random.permutation(moved)].to_numpy()
    return table.assign(**{name: column})


def drifted(pool: pd.DataFrame, rows: int, name: str, random: Random) -> pd.DataFrame:
    """Real rows, drawn so that those high in one column are twice as likely as those low in it."""
    odds = 1 + pool[name].rank(pct=True).fillna(0.5)
    return pool.iloc[random.choice(len(pool), rows, replace=False, p=odds / odds.sum())]
