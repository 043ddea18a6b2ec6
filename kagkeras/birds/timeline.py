"""From what the network says about each window to scores for rows of five seconds.

The network gives a logit for each time step of a window. Steps are pooled into windows that start
every second, each second takes the mean of the windows that cover it, and each row the maximum of
its seconds.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

ROW_SECONDS = 5
# Codecs leave a few milliseconds after the last whole second; they don't get a row of their own.
LEAST_TAIL = 0.1
LOGIT_LIMIT = 30.0


@dataclass(frozen=True)
class Timeline:
    """Windows of ``seconds`` at ``rate``, heard end to end if ``one_pass``, else every second."""

    rate: int
    seconds: int
    one_pass: bool
    sharpness: float

    @property
    def length(self) -> int:
        return self.rate * self.seconds

    @property
    def hop(self) -> int:
        return self.length if self.one_pass else self.rate

    def rows(self, ends: np.ndarray, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The edges of the rows, and their scores, from each window's end and its step logits."""
        duration = ends[-1] / self.rate
        total = max(1, int(np.ceil(duration - LEAST_TAIL)))
        starts = np.maximum(0, ends - self.length) / self.rate
        steps = logits.shape[1]
        weights = np.exp(self.sharpness * logits.clip(-LOGIT_LIMIT, LOGIT_LIMIT), dtype=np.float32)
        if self.one_pass and steps > 1:
            times = starts[:, None] + (np.arange(steps) + 0.5) * self.seconds / steps
            second = np.minimum(times.astype(int), total - 1).ravel()
            sums = _add_at(second, weights.reshape(len(second), -1), total)
            first = np.arange(max(1, total - self.seconds + 1))
            counts = self._sliding(np.bincount(second, minlength=total)[:, None], first)
            pooled = self._sliding(sums, first) / counts.astype(np.float32)
        else:
            first = np.minimum(np.ceil(starts).astype(int), max(0, total - self.seconds))
            pooled = weights.mean(axis=1)
        probabilities = expit(np.log(pooled) / np.float32(self.sharpness))
        sums, covers = np.zeros((total, logits.shape[2]), np.float32), np.zeros((total, 1), "f")
        for offset in range(min(self.seconds, total)):
            sums += _add_at(first + offset, probabilities, total)
            np.add.at(covers, first + offset, 1)
        edges = np.arange(0, total, ROW_SECONDS)
        scores = np.maximum.reduceat(sums / covers, edges)
        return np.r_[edges, min(duration, edges[-1] + ROW_SECONDS)], scores

    def _sliding(self, values: np.ndarray, first: np.ndarray) -> np.ndarray:
        offsets = range(1, min(self.seconds, len(values)))
        return sum((values[offset:][: len(first)] for offset in offsets), values[: len(first)])


def _add_at(positions: np.ndarray, values: np.ndarray, total: int) -> np.ndarray:
    sums = np.zeros((total, values.shape[1]), np.float32)
    np.add.at(sums, positions, values)
    return sums
