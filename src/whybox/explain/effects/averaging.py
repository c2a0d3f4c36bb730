"""Averages of predictions under contrasts, with their variance from the rows and from the fit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from whybox.explain.effects.contrasts import Contrasts
from whybox.explain.effects.probe import Probe, mean_and_variance
from whybox.explain.engines.columns import completed
from whybox.explain.subject import Subject

_NUDGE = 1e-6


@dataclass(frozen=True)
class Averages:
    """Each field is (contrasts, outputs)."""

    estimate: np.ndarray
    row_variance: np.ndarray
    fit_variance: np.ndarray


class Averager:
    """Averages over a probe's rows. The fit's variance comes from refits, or else from a regression's coefficients."""

    def __init__(self, probe: Probe, data: Probe, training: Sequence[Any] | None, refits: Sequence[Subject]) -> None:
        self._probe = probe
        self._covariance, self.note = _coefficient_covariance(data, training)
        self._refits = []
        if self._covariance is not None:
            self._design = _design(probe.subject, probe.X)
        elif len(refits) > 1:
            self._refits = [Probe(refit, probe.X, probe.weights, probe.scale) for refit in refits]
            self.note = (
                f"Intervals cover the sampling of rows and of the fit, by the jackknife over {len(refits)} refits."
            )

        elif len(probe.X) == 1:
            self.note = "One row has no sampling error, so the intervals have no width. Give refits to cover the fit."

    def differences(self, contrasts: Contrasts) -> Averages:
        """Each later set against the first, per unit of the run."""
        return self._averages(contrasts, against_first=True, on_link=False)

    def means(self, contrasts: Contrasts, on_link: bool) -> Averages:
        return self._averages(contrasts, against_first=False, on_link=on_link)

    def _averages(self, contrasts: Contrasts, against_first: bool, on_link: bool) -> Averages:
        shares = contrasts.weights / contrasts.weights.sum()
        run = np.broadcast_to(contrasts.run, shares.shape)
        mean_run = shares @ run

        def measure(probe: Probe, with_gradient: bool) -> tuple[np.ndarray, ...]:
            found = []
            first: tuple[Any, Any] = (0.0, 0.0)
            for index, (terms, gradient) in enumerate(self._sets(probe, contrasts, shares, on_link, with_gradient)):
                if against_first and not index:
                    first = terms, gradient
                    continue
                rise = terms - first[0]
                estimate = shares @ rise / mean_run
                # A ratio of two means, so a row's influence is its rise beyond what its run accounts for.
                variance = mean_and_variance((rise - run[:, None] * estimate) / mean_run, shares)[1]
                found.append((estimate, variance, (gradient - first[1]) / mean_run))
            return tuple(map(np.array, zip(*found, strict=True)))

        estimate, row_variance, gradient = measure(self._probe, self._covariance is not None)
        fit_variance = np.zeros_like(estimate)
        if self._covariance is not None:
            fit_variance[:, 0] = ((gradient @ self._covariance) * gradient).sum(axis=1).clip(0)
        elif self._refits:
            fit_variance = (len(self._refits) - 1) * np.var([measure(each, False)[0] for each in self._refits], axis=0)
        return Averages(estimate, row_variance, fit_variance)

    def _sets(
        self, probe: Probe, contrasts: Contrasts, shares: np.ndarray, on_link: bool, with_gradient: bool
    ) -> Iterator[tuple[np.ndarray, Any]]:
        """Per set: terms (rows, outputs) whose mean is the estimate, and that mean's gradient in the coefficients."""
        if with_gradient:
            assert probe.subject.encoding is not None
            names = list(contrasts.donors)
            owned = np.append(probe.subject.encoding.owners == probe.X.columns.get_loc(names[0]), False)
            donated = _design(probe.subject, completed(contrasts.donors, names, probe.X))[:, owned]
        for picks, raw in zip(contrasts.picks, probe.each_raw(contrasts.donors, contrasts.picks), strict=True):
            at = (shares @ raw)[None] if on_link else raw
            terms = probe.on_scale(at) + (_slope(probe, at, raw - at) if on_link else 0)
            gradient: Any = 0.0
            if with_gradient:
                pull = shares * _slope(probe, at, 1.0)[:, 0]
                gradient = pull @ self._design
                gradient[owned] = np.bincount(np.broadcast_to(picks, pull.shape), pull, len(donated)) @ donated
            yield terms, gradient


def _slope(probe: Probe, at: np.ndarray, direction: Any) -> np.ndarray:
    """The derivative of the probe's scale in a direction on the raw scale."""
    nudge = _NUDGE * max(1.0, float(np.abs(at).max()))
    return (probe.on_scale(at + nudge * direction) - probe.on_scale(at - nudge * direction)) / (2 * nudge)


def _design(subject: Subject, X: Any) -> np.ndarray:
    """The encoded columns, and last the intercept's."""
    assert subject.encoding is not None
    intercept = np.full(len(X), float(subject.encoding.estimator.fit_intercept))
    return np.column_stack([subject.encoding.encode(X), intercept])


def _coefficient_covariance(probe: Probe, training: Sequence[Any] | None) -> tuple[np.ndarray | None, str]:
    """The inverse information of an unpenalised linear or binary logistic regression, and a sentence on it."""
    subject = probe.subject
    rows_only = "Intervals cover the sampling of rows for this fitted model, not how another fit would differ."
    estimator: Any = subject.encoding.estimator if subject.encoding and subject.engine.path == "linear" else None
    kind = type(estimator).__name__
    logistic = kind == "LogisticRegression" and (estimator.C >= 1e8 or getattr(estimator, "penalty", "") is None)
    if logistic and subject.engine.task == "binary" and estimator.class_weight is None:
        X = probe.X if training is None else subject.table(training[0])
        chance = subject.engine.response(X)[:, 0]
        design, information, noise = _design(subject, X), chance * (1 - chance), 1.0
    elif kind == "LinearRegression" and not estimator.positive and training is not None:
        X = subject.table(training[0])
        design, information = _design(subject, X), np.ones(len(X))
        if (spare := len(X) - np.linalg.matrix_rank(design)) < 1:
            return None, rows_only
        noise = np.sum((subject.truth(training[1]) - subject.engine.response(X)[:, 0]) ** 2) / spare
    else:
        return None, rows_only
    gram = design.T @ (information[:, None] * design)
    size = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    sizes = np.outer(size, size)
    stand_in = ", taking X for the training rows" if training is None else ""
    return (
        noise * np.linalg.pinv(gram / sizes, rcond=1e-13, hermitian=True) / sizes,
        f"Intervals cover the sampling of rows and of the coefficients, by the delta method{stand_in}.",
    )
