"""Average marginal effects and marginal means, with their variance from the rows and from the fit."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from whybox.core.result import TableResult
from whybox.core.rows import Rows
from whybox.core.stored import stored
from whybox.explain.adapter import ModelAdapter
from whybox.explain.arguments import require_choice
from whybox.explain.column_values import Centre, column_of, typical_value
from whybox.explain.effects.contrasts import Contrasts, Planner, holds_codes, sharing_replacements
from whybox.explain.engines.input_columns import completed
from whybox.explain.evaluator import Evaluator, mean_and_variance
from whybox.explain.grids import EffectCurve, axis_of, banded
from whybox.explain.linear.standard_errors import Inverse, NotValid, family_of, information_of

_COLUMNS = ["feature", "contrast", "estimate", "low", "high", "output", "row_error", "fit_error", "span"]
_NUDGE = 1e-6


@stored("marginal_effects")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MarginalEffects(TableResult):
    """Columns: feature, contrast, estimate, low, high, output, row_error, fit_error, span.

    The errors are the two parts of the standard error. `span` is a slope's standard deviation, and 1 for levels.
    """

    outputs: tuple[str, ...]
    prediction: np.ndarray  # (outputs,): the mean over the rows, or that of the typical row


@stored("marginal_means")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MarginalMeans(EffectCurve):
    """The mean prediction at each level, with an interval."""


def typical_row(evaluator: Evaluator, centre: Centre) -> pd.DataFrame:
    require_choice("centre", centre, ("mean", "median"))
    cells = []
    for _, column in evaluator.X.items():
        categorical = column.nunique() < 3 or holds_codes(evaluator, column)
        value = typical_value(column.astype("category") if categorical else column, evaluator.weights, centre)
        cells.append(column_of([value], column))
    return pd.concat(cells, axis=1)


def marginal_effects(
    data: Evaluator,
    features: Sequence[str | int] | None,
    at: Literal["rows", "mean", "median"],
    training: Rows | None,
    refits: Sequence[ModelAdapter],
    steps: Mapping[str, float] | None = None,
    references: Mapping[str, Any] | None = None,
) -> MarginalEffects:
    require_choice("at", at, ("rows", "mean", "median"))
    adapter = data.adapter
    evaluator = data if at == "rows" else Evaluator.of(adapter, typical_row(data, at), scale=data.scale)
    steps, references = (
        {data.column(name).name: value for name, value in (given or {}).items()} for given in (steps, references)
    )
    planner, averager = Planner(data, evaluator), Averager(evaluator, data, training, refits)
    planned = (
        contrasts
        for column in data.columns(features)
        for contrasts in planner.of(column, steps.get(column.name), references.get(column.name))
    )
    records = []
    for contrasts in sharing_replacements(planned):
        found = averager.differences(contrasts)
        band = banded(found.estimate, found.row_variance + found.fit_variance)
        numbers = np.dstack([*band.values(), np.sqrt(found.row_variance), np.sqrt(found.fit_variance)])
        records += [
            (contrasts.feature, label, *cell[:3], output, *cell[3:], contrasts.span)
            for label, cells in zip(contrasts.labels, numbers, strict=True)
            for output, cell in zip(adapter.outputs, cells, strict=True)
        ]
    return MarginalEffects(
        **data.about("average marginal effects" if at == "rows" else f"marginal effects at the {at} row"),
        notes=(averager.note, *planner.notes),
        table=pd.DataFrame(records, columns=_COLUMNS),
        prediction=evaluator.weights @ evaluator.on_scale(evaluator.bound.raw),
    )


def marginal_means(
    evaluator: Evaluator,
    feature: str | int,
    grid: Sequence[Any] | None,
    average: Literal["response", "link"],
    training: Rows | None,
    refits: Sequence[ModelAdapter],
) -> MarginalMeans:
    require_choice("average", average, ("response", "link"))
    adapter, column = evaluator.adapter, evaluator.column(feature)
    levels = evaluator.grid(column, grid, 20)
    averager = Averager(evaluator, evaluator, training, refits)
    indices = np.arange(len(levels.values))[:, None]
    each_level = Contrasts(str(column.name), levels.values.to_frame(), indices, (), evaluator.weights)
    found = averager.means(each_level, on_link=average == "link")
    band = banded(found.estimate, found.row_variance + found.fit_variance)
    if adapter.engine.task != "regression":
        band = {name: numbers.clip(0, 1) for name, numbers in band.items()}
    return MarginalMeans(
        **evaluator.about(
            f"marginal means, averaged as {adapter.link_scale if average == 'link' else evaluator.scale_name}"
        ),
        **band,
        notes=(averager.note, *levels.notes),
        axis=axis_of(column, levels.values, evaluator.weights),
    )


@dataclass(frozen=True)
class Averages:
    """Each field is (contrasts, outputs)."""

    estimate: np.ndarray
    row_variance: np.ndarray
    fit_variance: np.ndarray


class Averager:
    """Averages over the rows. The fit's variance comes from refits, or else from a regression's coefficients."""

    def __init__(
        self, evaluator: Evaluator, data: Evaluator, training: Rows | None, refits: Sequence[ModelAdapter]
    ) -> None:
        self._evaluator = evaluator
        self._refits = []
        self._regression: _Regression | None = None
        # X may be held-out rows, which say nothing of how many the fit had. Refits do.
        if training is not None or len(refits) < 2:
            with suppress(NotValid):
                self._regression = _Regression(data, evaluator, training)
        if self._regression is not None:
            stand_in = ", taking X for the training rows" if training is None else ""
            self.note = f"Intervals cover the sampling of rows and of the coefficients, by the delta method{stand_in}."
        elif len(refits) > 1:
            self._refits = [evaluator.using(refit, evaluator.scale) for refit in refits]
            self.note = (
                f"Intervals cover the sampling of rows and of the fit, by the jackknife over {len(refits)} refits."
            )
        elif len(evaluator.X) == 1:
            self.note = "One row has no sampling error, so the intervals have no width. Give refits to cover the fit."
        else:
            self.note = "Intervals cover the sampling of rows for this fitted model, not how another fit would differ."

    def differences(self, contrasts: Contrasts) -> Averages:
        """Each later set against the first, per unit of the run."""
        return self._averages(contrasts, against_first=True, on_link=False)

    def means(self, contrasts: Contrasts, on_link: bool) -> Averages:
        return self._averages(contrasts, against_first=False, on_link=on_link)

    def _averages(self, contrasts: Contrasts, against_first: bool, on_link: bool) -> Averages:
        shares = contrasts.weights / contrasts.weights.sum()
        run = np.broadcast_to(contrasts.run, shares.shape)
        mean_run, groups = shares @ run, self._evaluator.rows.groups

        def measure(evaluator: Evaluator) -> tuple[np.ndarray, ...]:
            found = []
            first: tuple[Any, Any] = (0.0, 0.0)
            for index, (terms, gradient) in enumerate(self._sets(evaluator, contrasts, shares, on_link)):
                if against_first and not index:
                    first = terms, gradient
                    continue
                rise = terms - first[0]
                estimate = shares @ rise / mean_run
                # A ratio of two means, so a row's influence is its rise beyond what its run accounts for.
                variance = mean_and_variance((rise - run[:, None] * estimate) / mean_run, shares, groups)[1]
                found.append((estimate, variance, (gradient - first[1]) / mean_run))
            return tuple(map(np.array, zip(*found, strict=True)))

        estimate, row_variance, gradient = measure(self._evaluator)
        fit_variance = np.zeros_like(estimate)
        if self._regression is not None:
            fit_variance[:, 0] = ((gradient @ self._regression.covariance) * gradient).sum(axis=1).clip(0)
        elif self._refits:
            fit_variance = (len(self._refits) - 1) * np.var([measure(each)[0] for each in self._refits], axis=0)
        return Averages(estimate, row_variance, fit_variance)

    def _sets(
        self, evaluator: Evaluator, contrasts: Contrasts, shares: np.ndarray, on_link: bool
    ) -> Iterator[tuple[np.ndarray, Any]]:
        """Per set: terms (rows, outputs) whose mean is the estimate, and that mean's gradient in the coefficients."""
        sets = evaluator.each_raw(contrasts.replacements, contrasts.indices, [contrasts.feature])
        for indices, raw in zip(contrasts.indices, sets, strict=True):
            at = (shares @ raw)[None] if on_link else raw
            terms = evaluator.on_scale(at) + (_slope(evaluator, at, raw - at) if on_link else 0)
            gradient: Any = 0.0
            if self._regression is not None:
                gradient = self._regression.gradient(contrasts, indices, shares * _slope(evaluator, at, 1.0)[:, 0])
            yield terms, gradient


def _slope(evaluator: Evaluator, at: np.ndarray, direction: Any) -> np.ndarray:
    """The derivative of the evaluator's scale in a direction on the raw scale."""
    nudge = _NUDGE * max(1.0, float(np.abs(at).max()))
    return (evaluator.on_scale(at + nudge * direction) - evaluator.on_scale(at - nudge * direction)) / (2 * nudge)


class _Regression:
    """The coefficients' covariance in an unpenalised linear or binary logistic fit. Raises NotValid for others."""

    def __init__(self, data: Evaluator, evaluator: Evaluator, training: Rows | None) -> None:
        adapter = data.adapter
        if adapter.encoding is None or adapter.engine.path != "linear":
            raise NotValid("the estimator's own columns are not known")
        if adapter.encoding.is_calibrated:
            raise NotValid("its probabilities are calibrated")
        self._encoding, self._X, estimator = adapter.encoding, evaluator.X, adapter.encoding.estimator
        family = family_of(estimator)
        logistic = family == "logistic" and adapter.engine.task == "binary" and estimator.class_weight is None
        if not logistic and (family != "normal" or training is None):
            raise NotValid("it is neither least squares with its training rows, nor binary logistic")
        fitted = data if training is None else Evaluator(adapter, training)
        encoded, mean = self._encoding.encode(fitted.X), adapter.engine.link.response(fitted.bound.raw)
        self._centre = encoded.mean(axis=0) * estimator.fit_intercept  # keeps columns such as years well conditioned
        design = self._designed(encoded)
        inverse = Inverse(information_of(family, design, mean, np.ones(len(design))))
        self.covariance = inverse.matrix
        if training is not None and not logistic:
            if (spare := len(design) - inverse.rank) < 1:
                raise NotValid("the model has as many coefficients as rows")
            self.covariance *= np.sum((training.y - mean[:, 0]) ** 2) / spare
        self._design = design if fitted is evaluator else self._designed(self._encoding.encode(evaluator.X))
        self._replacements, self._replaced_design = None, design

    def gradient(self, contrasts: Contrasts, indices: np.ndarray, pull: np.ndarray) -> np.ndarray:
        """Of `pull @ raw predictions` in the coefficients, where the rows take these replacements' values."""
        if (replacements := contrasts.replacements) is not self._replacements:
            whole = completed(replacements, list(replacements), self._X)
            self._replacements, self._replaced_design = replacements, self._designed(self._encoding.encode(whole))
        owned = np.append(self._encoding.owners == self._X.columns.get_loc(contrasts.feature), False)
        gradient = pull @ self._design
        gradient[owned] = (
            np.bincount(np.broadcast_to(indices, pull.shape), pull, len(replacements)) @ self._replaced_design[:, owned]
        )
        return gradient

    def _designed(self, encoded: np.ndarray) -> np.ndarray:
        """The centred columns, and last the intercept's."""
        intercept = np.full(len(encoded), float(self._encoding.estimator.fit_intercept))
        return np.column_stack([encoded - self._centre, intercept])
