"""Which features carry the gap in the mean prediction between two segments."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from whybox.core.errors import InputError, suggest
from whybox.core.result import TableResult
from whybox.core.rows import WeightedRows
from whybox.core.stored import stored
from whybox.core.weighting import effective_rows
from whybox.explain import shapley
from whybox.explain.adapter import ModelAdapter, Scale
from whybox.explain.column_values import label_of
from whybox.explain.evaluator import mean_and_variance
from whybox.explain.fairness.estimates import Bounds
from whybox.explain.fairness.figures import selected_class
from whybox.explain.segments import segments_of

_COLUMNS = ["column", "segment", "reference", "rows", "gap", "feature", "part", "low", "high"]


@stored("gap_parts")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class GapParts(TableResult):
    """Columns: column, segment, reference, rows (in the smaller of the two), gap, feature, part, low, high.

    The gap is the segment's mean prediction less the reference's, and a segment's parts add up to it. In each column
    the clearest gap, by its size and its rows, comes first.
    """

    output: str  # the class, or the target


def gap_parts(
    adapter: ModelAdapter,
    rows: WeightedRows,
    reference: Any = None,
    selected: Any = None,
    scale: Scale = "response",
    seed: int = 0,
) -> GapParts:
    """A part is the difference between a feature's mean SHAP values in two segments (Lundberg 2020)."""
    assert rows.segments is not None
    position, about_class = selected_class(adapter, selected)
    shap = shapley.shap(adapter, rows.X, seed=seed, scale=scale)
    # With two classes, what raises one lowers the other.
    values = shap.values[..., position] if len(shap.output_names) > 1 else shap.values[..., 0]
    values, shares = -values if position == 0 and len(shap.output_names) == 1 else values, rows.shares

    def means(members: np.ndarray) -> Bounds:
        groups, weights = None if rows.groups is None else rows.groups[members], shares[members]
        mean, variance = mean_and_variance(values[members], weights / weights.sum(), groups)
        return Bounds.of(mean, np.full(len(mean), effective_rows(len(members), weights, groups)), np.sqrt(variance))

    records, notes = [], [*rows.notes, *about_class, *shap.notes]
    for name, column in rows.segments.items():
        segments, pooling = segments_of(column)
        notes += pooling
        base = max(segments, key=lambda label: len(segments[label])) if reference is None else label_of(reference)
        if base not in segments:
            raise InputError(f"{name!r} has no segment {base!r} to compare with. {suggest(base, segments)}")
        others = segments.pop(base)
        if not segments:
            notes.append(f"{name!r} has only one segment, and so no gap.")
        gaps = [(label, min(len(at), len(others)), means(at).minus(means(others))) for label, at in segments.items()]
        for label, count, parts in sorted(gaps, key=lambda gap: -abs(gap[2].value.sum()) * gap[1] ** 0.5):
            about = name, label, base, count, parts.value.sum()
            each = sorted(zip(shap.feature_names, *parts, strict=True), key=lambda one: -abs(one[1]))
            records += [(*about, *one) for one in each]
    return GapParts(
        method=f"{shap.method}, as differences between segments",
        scale=shap.scale,
        rows=len(rows),
        seed=shap.seed,
        notes=tuple(notes),
        output=shap.output_names[0] if position is None else adapter.class_names[position],
        table=pd.DataFrame(records, columns=_COLUMNS).replace([np.inf, -np.inf], np.nan),
    )
