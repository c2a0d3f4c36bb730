"""Standard errors of an unpenalised linear, logistic or Poisson fit, where they are valid.

The tests hold these against statsmodels. It is not used here, because it takes four times as long or more, needs the
whole encoded table in memory, and gives finite errors for coefficients that an exact dependency leaves undetermined.
"""

import numpy as np
from scipy import linalg, special

from whybox.core.rows import Rows, WeightedRows
from whybox.core.weighting import CELLS_PER_BLOCK, MIN_INTERVAL_ROWS, standardised
from whybox.explain.adapter import ModelAdapter

MAX_PARAMETERS = 2000
CONVERGED = 0.1  # how far the fit may lie from the optimum, in standard errors


class NotValid(Exception):
    """Why a fit has no standard errors, in words that follow "because"."""


class Inverse:
    """The inverse of an information matrix, over the directions that no exact dependency leaves open."""

    def __init__(self, information: np.ndarray) -> None:
        scaled, self._spread = standardised(information)
        self._spread[self._spread == 0] = 1
        strengths, axes = linalg.eigh(scaled)
        known = strengths > 1e-11 * strengths[-1]
        self._unknown, basis = axes[:, ~known], axes[:, known] / self._spread[:, None]
        self.matrix, self.rank = basis / strengths[known] @ basis.T, int(known.sum())

    def determines(self, combinations: np.ndarray) -> np.ndarray:
        scaled = combinations / self._spread
        return linalg.norm(scaled @ self._unknown, axis=1) < 1e-5 * linalg.norm(scaled, axis=1)


class Inference:
    """The covariance of the estimator's coefficients: the inverse information, or the HC1 sandwich."""

    def __init__(self, adapter: ModelAdapter, sample: WeightedRows, robust: bool) -> None:
        if adapter.encoding is None or adapter.engine.path != "linear":
            raise NotValid("the estimator's own columns are not known")
        if adapter.encoding.is_calibrated:
            raise NotValid("its probabilities are calibrated")
        estimator, self._outputs = adapter.encoding.estimator, len(adapter.outputs)
        family = family_of(estimator)
        if not isinstance(sample, Rows):
            raise NotValid("y was not given")
        self._intercept = int(estimator.fit_intercept)
        size = (len(adapter.encoding.owners) + self._intercept) * self._outputs
        if size > MAX_PARAMETERS:
            raise NotValid(f"the model has more than {MAX_PARAMETERS:,} coefficients")
        robust = robust or sample.weights is not None

        information, meat, gradient = np.zeros((size, size)), np.zeros((size, size)), np.zeros(size)
        weights, squares, step = sample.shares * len(sample), 0.0, max(256, CELLS_PER_BLOCK // size)
        slopes = np.reshape(estimator.coef_, (self._outputs, -1)).T
        for start in range(0, len(sample), step):
            X, y, w = sample.X.iloc[start : start + step], sample.y[start : start + step], weights[start : start + step]
            encoded = adapter.encoding.encode(X)
            if start == 0:
                # With an intercept, centring changes no slope, and keeps columns such as years well conditioned.
                centre = encoded.mean(axis=0) * self._intercept
            Z = np.hstack([np.ones((len(X), self._intercept)), encoded - centre])
            mean = adapter.engine.link.response(encoded @ slopes + estimator.intercept_)
            residual = (y[:, None] if self._outputs == 1 else np.eye(self._outputs)[y]) - mean
            information += information_of(family, Z, mean, w)
            scores = ((residual * w[:, None])[:, :, None] * Z[:, None]).reshape(len(Z), size)
            gradient += scores.sum(axis=0)
            squares += float(w @ residual[:, 0] ** 2)
            if robust:
                meat += scores.T @ scores

        self._inverse = Inverse(information)
        inverse = self._inverse.matrix
        spare = len(sample) - self._inverse.rank / max(self._outputs - 1, 1)
        if spare < 1:
            raise NotValid("the model has as many coefficients as rows")
        if sample.weights is not None and sample.effective_rows < max(MIN_INTERVAL_ROWS, len(sample) - spare + 1):
            raise NotValid(f"the weights are so unequal that the rows count as {sample.effective_rows:.1f}")
        dispersion = squares / spare if family == "normal" else 1.0
        if not gradient @ inverse @ gradient < CONVERGED**2 * dispersion:
            raise NotValid("the fit is not the optimum for these rows and weights: give those it was trained on")
        if family == "logistic" and squares < 1e-3:
            raise NotValid("the features separate the classes perfectly")
        self._covariance = inverse @ meat @ inverse * len(sample) / spare if robust else inverse * dispersion
        self._freedom = spare if family == "normal" else np.inf
        self.note = f"Standard errors are {'sandwich (HC1)' if robust else 'classical'}, and assume independent rows."

    def errors(self, contrasts: np.ndarray) -> np.ndarray:
        """(contrasts, outputs). NaN for one that an exact dependency between columns leaves undetermined."""
        contrasts = np.hstack([np.zeros((len(contrasts), self._intercept)), contrasts])
        errors = []
        # The coefficients of several classes are fixed only relative to their mean.
        for mix in np.eye(self._outputs) - (1 / self._outputs if self._outputs > 1 else 0):
            full = np.kron(mix, contrasts)
            determined = self._inverse.determines(full)
            errors.append(np.where(determined, np.sqrt((full @ self._covariance * full).sum(axis=1).clip(0)), np.nan))
        return np.column_stack(errors)

    def tests(self, estimates: np.ndarray, errors: np.ndarray) -> dict[str, np.ndarray]:
        freedom = min(self._freedom, 1e12)
        margin = errors * special.stdtrit(freedom, 0.975)
        with np.errstate(divide="ignore", invalid="ignore"):
            p_value = 2 * special.stdtr(freedom, -np.abs(estimates) / errors)
        return {"se": errors, "p_value": p_value, "low": estimates - margin, "high": estimates + margin}


def family_of(estimator: object) -> str:
    """One of "normal", "logistic" and "poisson". Raises NotValid for another fit, or a penalised one."""
    kind, given = type(estimator).__name__, vars(estimator)
    if kind == "LogisticRegression":
        # scikit-learn 1.10 replaces C, which then holds a word, by its inverse alpha.
        alpha = given["alpha"] if isinstance(given.get("C", ""), str) else 1 / given["C"]
        family, penalised = "logistic", alpha > 1e-8 and given.get("penalty", "l2") is not None
    elif kind in ("LinearRegression", "Ridge", "PoissonRegressor"):
        family = "poisson" if kind == "PoissonRegressor" else "normal"
        penalised = bool(np.any(given.get("alpha", 0)) or given.get("positive"))
    else:
        raise NotValid(f"{kind} is not an unpenalised least-squares, logistic or Poisson fit")
    if penalised:
        raise NotValid("the fit is penalised or constrained, which biases its coefficients")
    return family


def information_of(family: str, Z: np.ndarray, mean: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Fisher's information at a dispersion of one, from the design Z and the predicted means (rows, outputs)."""

    def weighted(variance: np.ndarray | float) -> np.ndarray:
        return Z.T @ (Z * (weights * variance)[:, None])

    if family != "logistic":
        return weighted(1.0 if family == "normal" else mean[:, 0])
    classes = range(mean.shape[1])
    return np.block([[weighted(mean[:, k] * ((k == m) - mean[:, m])) for m in classes] for k in classes])
