"""What may be kept of each kind of result. A kind that is not listed here is not stored."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from whybox.audit.history import SUMS, History
from whybox.audit.reference import Reference
from whybox.audit.results import (
    AgainstLimits,
    Audit,
    ByPeriod,
    OverlaidCurves,
    OverlaidShares,
    PairedScores,
    RelianceChange,
)
from whybox.core.kinds import MISSING_LABEL
from whybox.core.result import Result
from whybox.data.labels import MIN_SHOWN_ROWS
from whybox.data.profile import Profile
from whybox.data.rounding import rounded, rounded_grid, rounded_quantiles
from whybox.data.validation import Validation
from whybox.explain.column_values import label_of
from whybox.explain.correlation import Correlations, LevelCorrelations
from whybox.explain.decision_costs import CostCurve
from whybox.explain.diagnostics import Calibration, Confusion, Residuals, ThresholdCurves
from whybox.explain.effects.ale import LocalEffects, PairLocalEffects
from whybox.explain.effects.diagram import TreeDiagram
from whybox.explain.effects.interactions import InteractionStrength
from whybox.explain.effects.joint import JointEffect
from whybox.explain.effects.marginal import MarginalEffects, MarginalMeans
from whybox.explain.effects.pdp import PairDependence, PartialDependence
from whybox.explain.fairness.figures import Fairness
from whybox.explain.fairness.parts import GapParts
from whybox.explain.importance.builtin import ModelImportance
from whybox.explain.importance.overview import Importance, ShapImportance
from whybox.explain.importance.permutation import PermutationImportance
from whybox.explain.linear.coefficients import Coefficients
from whybox.explain.linear.r2_shares import R2Shares
from whybox.explain.scores import Scores, SegmentScores
from whybox.explain.vif import VarianceInflation
from whybox.models.leaderboard import Leaderboard
from whybox.privacy.grids import curve_without_rows, surface_without_rows
from whybox.storage.record import Record

MAX_THRESHOLDS = 50


def record_without_rows(record: Record) -> Record:
    return replace(record, results=_each_without_rows(record.results))


def reference_without_rows(reference: Reference) -> Reference:
    memory = reference.memory and reference.memory.as_bloom_filter()
    history = reference.history and _history(reference.history)
    return replace(
        reference, rows=None, background=None, memory=memory, history=history, profile=_profile(reference.profile)
    )


def _history(history: History) -> History:
    """The sum of a few rows' values gives them away, and a few rows' cross-tables each row's bins."""
    few = history.sum("present") < MIN_SHOWN_ROWS
    sums = history.sums.copy()
    sums[few, SUMS.index("total") :] = np.nan
    sums[history.sum("nonzero") < MIN_SHOWN_ROWS, SUMS.index("log_total") :] = np.nan
    is_large = history.rows >= MIN_SHOWN_ROWS
    crossed = history.crossed * is_large[-len(history.crossed) :, None, None, None]
    counts, sketches = (values * is_large[:, None, None] for values in (history.counts, history.sketches))
    return replace(history, sums=sums, counts=counts, crossed=crossed, sketches=sketches, days=_days(history.days))


def _days(days: History | None) -> History | None:
    """It is no use hiding one day, which is its month less the others. So all days of a column are kept, or none."""

    def is_few(counts: np.ndarray) -> np.ndarray:
        return np.asarray(((counts > 0) & (counts < MIN_SHOWN_ROWS)).any(axis=0))

    if days is None or is_few(days.rows):
        return None
    sums = days.sums.copy()
    sums[:, is_few(days.sum("present")) | is_few(days.sum("nonzero")), SUMS.index("total") :] = np.nan
    return replace(days, sums=sums)


def _each_without_rows(results: dict[str, Result]) -> dict[str, Result]:
    # By exact type: a subclass may add a field with an entry per row.
    kept = {key: KEPT[type(result)](result) for key, result in results.items() if type(result) in KEPT}
    return {key: result for key, result in kept.items() if result is not None}


def _whole(result: Result) -> Result:
    return result


def _profile(profile: Profile) -> Profile:
    columns = dict(profile.columns)
    for name, column in profile.columns.items():
        if column.quantiles:
            rows = profile.rows * (1 - column.missing_rate)
            if rows < 2 * MIN_SHOWN_ROWS:
                columns[name] = replace(column, quantiles=(), mean=None, std=None)
            else:
                quantiles = rounded_quantiles(np.array(column.quantiles), rows)
                columns[name] = replace(column, quantiles=tuple(quantiles.tolist()))
    note = "Ranges are rounded, and leave out each column's lowest and highest values."
    return replace(profile, columns=columns, notes=(*profile.notes, note))


def _validation(validation: Validation) -> Validation:
    return replace(validation, outcomes=tuple(replace(outcome, examples=()) for outcome in validation.outcomes))


def _thresholds(curves: ThresholdCurves) -> ThresholdCurves:
    """A threshold is some row's prediction, and a step of the curve is its label."""
    parts = []
    for _, part in curves.table.groupby("output", sort=False):
        count = int(np.clip(curves.rows // (2 * MIN_SHOWN_ROWS), 2, MAX_THRESHOLDS))
        part = part.take(np.unique(np.linspace(0, len(part) - 1, count).round().astype(int)))
        parts.append(part.assign(threshold=part["threshold"].round(2)))
    return replace(curves, table=pd.concat(parts, ignore_index=True))


def _costs(curve: CostCurve) -> CostCurve:
    """Among few rows, a step of the curve is one row's label."""
    count = int(np.clip(curve.rows // (2 * MIN_SHOWN_ROWS), 2, len(curve.table)))
    kept = np.unique(np.linspace(0, len(curve.table) - 1, count).round().astype(int))
    return replace(curve, table=curve.table.take(kept).reset_index(drop=True))


def _large_groups(result: Any) -> Any:
    table = result.table[result.table["rows"] >= MIN_SHOWN_ROWS].reset_index(drop=True)
    note = (f"Groups of under {MIN_SHOWN_ROWS} rows are not shown.",) * (len(table) < len(result.table))
    return replace(result, table=table, notes=result.notes + note) if len(table) else None


def _residuals(residuals: Residuals) -> Residuals | None:
    table = residuals.table.copy()
    width = (table["residual_90"] - table["residual_10"]).to_numpy() / 10
    for quantile in ("residual_10", "residual_90"):
        table[quantile] = rounded(table[quantile].to_numpy(), width)
    kept: Residuals | None = _large_groups(replace(residuals, table=table, points=residuals.points.iloc[:0]))
    return kept


def _coefficients(coefficients: Coefficients) -> Coefficients:
    """A slope names the rows' values that it was measured between, and the one that a missing value is held against."""
    table = coefficients.table.copy()
    is_slope = table["contrast"].str.startswith("per ")
    table.loc[is_slope, "contrast"] = table["contrast"].str.replace(", from .*", ", on average", regex=True)
    is_missing = table["feature"].isin(table["feature"][is_slope]) & ~is_slope
    table.loc[is_missing, ["contrast", "reference"]] = f"{MISSING_LABEL} vs the median", "the median"
    return replace(coefficients, table=table)


def _tree(tree: TreeDiagram) -> TreeDiagram:
    """A split on a date is told by a row's own moment, of which the day is kept."""
    conditions = tree.nodes["condition"].str.replace(r"(\d{4}-\d\d-\d\d) \d\d:\d\d:\d\d", r"\1", regex=True)
    return replace(tree, nodes=tree.nodes.assign(condition=conditions))


def _partial_dependence(curve: PartialDependence) -> Result | None:
    kept = curve_without_rows(curve)
    notes = tuple(note for note in curve.notes if "their own curve" not in note)
    return kept and replace(kept, ice=np.empty((0, *kept.values.shape)), notes=notes)


def _overlaid_curves(curves: OverlaidCurves) -> OverlaidCurves:
    table = curves.table.copy()
    numbers = table["position"].notna()
    table.loc[numbers, "position"] = rounded_grid(table.loc[numbers, "position"].to_numpy())
    table.loc[numbers, "label"] = [label_of(position) for position in table.loc[numbers, "position"]]
    return replace(curves, table=table)


def _audit(audit: Audit) -> Audit:
    return replace(audit, evidence=_each_without_rows(audit.evidence))


_SUMMARIES = (
    *(AgainstLimits, Confusion, Correlations, Importance, InteractionStrength, Leaderboard),
    *(LevelCorrelations, MarginalEffects, ModelImportance, OverlaidShares, PairedScores, PermutationImportance),
    *(R2Shares, RelianceChange, Scores, ShapImportance, VarianceInflation),
)
KEPT: dict[type, Callable[[Any], Result | None]] = {
    **dict.fromkeys(_SUMMARIES, _whole),
    Audit: _audit,
    ByPeriod: _whole,
    Calibration: _large_groups,
    Coefficients: _coefficients,
    CostCurve: _costs,
    Fairness: _large_groups,
    GapParts: _large_groups,
    JointEffect: curve_without_rows,
    LocalEffects: curve_without_rows,
    MarginalMeans: curve_without_rows,
    OverlaidCurves: _overlaid_curves,
    PairDependence: surface_without_rows,
    PairLocalEffects: surface_without_rows,
    PartialDependence: _partial_dependence,
    Profile: _profile,
    Residuals: _residuals,
    SegmentScores: _large_groups,
    ThresholdCurves: _thresholds,
    TreeDiagram: _tree,
    Validation: _validation,
}
