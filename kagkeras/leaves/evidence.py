"""Which labels are wrong, judged out of fold by a linear probe on frozen features.

A label is modelled as the true class passed through a table of flip rates. Inside each fold's
training part, the probe and the rates are fitted in turns, each turn on the labels as the last
one corrected them. No row's label, or that of its group, reaches the probe that scores it.
"""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from kagkeras.leaves.flip_rates import infer_classes
from kagkeras.tables.splitting import assign_folds

_DIMENSIONS = 512
_BASIS_ROWS = 2000
_FOLDS = 10
_TURNS = 3
_RIDGES = np.geomspace(0.01, 30, 8)
# With fewer examples than this to learn from, the probe's view of a class is not evidence.
_LEAST_EXAMPLES = 4


@dataclass
class Evidence:
    """For each row and class, the probability that it is the true class.

    ``probe`` is from the photo alone, and ``posterior`` also weighs the given label.
    """

    given: np.ndarray
    probe: np.ndarray
    posterior: np.ndarray

    @property
    def probe_accuracy(self) -> float:
        """How often the probe is expected to name the true class."""
        return float(np.take_along_axis(self.posterior, self.probe.argmax(1)[:, None], 1).mean())

    @property
    def doubt(self) -> np.ndarray:
        """The probability that the given label is wrong."""
        others = np.arange(self.posterior.shape[1]) != self.given[:, None]
        return np.minimum(1, (self.posterior * others).sum(axis=1))


def compress(features: Iterable[np.ndarray]) -> np.ndarray:
    """Standardise a stream of rows and keep their leading principal components.

    The components come from the first rows, so shuffle them. Only those are ever held in full.
    """
    stream = iter(features)
    first = np.stack(list(itertools.islice(stream, _BASIS_ROWS)))
    mean, spread = first.mean(axis=0), first.std(axis=0)
    spread += 1e-3 * spread.mean() + 1e-12

    def standard(rows: np.ndarray) -> np.ndarray:
        rows = (rows - mean) / spread
        return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12)

    first = standard(first)
    energy, vectors = np.linalg.eigh(first @ first.T)
    keep = slice(-min(_DIMENSIONS, *first.shape), None)
    basis = first.T @ (vectors[:, keep] / np.sqrt(np.maximum(energy[keep], 1e-4)))
    blocks = [first @ basis]
    while rows := list(itertools.islice(stream, 256)):
        blocks.append(standard(np.stack(rows)) @ basis)
    return np.concatenate(blocks)


@threadpool_limits.wrap(1, "blas")  # on matrices this small, threads cost more than they save
def weigh_labels(features: np.ndarray, given: np.ndarray, units: np.ndarray, seed: int) -> Evidence:
    """Judge the class numbers ``given``. Rows of one unit are held out together."""
    labels = np.eye(given.max() + 1)[given]
    scores, judged = np.zeros(labels.shape), np.zeros(len(given), bool)
    folds = assign_folds(units, given, _FOLDS, seed)
    for fold in np.unique(folds):
        held = folds == fold
        known = labels[~held].sum(axis=0) >= _LEAST_EXAMPLES
        if known.sum() >= 2:
            scores[held] = _Probe(features[~held]).fit(labels[~held]).scores(features[held])
            judged[held] = known[given[held]]
    probe, posterior = labels.copy(), labels.copy()
    if judged.any():
        probe[judged], posterior[judged] = infer_classes(
            scores[judged], labels[judged], cautious=True
        )
    return Evidence(given, probe, posterior)


class _Probe:
    """Ridge regression, whose leave-one-out scores are free once the features are decomposed."""

    def __init__(self, features: np.ndarray) -> None:
        self._mean = features.mean(axis=0, dtype=float)
        centred = features - self._mean
        energy, self._axes = np.linalg.eigh(centred.T @ centred)
        self._rows = centred @ self._axes
        self._shrinkage = 1 / (energy + _RIDGES[:, None])
        self._leverage = self._shrinkage @ (self._rows**2).T + 1 / len(features)

    def fit(self, labels: np.ndarray) -> "_Probe":
        left_out = self._regress(labels)
        for _ in range(_TURNS):
            left_out = self._regress(infer_classes(left_out, labels, cautious=False)[1])
        return self

    def scores(self, features: np.ndarray) -> np.ndarray:
        return (features - self._mean) @ self._axes @ self._weights

    def _regress(self, targets: np.ndarray) -> np.ndarray:
        """Keep the weights of the ridge with the best leave-one-out scores, and return those."""
        targets = targets - targets.mean(axis=0)
        correlation = self._rows.T @ targets
        best = np.inf
        for shrinkage, leverage in zip(self._shrinkage, self._leverage, strict=True):
            weights = correlation * shrinkage[:, None]
            errors = (self._rows @ weights - targets) / (1 - leverage[:, None])
            if (loss := np.sum(errors**2)) < best:
                best, self._weights, left_out = loss, weights, targets + errors
        return left_out
