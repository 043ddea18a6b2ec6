"""The mean of the weights after a run's best epochs."""

from collections.abc import Callable

import numpy as np

from kagkeras.backend import keras
from kagkeras.training.checkpoint import Log


class EpochAverage:
    """Keeps the weights of the ``count`` epochs with the least validation loss, or the last."""

    def __init__(self, weights: list[keras.Variable], count: int) -> None:
        unique = {id(weight): weight for weight in weights if "float" in weight.dtype}
        self._weights = list(unique.values()) if count > 1 else []
        self._count = count
        self._kept: dict[int, list[np.ndarray]] = {}

    def add(self, log: Log) -> None:
        """Consider the present weights, which are those of the log's last epoch."""
        self._kept[len(log) - 1] = [weight.numpy() for weight in self._weights]
        self._kept = {epoch: self._kept[epoch] for epoch in self._best(log)}

    def arrays(self) -> list[np.ndarray]:
        """All that is kept, for a checkpoint."""
        return [array for arrays in self._kept.values() for array in arrays]

    def restore(self, log: Log, read: Callable[[int], list[np.ndarray]]) -> None:
        """The inverse of `arrays`. ``read`` is given their number."""
        epochs, size = self._best(log), len(self._weights)
        arrays = read(len(epochs) * size)
        self._kept = {epoch: arrays[i * size : (i + 1) * size] for i, epoch in enumerate(epochs)}

    def apply(self) -> None:
        for weight, *values in zip(self._weights, *self._kept.values(), strict=True):
            weight.assign(np.mean(values, axis=0, dtype=float))

    def _best(self, log: Log) -> list[int]:
        ranked = sorted(range(len(log)), key=lambda epoch: (log[epoch].get("val_loss", 0), -epoch))
        return ranked[: self._count]
