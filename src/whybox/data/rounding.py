"""Round numbers to stand in for values that are some row's own."""

import numpy as np

from whybox.data.labels import MIN_SHOWN_ROWS


def rounded(values: np.ndarray, precision: np.ndarray | float) -> np.ndarray:
    """Each value to the power of ten at or below its precision. A precision of 0 leaves it as it is."""
    values, precision = np.broadcast_arrays(np.asarray(values, float), precision)
    return np.array(
        [
            round(float(value), -int(np.floor(np.log10(step)))) if 0 < step < np.inf else value
            for value, step in zip(values, precision, strict=True)
        ]
    )


def rounded_grid(points: np.ndarray) -> np.ndarray:
    """Distinct numbers, each rounded as far as it can be and stay well clear of the nearest other."""
    distances = np.abs(points[:, None] - points)
    nearest = np.where(distances > 0, distances, np.inf).min(axis=1, initial=np.inf)
    return rounded(points, np.where(np.isfinite(nearest), nearest, np.abs(points)) / 2)


def rounded_quantiles(quantiles: np.ndarray, rows: float) -> np.ndarray:
    """Evenly spaced quantiles without the outermost rows, each rounded to the range that a few rows around it span.

    A value that many rows share spans no range, and so stays exact.
    """
    last = len(quantiles) - 1
    reach = int(np.clip(np.ceil(MIN_SHOWN_ROWS * last / max(rows, 1)), 1, last // 2))
    widths = quantiles[reach:] - quantiles[:-reach]
    places = np.arange(last + 1).clip(reach, last - reach)
    precision = [widths[place - reach : place + 1].min() for place in places]
    return np.sort(rounded(quantiles[places], np.array(precision)))
