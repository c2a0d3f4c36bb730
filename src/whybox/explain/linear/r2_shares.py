"""The R² of a least-squares fit, shared out among its features (Grömping 2015)."""

from dataclasses import dataclass
from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
from scipy import linalg

from whybox.core.errors import InputError
from whybox.core.result import TableResult
from whybox.core.rows import Rows
from whybox.core.stored import stored
from whybox.core.weighting import moments, standardised
from whybox.explain.adapter import ModelAdapter
from whybox.explain.linear.coefficients import has_coefficients

MAX_EXACT = 13  # features
MAX_COLUMNS = 1500
WORK = 1e10  # in columns cubed, summed over all factorisations
NUDGE = 1e-11  # on the diagonal, so that exactly dependent columns factorise and add nothing


@stored("r2_shares")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class R2Shares(TableResult):
    """Largest first: feature, lmg, lmg_se (0 where exact), pratt, car, betasq. All but betasq sum to `r2`."""

    r2: float


class TooWide(InputError):
    """Least squares has too many columns for its rows, or for the work allowed."""


def r2_shares(adapter: ModelAdapter, sample: Rows, seed: int) -> R2Shares:
    encoding = adapter.encoding
    if encoding is None or adapter.engine.task != "regression" or not has_coefficients(adapter):
        raise InputError("Shares of R² need a linear regression whose pipeline encodes each column by itself.")
    features, width = adapter.engine.features, len(encoding.owners)
    if width > MAX_COLUMNS:
        raise TooWide(f"Shares of R² allow {MAX_COLUMNS:,} encoded columns, and the model has {width:,}.")
    covariance = moments(
        lambda rows: np.vstack([encoding.encode(sample.X.iloc[rows]).T, sample.y[rows]]), width + 1, sample.shares
    )[1]
    if covariance[-1, -1] <= 0:
        raise InputError("y is constant, so there is no R² to share out.")
    whitened, owners = _whitened(standardised(covariance)[0], encoding.owners, len(features))
    strengths, axes = linalg.eigh(whitened[:-1, :-1])
    strengths, axes = strengths[strengths > 1e-10], axes[:, strengths > 1e-10]
    if len(strengths) >= len(sample) - 1:
        raise TooWide(f"Shares of R² need more rows than the model's {width:,} encoded columns.")
    with_y = whitened[-1, :-1]
    beta, car = axes @ (with_y @ axes / strengths), axes @ (with_y @ axes / np.sqrt(strengths))

    whitened[np.diag_indices(len(whitened))] += NUDGE
    notes = [*sample.notes, "The shares describe an unpenalised fit to these rows, whatever the model's own penalty."]
    exact = len(features) <= MAX_EXACT and 2 ** len(features) * len(owners) ** 3 / 8 <= WORK
    if exact:
        lmg, error = _lmg_exact(whitened, owners, len(features)), np.zeros(len(features))
    else:
        pairs = int(np.clip(WORK / 2 / max(len(owners), 1) ** 3, 8, 500))
        lmg, error = _lmg_sampled(whitened, owners, len(features), pairs, seed)
        notes.append(f"lmg averages {2 * pairs:,} sampled orders; lmg_se is its sampling error.")
    shares = {"pratt": beta * with_y, "car": car**2, "betasq": beta**2}
    table = pd.DataFrame({"feature": features, "lmg": lmg, "lmg_se": error}).assign(
        **{name: np.bincount(owners, values, len(features)) for name, values in shares.items()}
    )
    return R2Shares(
        method="lmg, pratt and car",
        scale="share of R²",
        rows=len(sample),
        seed=None if exact else seed,
        notes=tuple(notes),
        r2=float(beta @ with_y),
        table=table.sort_values("lmg", ascending=False, kind="stable", ignore_index=True),
    )


def _whitened(correlation: np.ndarray, owners: np.ndarray, features: int) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's columns made uncorrelated among themselves, so that no share depends on how it was coded."""
    parts, kept = [], []
    for feature in range(features):
        own = np.flatnonzero(owners == feature)
        strengths, axes = np.linalg.eigh(correlation[np.ix_(own, own)])
        varies = strengths > 1e-9
        parts.append(np.zeros((len(correlation), varies.sum())))
        parts[-1][own] = axes[:, varies] / np.sqrt(strengths[varies])
        kept += [feature] * varies.sum()
    change = np.hstack([*parts, np.eye(len(correlation))[:, -1:]])
    return change.T @ correlation @ change, np.array(kept, dtype=int)


def _gains(correlation: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The R² that each column adds to those before it: the last line of a Cholesky factor, squared."""
    order = np.append(columns, len(correlation) - 1)
    part = correlation[np.ix_(order, order)]
    part[-1, -1] = 2  # room for a perfect fit; it changes no gain
    return np.linalg.cholesky(part)[-1, :-1] ** 2


def _lmg_exact(correlation: np.ndarray, owners: np.ndarray, features: int) -> np.ndarray:
    lmg = np.zeros(features)
    for size in range(1, features + 1):
        for chosen in combinations(range(features), size):
            inside = np.zeros(features, dtype=bool)
            inside[list(chosen)] = True
            r2 = _gains(correlation, np.flatnonzero(inside[owners])).sum()
            lmg += r2 / comb(features, size) * np.where(inside, 1 / size, -1 / max(features - size, 1))
    return lmg


def _lmg_sampled(
    correlation: np.ndarray, owners: np.ndarray, features: int, pairs: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each order comes with its reverse, which cancels most of the noise."""
    rng, draws = np.random.default_rng(seed), np.zeros((pairs, features))
    for draw in draws:
        forward = np.argsort(rng.permutation(features)[owners], kind="stable")
        for columns in (forward, forward[::-1]):
            draw += np.bincount(owners[columns], _gains(correlation, columns), features) / 2
    return draws.mean(axis=0), draws.std(axis=0, ddof=1) / np.sqrt(pairs)
