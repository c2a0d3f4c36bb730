"""The warning that a run gives of probabilities that the scored rows do not bear out."""

from collections.abc import Iterator

import numpy as np

from whybox.core.findings import Finding
from whybox.core.weighting import Z95
from whybox.explain.diagnostics import Calibration

MAX_MISCALIBRATION, SIGMAS = 0.05, 3.5  # in any one bin


def calibration_findings(calibration: Calibration, is_calibrated: bool) -> Iterator[Finding]:
    table = calibration.table
    distance, error = (table["observed"] - table["predicted"]).abs(), (table["high"] - table["low"]) / (2 * Z95)
    clear = distance[distance > np.maximum(MAX_MISCALIBRATION, SIGMAS * error)]
    if len(clear):
        worst = table.loc[clear.idxmax()]
        message = (
            f"{'Even after calibration, the' if is_calibrated else 'The'} probabilities are off: in "
            f"{worst['rows']:,} rows that are given {worst['predicted']:.2f} for {worst['output']!r}, the observed "
            f"rate is {worst['observed']:.2f}. The mean calibration error is {calibration.error:.3f}."
        )
        yield Finding("badly_calibrated", "warning", message, value=float(clear.max()), limit=MAX_MISCALIBRATION)
