"""The part of the embedding that is computed, not trained.

ArcFace keeps only what tells the training animals apart, so animals that it never saw crowd
together. The backbone's own features keep more. They are used with the directions in which one
animal's photos differ scaled down (Hatch, Kajarekar and Stolcke, 2006).
"""

import numpy as np
import pandas as pd
from sklearn.utils.extmath import randomized_svd

MOST_PHOTOS = 1500
_SHRINKAGE = 1.0


def whitening(features: np.ndarray, classes: np.ndarray, width: int) -> list[np.ndarray]:
    """The kernel and bias of a linear map to ``width`` whitened principal components."""
    mean = features.mean(axis=0)
    axes = randomized_svd(features - mean, min(width, len(features) - 1), n_iter=2, random_state=0)[
        2
    ]
    components = pd.DataFrame((features - mean) @ axes.T, dtype=float)
    within = (components - components.groupby(classes).transform("mean")).to_numpy()
    variances, directions = np.linalg.eigh(within.T @ within / len(within))
    floor = _SHRINKAGE * variances.mean() + 1e-4 * components.var().mean() + 1e-12
    kernel = np.zeros((features.shape[1], width))
    kernel[:, : len(axes)] = axes.T @ directions / np.sqrt(variances + floor)
    return [kernel, -mean @ kernel]
