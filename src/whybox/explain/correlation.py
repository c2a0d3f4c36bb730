"""How strongly columns, and their single levels, go together, and which carry the same information."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special

from whybox.core.errors import InputError
from whybox.core.frames import as_pandas
from whybox.core.kinds import MISSING_LABEL
from whybox.core.result import Result, TableResult
from whybox.core.stored import stored
from whybox.core.weighting import moments, standardised
from whybox.explain.arguments import checked_limit, plain_table, weighted_rows
from whybox.explain.column_values import Levels, has_distance, indicators, is_ordered, numbers_of

MIN_LEVEL_ROWS = 5  # a rarer level or value can match another by luck
MAX_ASSOCIATION_LEVELS = 300
MAX_CORRELATED_CELLS = 10_000_000
PAIR_WORK = 200_000_000  # rows times pairs, for the measures that take a pass over the rows per pair
CHANCE = 0.01  # of any cluster at all among independent columns
MIN_INDICATOR_ROWS = 10
MAX_COMPARED_LEVELS = 1500
MAX_LEVEL_PAIRS = 1000


@stored("correlations")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Correlations(Result):
    """The matrices are (features, features). `with_target` has feature, pearson, spearman, association, measure."""

    features: tuple[str, ...]
    categorical: np.ndarray
    pearson: np.ndarray
    spearman: np.ndarray
    association: np.ndarray
    clusters: tuple[tuple[str, ...], ...]
    linkage: np.ndarray  # SciPy's form, on 1 - association
    order: np.ndarray  # positions in `features`, with associated ones side by side
    target: str | None
    with_target: pd.DataFrame | None

    def frame(self) -> pd.DataFrame:
        """One row per pair, strongest first: feature, other, pearson, spearman, association, measure, is_target."""
        first, second = np.triu_indices(len(self.features), 1)
        names = np.array(self.features, dtype=object)
        pairs = pd.DataFrame(
            {
                "feature": names[first],
                "other": names[second],
                "pearson": self.pearson[first, second],
                "spearman": self.spearman[first, second],
                "association": self.association[first, second],
                "measure": _measures(self.categorical[first], self.categorical[second]),
                "is_target": False,
            }
        )
        if self.with_target is not None:
            pairs = pd.concat([pairs, self.with_target.assign(other=self.target, is_target=True)])
        return pairs.sort_values("association", ascending=False, kind="stable", ignore_index=True)

    def matrix(self, measure: str = "association") -> pd.DataFrame:
        """ "association", "pearson" or "spearman" as a square table."""
        if measure not in ("association", "pearson", "spearman"):
            raise InputError(f"{measure!r} is not a measure. Choose 'association', 'pearson' or 'spearman'.")
        return pd.DataFrame(getattr(self, measure), index=list(self.features), columns=list(self.features))


def correlations(X: Any, y: Any = None, *, weights: Any = None, threshold: float = 0.8, seed: int = 0) -> Correlations:
    """Pearson, Spearman and an association from 0 to 1 for each pair of columns, and for each column with `y`.

    The association is |Spearman| for two ordered columns, the correlation ratio of the ranks for an ordered and a
    categorical one, and Cramér's V for two categoricals; the last two are bias-corrected. A pair uses the rows where
    both are present, but in a categorical column "missing" is a level. `.clusters` are the groups whose mean
    association reaches `threshold`, counting only the pairs that are statistically significant.

    >>> from sklearn import datasets
    >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    >>> correlations(X).clusters
    (('s1', 's2'),)
    """
    if not 0 < threshold <= 1:
        raise InputError(f"threshold must be above 0 and at most 1, not {threshold!r}.")
    table = plain_table(X)
    features, target = tuple(table.columns), None
    level_pairs = sum(not is_ordered(column) for _, column in table.items()) ** 2 // 2
    if y is not None:
        y = as_pandas(y)
        if np.ndim(y) != 1:
            raise InputError(f"y must hold one value per row, but has shape {np.shape(y)}.")
        target = str(y.name) if getattr(y, "name", None) is not None else "target"
        if len(y) != len(table):
            raise InputError(f"y has {len(y):,} values for {len(table):,} rows.")
        table = pd.concat([table, pd.Series(y).reset_index(drop=True)], axis=1, ignore_index=True)
    max_rows = max(2000, min(MAX_CORRELATED_CELLS // len(features), PAIR_WORK // max(level_pairs, 1)))
    sample = weighted_rows(table, weights).at_most(max_rows, seed)
    pairs = _Pairs([column for _, column in sample.X.items()], sample.shares)

    own = slice(len(features))
    with_target = None
    if y is not None:
        measured = {name: getattr(pairs, name)[own, -1] for name in ("pearson", "spearman", "association")}
        measure = _measures(pairs.categorical[own], pairs.categorical[-1])
        with_target = pd.DataFrame({"feature": features, **measured, "measure": measure})
    sure = pairs.chance[own, own] * max(1, len(features) * (len(features) - 1) / 2) < CHANCE
    linkage, order, labels = _cluster(np.where(sure, pairs.association[own, own], 0), threshold)
    groups = pd.Series(features).groupby(labels, sort=False).agg(tuple)
    return Correlations(
        method="Pearson, Spearman, correlation ratio and Cramér's V",
        scale="correlation",
        rows=len(sample),
        seed=seed if len(table) > max_rows else None,
        notes=(*sample.notes, *pairs.notes),
        features=features,
        categorical=pairs.categorical[own],
        pearson=pairs.pearson[own, own],
        spearman=pairs.spearman[own, own],
        association=pairs.association[own, own],
        clusters=tuple(group for group in groups if len(group) > 1),
        linkage=linkage,
        order=order,
        target=target,
        with_target=with_target,
    )


def _measures(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.array(["|Spearman|", "correlation ratio", "Cramér's V"], dtype=object)[first.astype(int) + second]


def _cluster(association: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    from scipy.cluster import hierarchy

    if len(association) == 1:
        return np.empty((0, 4)), np.zeros(1, dtype=int), np.zeros(1, dtype=int)
    linkage = hierarchy.linkage(1 - association[np.triu_indices(len(association), 1)], "average")
    return linkage, hierarchy.leaves_list(linkage), hierarchy.fcluster(linkage, 1 - threshold + 1e-9, "distance")


class _Pairs:
    """Every measure for every pair, and `chance`: the p-value of the association, or 1 where few rows carry it."""

    def __init__(self, columns: list[pd.Series], shares: np.ndarray) -> None:
        self._shares, self._rows = shares, 1 / (shares @ shares)  # Kish's effective number of rows
        self.categorical = np.array([not is_ordered(column) for column in columns])
        self.pearson, self.spearman, self.association = np.full((3, len(columns), len(columns)), np.nan)
        self.chance = np.ones_like(self.pearson)
        self.notes: list[str] = []
        levels = {at: Levels.of(columns[at]) for at in np.flatnonzero(self.categorical)}
        # A categorical with two values has a direction: towards its second.
        signed = [at for at in range(len(columns)) if at not in levels or columns[at].nunique() == 2]
        numbers = np.array([_signed_numbers(columns[at]) for at in signed]).reshape(len(signed), len(shares))
        ranks = self._correlate(signed, numbers)

        pooled = {at: column.pooled(MAX_ASSOCIATION_LEVELS, MIN_LEVEL_ROWS) for at, column in levels.items()}
        if count := sum(pooled[at] is not levels[at] for at in levels):
            self.notes.append(
                f"In {count} categorical columns, levels with under {MIN_LEVEL_ROWS} rows or beyond the "
                f"{MAX_ASSOCIATION_LEVELS} most common count as one."
            )
        ordered = np.flatnonzero(~self.categorical)
        ranks = ranks[~self.categorical[signed]]
        self._correlation_ratios(pooled, ordered, ranks)
        for first, second in combinations(pooled, 2):
            self._set(first, second, *self._cramers_v(pooled[first], pooled[second]))

        departures = np.zeros(len(columns))
        departures[ordered] = [_departures(np.unique(row[~np.isnan(row)], return_counts=True)[1]) for row in ranks]
        departures[list(pooled)] = [_departures(column.counts) for column in pooled.values()]
        self.chance[departures < MIN_LEVEL_ROWS] = self.chance[:, departures < MIN_LEVEL_ROWS] = 1
        np.fill_diagonal(self.association, 1)
        self.chance[np.isnan(self.association)] = 1

    def _set(self, first: Any, second: Any, association: Any, chance: Any) -> None:
        self.association[first, second] = self.association[second, first] = association
        self.chance[first, second] = self.chance[second, first] = chance

    def _correlate(self, positions: list[int], numbers: np.ndarray) -> np.ndarray:
        """Fill in Pearson and Spearman, and return the ranks."""
        present, shares = ~np.isnan(numbers), self._shares
        places = [np.unique(row, return_inverse=True)[1] for row in numbers]
        ranks = np.array([_ranks(place, shares) for place in places]).reshape(numbers.shape)
        ranks[~present] = np.nan
        spearman, both = _pearson(ranks, shares)
        each = np.diag(both)
        either = each + each[:, None] - both
        # Spearman ranks the rows that a pair shares, which are not each column's own if others are missing.
        uneven = np.argwhere(np.triu((either - both > 1e-12) & ~np.isnan(spearman)))
        if len(uneven) * max(len(shares), 2000) > PAIR_WORK // 10:
            self.notes.append("Spearman is approximate for columns with missing values: each was ranked only once.")
            uneven = uneven[:0]
        for first, second in uneven:
            shared = shares * (present[first] & present[second])
            a, b = (_ranks(places[at], shared) for at in (first, second))
            spearman[first, second] = spearman[second, first] = (
                shared @ (a * b) / np.sqrt(shared @ a**2 * (shared @ b**2))
            )
        spearman = spearman.clip(-1, 1)
        cells = np.ix_(positions, positions)
        self.pearson[cells], self.spearman[cells] = _pearson(numbers, shares)[0], spearman
        self.association[cells] = np.abs(spearman)
        # Two columns that are seldom present together cannot stand in for each other.
        self.chance[cells] = np.where(both >= either / 2, _chance(spearman**2, 1, both * self._rows - 2), 1)
        return ranks

    def _correlation_ratios(self, pooled: dict[Any, Levels], ordered: np.ndarray, ranks: np.ndarray) -> None:
        """The square root of Kelley's epsilon squared: the share of the ranks' variance that lies between levels."""
        if not pooled:
            return
        present = np.ascontiguousarray(~np.isnan(ranks.T), dtype=float)
        values, seen = _centred(ranks, self._shares).T.copy(), self._shares @ present
        total, rows = self._shares @ values**2, np.arange(len(self._shares) + 1)
        for at, levels in pooled.items():
            members = sparse.csc_array((self._shares, levels.codes, rows), shape=(len(levels.labels), len(rows) - 1))
            sizes, sums = members @ present, members @ values
            between = (sizes > 0).sum(axis=0) - 1
            within = seen * self._rows - between - 1
            with np.errstate(divide="ignore", invalid="ignore"):
                explained = (np.nansum(sums**2 / sizes, axis=0) / total).clip(0, 1)
                adjusted = np.where((between > 0) & (within > 0), 1 - (1 - explained) * (1 + between / within), np.nan)
            chance = np.where(seen >= 0.5, _chance(explained, between, within), 1)
            self._set(at, ordered, np.sqrt(adjusted.clip(0)), chance)

    def _cramers_v(self, first: Levels, second: Levels) -> tuple[float, float]:
        """With the correction of Bergsma (2013)."""
        r, c, rows = len(first.labels), len(second.labels), self._rows
        room = min(k - 1 - (k - 1) ** 2 / max(rows - 1, 1) for k in (r, c))
        if room <= 0:
            return np.nan, 1.0
        joint = np.bincount(first.codes * c + second.codes, self._shares, r * c).reshape(r, c)
        phi2, freedom = (joint**2 / joint.sum(axis=0) / joint.sum(axis=1)[:, None]).sum() - 1, (r - 1) * (c - 1)
        return np.sqrt(min(1, max(0, phi2 - freedom / (rows - 1)) / room)), special.chdtrc(freedom, rows * max(phi2, 0))


def _signed_numbers(column: pd.Series) -> np.ndarray:
    if is_ordered(column):
        return numbers_of(column)
    return numbers_of(column.astype("category").cat.as_ordered())


def _departures(counts: np.ndarray) -> int:
    return int(counts.sum() - counts.max(initial=0))


def _ranks(places: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weighted mid-ranks about zero, from each row's place among the distinct values."""
    sizes = np.bincount(places, weights)
    return (np.cumsum(sizes) - (sizes + sizes.sum()) / 2)[places]


def _centred(numbers: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Each line less its mean, with zeros for missing values. A constant gives exactly zero."""
    present = ~np.isnan(numbers)
    values = np.where(present, numbers - np.fmin.reduce(numbers, axis=1)[:, None], 0)
    return (values - (values @ shares / (present @ shares).clip(1e-300))[:, None]) * present


def _pearson(numbers: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of (columns, rows), over the rows that each pair shares; and those rows' share of the weight."""
    values, missing = _centred(numbers, shares), np.isnan(numbers)
    weighted = values * shares
    products = weighted @ values.T
    both, sums = np.ones_like(products), np.zeros_like(products)
    squares = np.diag(products)[:, None] * both
    if len(incomplete := np.flatnonzero(missing.any(axis=1))):
        present = (~missing[incomplete]).T.astype(float)
        both[:, incomplete] = (~missing * shares) @ present
        both[incomplete] = both[:, incomplete].T
        sums[:, incomplete], squares[:, incomplete] = weighted @ present, (weighted * values) @ present
    with np.errstate(divide="ignore", invalid="ignore"):
        variances = squares - sums**2 / both
        spread = np.sqrt(np.where(variances > 1e-12 * squares, variances, np.nan))
        return ((products - sums * sums.T / both) / spread / spread.T).clip(-1, 1), both


def _chance(explained: np.ndarray, between: Any, within: np.ndarray) -> np.ndarray:
    """The F test's p-value for a share of explained variance."""
    usable = (within >= 1) & (between >= 1) & ~np.isnan(explained)
    shapes = np.maximum(within, 1) / 2, np.maximum(between, 1) / 2
    return np.where(usable, special.betainc(*shapes, 1 - np.nan_to_num(explained)), 1)


@stored("level_correlations")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LevelCorrelations(TableResult):
    """Strongest first: feature, level, other, other_level, correlation."""

    threshold: float


def level_correlations(
    X: Any, *, weights: Any = None, threshold: float = 0.8, max_rows: int | None = None, seed: int = 0
) -> LevelCorrelations:
    """The pairs of levels, from different columns, whose indicators have a Pearson correlation beyond ±`threshold`.

    "Missing" counts as a level, also in a numeric column. Of a column with two levels, only the rarer is listed.

    >>> import pandas as pd
    >>> X = pd.DataFrame({"tenure": ["own", "own", "rent"] * 10, "mortgage": [900, 700, None] * 10})
    >>> level_correlations(X).frame().round(2)
      feature level     other other_level  correlation
    0  tenure  rent  mortgage   (missing)          1.0
    """
    table = plain_table(X)
    sample = weighted_rows(table, weights).at_most(checked_limit(max_rows), seed)
    columns, candidates = {}, []
    for name, column in sample.X.items():
        if has_distance(column):
            missing = column.isna().to_numpy()
            levels = Levels(missing.view(np.int8), ("", MISSING_LABEL), np.bincount(missing, minlength=2))
        else:
            levels = Levels.of(column)
        columns[name] = levels
        for code in range(len(levels.labels) == 2, len(levels.labels)):
            if MIN_INDICATOR_ROWS <= levels.counts[code] <= len(sample) - MIN_INDICATOR_ROWS:
                candidates.append((name, code, levels.labels[code], levels.counts[code]))
    notes = [*sample.notes, f"Levels with under {MIN_INDICATOR_ROWS} rows were left out."]
    if len(candidates) > MAX_COMPARED_LEVELS:
        notes.append(f"Only the {MAX_COMPARED_LEVELS:,} most common of {len(candidates):,} levels were compared.")
    used = pd.DataFrame(candidates, columns=["feature", "code", "level", "count"])
    used = used.sort_values("count", ascending=False, kind="stable").head(MAX_COMPARED_LEVELS).sort_index()
    codes = {name: group.to_numpy() for name, group in used.groupby("feature", sort=False)["code"]}

    def block(rows: slice) -> np.ndarray:
        return np.vstack([indicators(columns[name], chosen, rows) for name, chosen in codes.items()])

    correlation = standardised(moments(block, len(used), sample.shares)[1])[0] if codes else np.empty((0, 0))
    names, labels = used["feature"].to_numpy(), used["level"].to_numpy()
    first, second = np.nonzero(np.triu(np.abs(correlation) >= threshold, 1))
    pairs = pd.DataFrame(
        {
            "feature": names[first],
            "level": labels[first],
            "other": names[second],
            "other_level": labels[second],
            "correlation": correlation[first, second].clip(-1, 1),
        }
    )[names[first] != names[second]]
    pairs = pairs.sort_values("correlation", key=lambda r: -r.abs().round(9), kind="stable", ignore_index=True)
    if len(pairs) > MAX_LEVEL_PAIRS:
        notes.append(f"Only the {MAX_LEVEL_PAIRS:,} strongest of {len(pairs):,} pairs are kept.")
    return LevelCorrelations(
        method="Pearson correlation of levels",
        scale="correlation",
        rows=len(sample),
        seed=seed if max_rows is not None and max_rows < len(table) else None,
        notes=tuple(notes),
        table=pairs.head(MAX_LEVEL_PAIRS),
        threshold=threshold,
    )
