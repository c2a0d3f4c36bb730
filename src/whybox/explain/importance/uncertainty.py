"""Intervals for importances and for their ranks, from the sampling of rows and from refitting."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from whybox.core.weighting import MIN_INTERVAL_ROWS
from whybox.explain.importance.shuffling import Losses

ALPHA = 0.05
MAX_TIES_NAMED = 6


@dataclass(frozen=True)
class Estimate:
    """Importances, with two (features, features) covariances: between samples of rows, and between training sets."""

    mean: np.ndarray
    of_rows: np.ndarray
    of_refits: np.ndarray
    rows: float  # effective rows
    refits: int
    same_rows: bool = False  # the rows that test also train

    @classmethod
    def on_held_out_rows(cls, own: Losses, refits: Sequence[Losses] = ()) -> Estimate:
        """The rows are independent of the training set, so the two variances add."""
        of_rows = _covariance(own)
        return cls(own.mean, of_rows, _between(refits) if refits else 0 * of_rows, own.effective_rows, len(refits))

    @classmethod
    def out_of_fold(
        cls, folds: Sequence[Losses], refits: Sequence[Losses] = (), weights: Sequence[float] | None = None
    ) -> Estimate:
        """Each row both trains and tests, so errors move together between folds, which can double each variance."""
        shares = np.array([fold.rows for fold in folds] if weights is None else weights, dtype=float)
        shared = list(zip(folds, shares / shares.sum(), strict=True))
        mean = np.sum([fold.mean * share for fold, share in shared], axis=0)
        of_rows = np.sum([_covariance(fold) * share**2 for fold, share in shared], axis=0)
        effective = 1 / sum(share**2 / fold.effective_rows for fold, share in shared)
        return cls(mean, 2 * of_rows, 2 * _between(refits) if refits else 0 * of_rows, effective, len(refits), True)

    def table(self, names: Sequence[str]) -> pd.DataFrame:
        """Largest first: feature, importance, low, high, se_rows, se_refit, above_noise, rank, rank_low, ...

        A feature is above noise where its whole interval is above zero. A rank's interval counts the features that are
        surely above and surely below; the others are its ties.
        """
        variances = np.diag(self.of_rows), np.diag(self.of_refits).clip(0)
        margin = self._margin(*variances)
        above_noise = self.mean > margin
        lead = self.mean[:, None] - self.mean
        above = lead > self._margin(_of_differences(self.of_rows), _of_differences(self.of_refits))
        above &= above_noise[:, None]  # among many columns of noise, some would lead by luck
        order = np.argsort(-self.mean, kind="stable")
        tied = ~(above | above.T | np.eye(len(names), dtype=bool))[:, order]
        ordered = np.array(names, dtype=object)[order]
        table = {
            "feature": names,
            "importance": self.mean,
            "low": self.mean - margin,
            "high": self.mean + margin,
            "se_rows": np.sqrt(variances[0]),
            "se_refit": np.sqrt(variances[1]) if self.refits else np.nan,
            "above_noise": above_noise,
            "rank": 1 + ((lead < 0) | np.isnan(self.mean)[:, None] & ~np.isnan(self.mean)).sum(axis=1),
            "rank_low": 1 + above.sum(axis=0),
            "rank_high": len(names) - above.sum(axis=1),
            "tied_with": [_named(ordered[row]) for row in tied],
        }
        return pd.DataFrame(table).take(order).reset_index(drop=True)

    def _margin(self, of_rows: np.ndarray, of_refits: np.ndarray) -> np.ndarray:
        """Half of a t interval, with Satterthwaite's degrees of freedom. Too few rows give none."""
        if self.rows < MIN_INTERVAL_ROWS:
            return np.full(of_rows.shape, np.nan)
        total = of_rows + of_refits
        share = np.divide(of_refits, total, out=np.zeros_like(total), where=total > 0)
        if self.same_rows:
            # At worst the two errors move as one, and their deviations, as they were before doubling, add up.
            total = np.maximum(of_rows, (np.sqrt(of_rows) + np.sqrt(of_refits)) ** 2 / 2)
        grid = np.linspace(0, 1, 101)  # the quantile is slow, and there is one for each pair of features
        freedom = 1 / ((1 - grid) ** 2 / max(self.rows - 1, 1) + grid**2 / max(self.refits - 1, 1))
        return np.sqrt(total) * np.interp(share, grid, special.stdtrit(freedom, 1 - ALPHA / 2))


def _covariance(losses: Losses) -> np.ndarray:
    return losses.influence @ losses.influence.T


def _between(refits: Sequence[Losses]) -> np.ndarray:
    """The covariance between training sets, from K-fold refits that were scored on the same rows and shuffles.

    Refits share most of their rows, so their spread is scaled up as in the grouped jackknife. That is right for a
    smooth learner, and errs on the wide side for one that any change sends elsewhere, such as a deep tree. Refits also
    differ by how each happens to suit the scored rows. That is counted with the rows, so it is taken off here.
    """
    values = np.array([refit.values for refit in refits])
    values -= values.mean(axis=0)
    means, repeats = values.mean(axis=2), values.shape[2]
    shared = np.mean([refit.influence for refit in refits], axis=0)
    luck = sum((refit.influence - shared) @ (refit.influence - shared).T for refit in refits)
    if repeats > 1:  # the influences hold the shuffles' own noise twice, once for each row of a pair
        scatter = np.hstack(list(values - means[:, :, None]))
        luck = luck - scatter @ scatter.T / (repeats * (repeats - 1))
    return (means.T @ means - luck) * (len(refits) - 1) / len(refits)


def _of_differences(covariance: np.ndarray) -> np.ndarray:
    variances = np.diag(covariance)
    return (variances + variances[:, None] - 2 * covariance).clip(0)


def _named(names: np.ndarray) -> str:
    more = f" and {len(names) - MAX_TIES_NAMED} more" if len(names) > MAX_TIES_NAMED else ""
    return ", ".join(names[:MAX_TIES_NAMED]) + more
