"""A linear model's coefficients in the user's units, found by asking the model and not its transformers."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from whybox.core.errors import InputError, listed, suggest
from whybox.core.kinds import MISSING_LABEL
from whybox.core.result import TableResult
from whybox.core.rows import Rows, WeightedRows
from whybox.core.stored import stored
from whybox.explain.adapter import ModelAdapter
from whybox.explain.column_values import Levels, is_ordered, kind_of, label_of, numbers_of
from whybox.explain.linear.standard_errors import Inference, NotValid

MAX_EVALUATED_CELLS = 20_000_000
DAY = 86_400_000  # in the milliseconds that dates are measured in
STRAIGHT = 1e-4  # loose enough for pipelines that work in float32


@stored("coefficients")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Coefficients(TableResult):
    """Columns: feature, contrast, level, reference, output, estimate, sd, per_sd, se, p_value, low, high.

    `by_feature` has feature, output, standardised, squared. `encoded` has column, feature, output, coefficient.
    `encoded` and `intercept` are the estimator's own numbers, and None where the pipeline mixes columns.
    """

    by_feature: pd.DataFrame
    encoded: pd.DataFrame | None
    intercept: np.ndarray | None


@dataclass(frozen=True)
class _Term:
    """The change in the prediction from one row's value of a feature to another's, over `distance`."""

    contrast: str
    start: int
    end: int
    distance: float = 1.0
    sd: float = np.nan
    level: str | None = None
    reference: str | None = None


def coefficients(
    adapter: ModelAdapter, whole: WeightedRows, reference: Mapping[str, Any] | None = None, robust: bool = False
) -> Coefficients:
    """Standard errors need rows with a target."""
    features, references = adapter.engine.features, {str(name): level for name, level in (reference or {}).items()}
    for name in set(references) - set(features):
        raise InputError(f"The model has no feature {name!r}. {suggest(name, features)}")
    sample = whole.at_most(max(2000, MAX_EVALUATED_CELLS // len(features) // len(adapter.outputs)), 0)
    rows, first = adapter.engine.bind(sample.X), np.zeros((1, 1), dtype=np.intp)
    unexplained, noise = rows.raw - rows.raw[0], 1e-12 * np.abs(rows.raw).max()
    in_target_units = not adapter.class_names and adapter.link_scale == adapter.response_scale
    unit = _sd(sample.y, sample.shares) if isinstance(sample, Rows) and in_target_units else 1.0
    found, sizes, curved, examples = [], [], [], _Examples(adapter, sample.X)
    for name in features:
        effect = rows.raw - rows.replaced([name], None, first)[0]
        effect[np.abs(effect) <= noise] = 0
        unexplained -= effect
        feature = _Feature(adapter, sample, name, effect, examples)
        terms = list(feature.terms(references))
        found += [(name, term, (effect[term.end] - effect[term.start]) / term.distance) for term in terms]
        sign = np.sign(effect[terms[0].end] - effect[terms[0].start]) if terms and terms[0].level is None else 1
        sizes.append(np.where(sign < 0, -1, 1) * _sd(effect, sample.shares) / unit)
        curved += [name] * feature.curved
    path = adapter.engine.path
    additive = np.abs(unexplained).max() <= STRAIGHT * np.ptp(rows.raw, axis=0).max() + noise * len(features)
    if not has_coefficients(adapter) and (not additive or path == "tree" or (curved and path == "general")):
        raise InputError("The model is not linear, so it has no coefficients. Use marginal_effects instead.")

    outputs, notes = list(adapter.outputs), list(sample.notes)
    table = pd.DataFrame(
        [
            (name, term.contrast, term.level, term.reference, output, value, term.sd, value * term.sd)
            for name, term, values in found
            for output, value in zip(outputs, values, strict=True)
        ],
        columns=["feature", "contrast", "level", "reference", "output", "estimate", "sd", "per_sd"],
    )
    try:
        inference = Inference(adapter, whole, robust)
        errors = inference.errors(_contrasts(adapter, sample.X, found))
        table = table.assign(**inference.tests(table["estimate"].to_numpy(), errors.ravel()))
        notes.append(inference.note)
    except NotValid as reason:
        table = table.assign(se=np.nan, p_value=np.nan, low=np.nan, high=np.nan)
        notes.append(f"There are no standard errors, because {reason}.")
    if curved:
        notes.append(f"The model is curved in {listed(curved)}: the slope is an average. See partial_dependence.")
    if constant := sorted(set(features) - set(table["feature"])):
        notes.append(f"These take one value in the given rows, and are left out: {listed(constant)}.")
    by_feature = pd.MultiIndex.from_product([features, outputs], names=["feature", "output"]).to_frame(index=False)
    return Coefficients(
        method=f"linear coefficients ({adapter.engine.path} path)",
        scale=adapter.link_scale,
        rows=len(sample),
        notes=tuple(notes),
        table=table,
        by_feature=by_feature.assign(standardised=np.ravel(sizes), squared=np.ravel(sizes) ** 2),
        **_as_fitted(adapter),
    )


def has_coefficients(adapter: ModelAdapter) -> bool:
    encoding = adapter.encoding
    return adapter.engine.path == "linear" and encoding is not None and hasattr(encoding.estimator, "coef_")


def _as_fitted(adapter: ModelAdapter) -> dict[str, Any]:
    if adapter.encoding is None or not has_coefficients(adapter):
        return {"encoded": None, "intercept": None}
    encoding, outputs = adapter.encoding, len(adapter.outputs)
    values = encoding.estimator.coef_
    encoded = {
        "column": np.repeat(encoding.names, outputs),
        "feature": np.repeat(np.array(adapter.engine.features)[encoding.owners], outputs),
        "output": np.tile(adapter.outputs, len(encoding.owners)),
        "coefficient": np.reshape(values.toarray() if sparse.issparse(values) else values, (outputs, -1)).T.ravel(),
    }
    return {"encoded": pd.DataFrame(encoded), "intercept": np.ravel(encoding.estimator.intercept_).astype(float)}


def _contrasts(adapter: ModelAdapter, X: pd.DataFrame, found: list[tuple[str, _Term, np.ndarray]]) -> np.ndarray:
    """Each term as a combination of the estimator's coefficients: (terms, encoded columns)."""
    assert adapter.encoding is not None
    if not found:
        raise NotValid("no feature varies")
    starts, ends, distances = np.array([(term.start, term.end, term.distance) for _, term, _ in found]).T
    change = np.subtract(*np.split(adapter.encoding.encode(X.take(np.r_[ends, starts].astype(int))), 2))
    positions = np.array([adapter.engine.features.index(name) for name, _, _ in found])
    return change * (adapter.encoding.owners == positions[:, None]) / distances[:, None]


def _sd(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    mean = np.average(values, axis=0, weights=weights)
    return np.sqrt(np.average((values - mean) ** 2, axis=0, weights=weights))


class _Examples:
    """Encoded rows. A call to a pipeline is slow to start, so one serves all columns where the table is small."""

    def __init__(self, adapter: ModelAdapter, X: pd.DataFrame) -> None:
        self._encoding, self._X = adapter.encoding, X
        self._all: np.ndarray | None = None

    def encoded(self, rows: np.ndarray) -> np.ndarray:
        assert self._encoding is not None
        if len(self._X) * len(self._encoding.owners) > MAX_EVALUATED_CELLS // 10:
            return self._encoding.encode(self._X.take(rows))
        if self._all is None:
            self._all = self._encoding.encode(self._X)
        return self._all[rows]


class _Feature:
    """One column with its `effect`: how far its value moves each row's prediction, (rows, outputs)."""

    def __init__(
        self, adapter: ModelAdapter, sample: WeightedRows, name: str, effect: np.ndarray, examples: _Examples
    ) -> None:
        self._examples = examples
        self._name, self._column, self._sample, self._encoding = name, sample.X[name], sample, adapter.encoding
        self._effect = effect[:, np.ptp(effect, axis=0).argmax()]
        owners = np.empty(0) if adapter.encoding is None else adapter.encoding.owners
        self._owned = np.flatnonzero(owners == adapter.engine.features.index(name))
        self.curved = False

    def terms(self, references: Mapping[str, Any]) -> Iterator[_Term]:
        if is_ordered(self._column) and self._name not in references:
            kind = kind_of(self._column)
            numbers = numbers_of(self._column) / (DAY if kind == "datetime" else 1)
            straight, distinct = self._is_straight(numbers), self._column.nunique()
            # Numbers that the pipeline treats as labels have about a column each.
            if straight or not (kind == "ordinal" or 2 < distinct <= len(self._owned) + 1):
                self.curved = not straight
                return self._slope(numbers, {"numeric": "unit", "ordinal": "step", "datetime": "day"}[kind])
        levels = Levels.of(self._column)
        examples = np.unique(levels.codes, return_index=True)[1]
        if self._name in references:
            wanted = label_of(references[self._name])
            if wanted not in levels.labels:
                raise InputError(f"{self._name!r} has no level {wanted!r}. {suggest(wanted, levels.labels)}")
            return self._against(levels, examples, levels.labels.index(wanted))
        base = 0
        if self._encoding is not None and 0 < len(self._owned) < len(examples):
            encoded = self._examples.encoded(examples)[:, self._owned]
            if len(self._owned) == 1 and (steps := _steps(encoded[:, 0])) is not None:
                return self._slope(np.where(self._column.isna(), np.nan, steps[levels.codes]), "step")
            dropped = np.flatnonzero(~encoded.any(axis=1))
            base = int(dropped[0]) if len(dropped) == 1 else 0
        return self._against(levels, examples, base)

    def _is_straight(self, numbers: np.ndarray) -> bool:
        present = ~np.isnan(numbers)
        x, effect = numbers[present], self._effect[present]
        if not len(x) or np.ptp(x) == 0:
            return True
        ends = [x.argmin(), x.argmax()]
        return bool(np.abs(effect - np.interp(x, x[ends], effect[ends])).max() <= STRAIGHT * np.ptp(effect))

    def _slope(self, numbers: np.ndarray, unit: str) -> Iterator[_Term]:
        missing = np.isnan(numbers)
        ordered = np.argsort(numbers, kind="stable")[: (~missing).sum()]
        if not len(ordered):
            return
        start, end, contrast = ordered[0], ordered[-1], f"per {unit}"
        if self.curved:
            inner = ordered[len(ordered) // 10], ordered[-1 - len(ordered) // 10]
            start, end = inner if numbers[inner[0]] < numbers[inner[1]] else (start, end)
            contrast += f", from {label_of(self._column.iloc[start])} to {label_of(self._column.iloc[end])}"
        if distance := numbers[end] - numbers[start]:
            rise, seen = self._effect[end] - self._effect[start], numbers
            if len(self._owned) == 1 and rise and not self.curved:
                # The spread of the column as the model sees it, with the value that fills its missing values.
                seen = np.where(
                    missing, numbers[start] + (self._effect - self._effect[start]) * distance / rise, numbers
                )
            known = ~np.isnan(seen)
            yield _Term(contrast, start, end, distance, float(_sd(seen[known], self._sample.shares[known])))
        middle = ordered[(len(ordered) - 1) // 2]
        if missing.any() and len(self._owned) != 1:
            yield self._versus(int(missing.argmax()), MISSING_LABEL, middle, label_of(self._column.iloc[middle]))

    def _against(self, levels: Levels, examples: np.ndarray, base: int) -> Iterator[_Term]:
        for at in np.delete(np.arange(len(examples)), base):
            yield self._versus(examples[at], levels.labels[at], examples[base], levels.labels[base])

    @staticmethod
    def _versus(row: int, level: str, base: int, reference: str) -> _Term:
        return _Term(f"{level} vs {reference}", base, row, level=level, reference=reference)


def _steps(encoded: np.ndarray) -> np.ndarray | None:
    """Levels that an encoder spaced evenly along one column, as whole steps; None if it did not."""
    distinct = np.unique(encoded)
    if len(distinct) < 3 or np.isnan(distinct).any():
        return None
    steps = encoded if (encoded % 1 == 0).all() else (encoded - distinct[0]) / np.diff(distinct).min()
    return steps.round() if np.abs(steps - steps.round()).max() < 1e-5 else None
