"""Thresholds and damping, from scores beside the truth.

``truth`` has the shape of ``scores``: 1 for present, -1 for absent and 0 for unknown.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.special import expit

from kagkeras.birds.metric import f1_by_row

_GRID = expit(np.linspace(-4, 5, 73))
_SMOOTHING = 5
_LEAST_TOLERANCE = 0.005
_LEAST_CASES = 15
_LEAST_FALSE_ALARMS = 5
_MOST_DAMPING = 0.1


class Thresholds(NamedTuple):
    """The two ends of the flat top of a validation curve, and its middle."""

    generous: float
    balanced: float
    cautious: float


def choose_thresholds(scores: np.ndarray, truth: np.ndarray) -> Thresholds:
    """Thresholds from the flat part of the row-wise F1 curve. Its very peak is mostly luck.

    Examples
    --------
    >>> found = choose_thresholds(np.array([[0.9], [0.1]]), np.array([[1], [-1]]))
    >>> 0.1 < found.generous < found.balanced < found.cautious < 0.9
    True
    """
    rows = np.array([f1_by_row(truth, scores >= threshold) for threshold in _GRID])
    curve = rows.mean(axis=1)
    # Half a standard error, since neighbouring thresholds share most of their luck.
    return _flat_top(curve, rows[curve.argmax()].std() / np.sqrt(len(truth)) / 2)


def species_thresholds(
    scores: np.ndarray, truth: np.ndarray, common: Thresholds
) -> dict[int, Thresholds]:
    """For each column with enough cases: the common thresholds, moved onto its own flat top."""
    own = {}
    for column, (x, y) in enumerate(zip(scores.T, truth.T, strict=True)):
        present, absent = x[y > 0], x[y < 0]
        if min(len(present), len(absent)) >= _LEAST_CASES:
            hits, false = ((part >= _GRID[:, None]).sum(axis=1) for part in (present, absent))
            curve = 2 * hits / (hits + false + len(present))
            top = _flat_top(curve, np.sqrt(curve.max() * (1 - curve.max()) / len(present)) / 2)
            own[column] = Thresholds(*np.clip(common, top.generous, top.cautious).tolist())
    return own


def damping_factors(scores: np.ndarray, truth: np.ndarray, threshold: float) -> np.ndarray:
    """What to multiply each column by: under 1 if its false alarms outnumber its true finds."""
    found = scores >= threshold
    hits, false = (found & (truth > 0)).sum(axis=0), (found & (truth < 0)).sum(axis=0)
    factors = np.clip((hits + 1) / (false + 1), _MOST_DAMPING, 1)
    return np.where(false >= _LEAST_FALSE_ALARMS, factors, 1.0)


def _flat_top(curve: np.ndarray, tolerance: float) -> Thresholds:
    smooth = uniform_filter1d(curve, _SMOOTHING, mode="nearest")
    low = high = int(smooth.argmax())
    flat = smooth >= smooth[low] - max(tolerance, _LEAST_TOLERANCE)
    while low > 0 and flat[low - 1]:
        low -= 1
    while high < len(flat) - 1 and flat[high + 1]:
        high += 1
    return Thresholds(*_GRID[[low, (low + high) // 2, high]].tolist())
