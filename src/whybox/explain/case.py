"""What a run hands to the methods, and the settings that choose what they look at."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from whybox.core.metrics import Metric
from whybox.explain.settings import ExplainSettings

if TYPE_CHECKING:
    from whybox.explain.explainer import Explainer


@dataclass(frozen=True)
class Trial:
    """A fitted model with some rows. y holds class positions or numbers."""

    explainer: "Explainer"
    X: pd.DataFrame
    y: np.ndarray
    weights: np.ndarray | None = None
    segments: pd.DataFrame | None = None  # the columns to score by, also ones that the model does not use
    groups: np.ndarray | None = None  # equal for rows that are not independent, such as those of one customer


@dataclass(frozen=True)
class Case:
    """Everything that is known about the model that a run explains."""

    held_out: Trial  # the model, with rows that it has never seen
    training: Trial | None  # the model, with its training rows; None for a model trained elsewhere
    folds: tuple[Trial, ...]  # its cross-validation refits, each with its out-of-fold rows; may be empty
    out_of_fold: bool  # too few held-out rows: scores and importances come from the folds
    metric: Metric
    settings: ExplainSettings
    seed: int
