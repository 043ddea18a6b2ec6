"""The Cassava competition's metric."""

from typing import Any

import numpy as np

from kagkeras.errors import InputError


def accuracy(truth: Any, predictions: Any) -> float:
    """The share of predictions that equal the label in the same position.

    Examples
    --------
    >>> accuracy(["rust", "rust", "healthy", "spot"], ["rust", "spot", "healthy", "spot"])
    0.75
    """
    truth, predictions = np.asarray(truth, dtype=object), np.asarray(predictions, dtype=object)
    if truth.ndim != 1 or truth.shape != predictions.shape or not len(truth):
        raise InputError(
            "truth and predictions must hold the same number of labels, and at least one; "
            f"got shapes {truth.shape} and {predictions.shape}."
        )
    return float(np.mean(truth == predictions))
