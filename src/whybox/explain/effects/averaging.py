"""Averages of predictions under contrasts, with their variance from the rows and from the fit."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from whybox.explain.adapter import ModelAdapter
from whybox.explain.effects.contrasts import Contrasts
from whybox.explain.effects.probe import Probe, mean_and_variance
from whybox.explain.engines.input_columns import completed
from whybox.explain.linear.standard_errors import Inverse, NotValid, family_of, information_of

_NUDGE = 1e-6


@dataclass(frozen=True)
class Averages:
    """Each field is (contrasts, outputs)."""

    estimate: np.ndarray
    row_variance: np.ndarray
    fit_variance: np.ndarray


class Averager:
    """Averages over a probe's rows. The fit's variance comes from refits, or else from a regression's coefficients."""

    def __init__(
        self, probe: Probe, data: Probe, training: Sequence[Any] | None, refits: Sequence[ModelAdapter]
    ) -> None:
        self._probe = probe
        self._refits = []
        self._regression: _Regression | None = None
        # X may be held-out rows, which say nothing of how many the fit had. Refits do.
        if training is not None or len(refits) < 2:
            with suppress(NotValid):
                self._regression = _Regression(data, probe, training)
        if self._regression is not None:
            stand_in = ", taking X for the training rows" if training is None else ""
            self.note = f"Intervals cover the sampling of rows and of the coefficients, by the delta method{stand_in}."
        elif len(refits) > 1:
            self._refits = [Probe(refit, probe.X, probe.weights, probe.scale) for refit in refits]
            self.note = (
                f"Intervals cover the sampling of rows and of the fit, by the jackknife over {len(refits)} refits."
            )
        elif len(probe.X) == 1:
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
        mean_run = shares @ run

        def measure(probe: Probe) -> tuple[np.ndarray, ...]:
            found = []
            first: tuple[Any, Any] = (0.0, 0.0)
            for index, (terms, gradient) in enumerate(self._sets(probe, contrasts, shares, on_link)):
                if against_first and not index:
                    first = terms, gradient
                    continue
                rise = terms - first[0]
                estimate = shares @ rise / mean_run
                # A ratio of two means, so a row's influence is its rise beyond what its run accounts for.
                variance = mean_and_variance((rise - run[:, None] * estimate) / mean_run, shares)[1]
                found.append((estimate, variance, (gradient - first[1]) / mean_run))
            return tuple(map(np.array, zip(*found, strict=True)))

        estimate, row_variance, gradient = measure(self._probe)
        fit_variance = np.zeros_like(estimate)
        if self._regression is not None:
            fit_variance[:, 0] = ((gradient @ self._regression.covariance) * gradient).sum(axis=1).clip(0)
        elif self._refits:
            fit_variance = (len(self._refits) - 1) * np.var([measure(each)[0] for each in self._refits], axis=0)
        return Averages(estimate, row_variance, fit_variance)

    def _sets(
        self, probe: Probe, contrasts: Contrasts, shares: np.ndarray, on_link: bool
    ) -> Iterator[tuple[np.ndarray, Any]]:
        """Per set: terms (rows, outputs) whose mean is the estimate, and that mean's gradient in the coefficients."""
        sets = probe.each_raw(contrasts.replacements, contrasts.indices, [contrasts.feature])
        for indices, raw in zip(contrasts.indices, sets, strict=True):
            at = (shares @ raw)[None] if on_link else raw
            terms = probe.on_scale(at) + (_slope(probe, at, raw - at) if on_link else 0)
            gradient: Any = 0.0
            if self._regression is not None:
                gradient = self._regression.gradient(contrasts, indices, shares * _slope(probe, at, 1.0)[:, 0])
            yield terms, gradient


def _slope(probe: Probe, at: np.ndarray, direction: Any) -> np.ndarray:
    """The derivative of the probe's scale in a direction on the raw scale."""
    nudge = _NUDGE * max(1.0, float(np.abs(at).max()))
    return (probe.on_scale(at + nudge * direction) - probe.on_scale(at - nudge * direction)) / (2 * nudge)


class _Regression:
    """The coefficients' covariance in an unpenalised linear or binary logistic fit. Raises NotValid for others."""

    def __init__(self, data: Probe, probe: Probe, training: Sequence[Any] | None) -> None:
        adapter = data.adapter
        if adapter.encoding is None or adapter.engine.path != "linear":
            raise NotValid("the estimator's own columns are not known")
        self._encoding, self._X, estimator = adapter.encoding, probe.X, adapter.encoding.estimator
        family = family_of(estimator)
        logistic = family == "logistic" and adapter.engine.task == "binary" and estimator.class_weight is None
        if not logistic and (family != "normal" or training is None):
            raise NotValid("it is neither least squares with its training rows, nor binary logistic")
        fitted = data if training is None else Probe(adapter, training[0])
        encoded, mean = self._encoding.encode(fitted.X), adapter.engine.link.response(fitted.rows.raw)
        self._centre = encoded.mean(axis=0) * estimator.fit_intercept  # keeps columns such as years well conditioned
        design = self._designed(encoded)
        inverse = Inverse(information_of(family, design, mean, np.ones(len(design))))
        self.covariance = inverse.matrix
        if training is not None and not logistic:
            if (spare := len(design) - inverse.rank) < 1:
                raise NotValid("the model has as many coefficients as rows")
            self.covariance *= np.sum((adapter.truth(training[1]) - mean[:, 0]) ** 2) / spare
        self._design = design if fitted is probe else self._designed(self._encoding.encode(probe.X))
        self._donors, self._donated = None, design

    def gradient(self, contrasts: Contrasts, indices: np.ndarray, pull: np.ndarray) -> np.ndarray:
        """Of `pull @ raw predictions` in the coefficients, where the rows take these donors' values."""
        if (replacements := contrasts.replacements) is not self._donors:
            whole = completed(replacements, list(replacements), self._X)
            self._donors, self._donated = replacements, self._designed(self._encoding.encode(whole))
        owned = np.append(self._encoding.owners == self._X.columns.get_loc(contrasts.feature), False)
        gradient = pull @ self._design
        gradient[owned] = (
            np.bincount(np.broadcast_to(indices, pull.shape), pull, len(replacements)) @ self._donated[:, owned]
        )
        return gradient

    def _designed(self, encoded: np.ndarray) -> np.ndarray:
        """The centred columns, and last the intercept's."""
        intercept = np.full(len(encoded), float(self._encoding.estimator.fit_intercept))
        return np.column_stack([encoded - self._centre, intercept])
