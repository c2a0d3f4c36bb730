"""The scales on which models add up."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit, softmax


@dataclass(frozen=True)
class Link:
    """From the scale on which a model adds up ("raw") to probabilities or the target's unit ("response")."""

    scale: str  # the raw scale's name: "log-odds", "probability", "prediction", "log of the prediction", ...
    response: Callable[[np.ndarray], np.ndarray]  # on arrays whose last axis is the outputs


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
    return Link("log-odds", expit if outputs == 1 else partial(softmax, axis=-1))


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
        Link("log-odds", partial(softmax, axis=-1)),
        Link("log-odds", _shares_of_logistic),
        Link(f"log-odds / {slope:g}", partial(_logistic, slope=slope)),
        Link("log of the prediction", np.exp),
        Link("square root of the prediction", _signed_square),
        Link("inverse softplus of the prediction", partial(np.logaddexp, 0.0)),
    ]
