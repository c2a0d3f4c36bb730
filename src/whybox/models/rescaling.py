"""Keeping what single precision would lose of a regression target, and naming the features that lose by it."""

import re

import numpy as np
import pandas as pd

from whybox.core.findings import Finding
from whybox.models.candidates import Candidate
from whybox.models.encoding import distinct_quantiles, is_flattened, power_of_two, rescaling_for
from whybox.models.settings import BASELINE

# Tree libraries take a gain under about 1e-6 for none, and square the target in single precision.
MIN_SPREAD, MAX_SPREAD = 2.0**-10, 2.0**40
MAX_MEAN_TO_SPREAD = 2.0**12
_LOSS_KEYS = ("objective", "criterion", "loss_function")
_RELATIVE_LOSS = re.compile("poisson|gamma|tweedie|mape|squaredlog", re.IGNORECASE)


def target_rescaling(candidate: Candidate, y: np.ndarray) -> tuple[float, float] | None:
    """The offset and scale with which a built-in tree model can learn this target. None if it can as it is."""
    if not candidate.built_in or candidate.name in (BASELINE, "linear") or not np.ptp(y):
        return None
    mean, spread = float(y.mean()), float((y / np.ptp(y)).std() * np.ptp(y))
    # A loss of ratios would be another loss after a shift.
    relative = any(_RELATIVE_LOSS.search(str(candidate.params.get(key))) for key in _LOSS_KEYS)
    shifted = abs(mean) > MAX_MEAN_TO_SPREAD * spread and not relative
    if not shifted and MIN_SPREAD <= spread <= MAX_SPREAD:
        return None
    scale = power_of_two(spread)
    return round(mean / scale) * scale if shifted else 0.0, scale


def precision_findings(X: pd.DataFrame) -> list[Finding]:
    """The numeric features whose values no single shift and scale keeps apart for tree models."""
    findings = []
    for name in X.select_dtypes("float"):
        quantiles = distinct_quantiles(X[name].to_numpy())
        rescaling = rescaling_for(quantiles)
        if rescaling and is_flattened((quantiles - rescaling[0]) / rescaling[1], min_steps=1):
            message = (
                f"Many values of {name!r} differ by too little for their size, so tree models, which compute in "
                "single precision, take them as equal. Transform the column, or split it in two."
            )
            findings.append(Finding("precision_lost", "warning", message, (name,)))
    return findings
