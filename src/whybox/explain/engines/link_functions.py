"""The scales on which models add up."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit, logit, softmax

Curve = Callable[[np.ndarray], np.ndarray]

BEFORE_SOFTMAX = "pre-softmax score"


@dataclass(frozen=True)
class Link:
    """From the scale on which a model adds up ("raw") to probabilities or the target's unit ("response")."""

    scale: str  # the raw scale's name: "log-odds", "probability", "prediction", "log of the prediction", ...
    response: Curve  # on arrays whose last axis is the outputs

    @property
    def curve(self) -> Curve | None:
        """None where the raw scale is the response itself."""
        return None if self.response is _unchanged else self.response


def _unchanged(raw: np.ndarray) -> np.ndarray:
    return raw


def _logistic(raw: np.ndarray, slope: float) -> np.ndarray:
    return expit(slope * raw)


def _shares_of_logistic(raw: np.ndarray) -> np.ndarray:
    each = expit(raw)
    return each / each.sum(axis=-1, keepdims=True)


def _signed_square(raw: np.ndarray) -> np.ndarray:
    return raw * np.abs(raw)


def identity(scale: str) -> Link:
    return Link(scale, _unchanged)


def log_odds(outputs: int) -> Link:
    """With several outputs only the differences between the scores are log-odds."""
    return Link("log-odds", expit) if outputs == 1 else Link(BEFORE_SOFTMAX, partial(softmax, axis=-1))


def squashed(outputs: int) -> Link:
    """For a classifier that has scores and no probabilities: keeps their order and the winning class."""
    return Link("decision score", log_odds(outputs).response)


def between(margin: np.ndarray | None, response: np.ndarray, plain_scale: str, slope: float) -> Link | None:
    """The link that takes these margins to this response, if there is one."""
    if margin is None or margin.shape != response.shape:
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        for link in _candidates(plain_scale, slope):
            if np.allclose(link.response(margin), response, rtol=1e-5, atol=1e-6 * np.abs(response).max()):
                return link
    return None


def _candidates(plain_scale: str, slope: float) -> list[Link]:
    """Every link that the supported libraries use. `slope` is that of the model's logistic curve."""
    return [
        identity(plain_scale),
        Link("log-odds", expit),
        Link(BEFORE_SOFTMAX, partial(softmax, axis=-1)),
        Link("log-odds", _shares_of_logistic),
        Link(f"log-odds / {slope:g}", partial(_logistic, slope=slope)),
        Link("log of the prediction", np.exp),
        Link("square root of the prediction", _signed_square),
        Link("inverse softplus of the prediction", partial(np.logaddexp, 0.0)),
    ]


def chained(first: Curve | None, second: Curve) -> Curve:
    return second if first is None else partial(_in_turn, first, second)


def _in_turn(first: Curve, second: Curve, raw: np.ndarray) -> np.ndarray:
    return second(first(raw))


# What people do to a target, each with the way there from the target's unit.
_TRANSFORMATIONS: tuple[tuple[Link, Curve], ...] = (
    (Link("log of the prediction", np.exp), np.log),
    (Link("log of 1 + the prediction", np.expm1), np.log1p),
    (Link("log10 of the prediction", partial(np.power, 10.0)), np.log10),
    (Link("square root of the prediction", np.square), np.sqrt),
    (Link("log-odds", expit), logit),
)


def undone(response: np.ndarray, plain_scale: str) -> Iterator[tuple[Link, np.ndarray]]:
    """Each link that could have given this response, with the raw predictions that it would have taken."""
    for link, inverse in ((identity(plain_scale), _unchanged), *_TRANSFORMATIONS):
        with np.errstate(divide="ignore", invalid="ignore"):
            raw = inverse(response)
        if np.isfinite(raw).all():
            yield link, raw


def name_of(curve: Curve) -> str:
    """The scale from which this curve leads to the prediction."""
    raw = np.array([[0.25], [0.5], [2.0]])
    found = _tried(curve, raw)
    names = (link.scale for link, _ in _TRANSFORMATIONS if np.allclose(link.response(raw), found))
    return next(names, "transformed prediction")


def line_of(curve: Curve) -> tuple[float, float] | None:
    """The slope and intercept, if the curve is straight both near zero and far from it."""
    raw = np.array([[0.0], [1.0], [0.3], [-1e9], [1e9]])
    found = _tried(curve, raw)[:, 0]
    with np.errstate(invalid="ignore"):
        slope = (found[-1] - found[-2]) / 2e9
        straight = np.isfinite(found).all() and np.allclose(found, found[0] + slope * raw[:, 0], rtol=1e-9, atol=0)
    return (float(slope), float(found[0])) if straight else None


def _tried(curve: Curve, raw: np.ndarray) -> np.ndarray:
    """The user's function is asked far outside its range, where a complaint only means that it has no value."""
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        try:
            return curve(raw)
        except ValueError:
            return np.full(raw.shape, np.nan)
