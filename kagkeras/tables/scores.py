"""Score tables that may be too large to hold, and the best of each row."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

# The score of an animal that was never photographed from the side in view.
NOT_COMPARABLE = -1.0
_BLOCK_SCORES = 24_000_000


class ScoreBlocks(NamedTuple):
    """A score table that is computed a block of rows at a time, since all of it may not fit.

    ``labels`` is its index. ``width`` is how many numbers a row takes while it is being computed.
    """

    labels: pd.Index
    classes: np.ndarray
    block: Callable[[np.ndarray], np.ndarray]
    width: int

    @classmethod
    def of(cls, scores: pd.DataFrame) -> Self:
        values = scores.to_numpy()
        return cls(scores.index, scores.columns.to_numpy(), values.__getitem__, values.shape[1])

    @classmethod
    def stacked(cls, parts: Sequence["ScoreBlocks"], classes: np.ndarray, absent: float) -> Self:
        """One table below another. A class that a part lacks scores ``absent`` in its rows."""
        starts = np.cumsum([0, *(len(part.labels) for part in parts)])
        columns = [pd.Index(classes).get_indexer(part.classes) for part in parts]

        def block(rows: np.ndarray) -> np.ndarray:
            values = np.full((len(rows), len(classes)), absent, np.float32)
            for part, start, end, own in zip(parts, starts, starts[1:], columns, strict=False):
                if (inside := (start <= rows) & (rows < end)).any():
                    values[np.ix_(inside, own)] = part.block(rows[inside] - start)
            values[np.isnan(values).any(axis=1)] = np.nan
            return values

        labels = parts[0].labels.append([part.labels for part in parts[1:]])
        return cls(labels, classes, block, max(len(classes), *(part.width for part in parts)))

    def aligned(self, other: "ScoreBlocks") -> Self:
        """With the other's rows. At another sample rate, a recording can have one more or less."""
        if self.labels.nlevels < 3 or self.labels.equals(other.labels):
            return self
        paths = other.labels.get_level_values(0)
        own = pd.Series(np.arange(len(self.labels))).groupby(self.labels.get_level_values(0))
        within = pd.Series(paths).groupby(paths).cumcount().to_numpy()
        places = np.minimum(own.min()[paths].to_numpy() + within, own.max()[paths].to_numpy())
        return self._replace(labels=other.labels, block=lambda rows: self.block(places[rows]))

    def table(self) -> pd.DataFrame:
        values = np.empty((len(self.labels), len(self.classes)), np.float32)
        for rows in blocks(len(values), self.width):
            values[rows] = self.block(rows)
        columns = pd.Index(self.classes, dtype=self.classes.dtype)
        return pd.DataFrame(values, self.labels, columns, copy=False)


def blocks(count: int, width: int) -> Iterator[np.ndarray]:
    """Row numbers, in runs whose scores against ``width`` columns take little memory."""
    size = max(1, _BLOCK_SCORES // max(width, 1))
    return (np.arange(start, min(start + size, count)) for start in range(0, count, size))


def best_of(scores: np.ndarray, depth: int) -> tuple[np.ndarray, np.ndarray]:
    """The columns and values of each row's highest scores. Missing ones are -1 and NaN.

    Of equal scores, the earlier column comes first.
    """
    rest, rows = (
        np.array(scores, np.result_type(scores, "float32"), order="C"),
        np.arange(len(scores)),
    )
    columns, values = np.full((len(rest), depth), -1), np.full((len(rest), depth), np.nan)
    for rank in range(min(depth, rest.shape[1])):
        columns[:, rank] = rest.argmax(axis=1)
        values[:, rank] = rest[rows, columns[:, rank]]
        rest[rows, columns[:, rank]] = -np.inf
    absent = ~(values > NOT_COMPARABLE)
    columns[absent], values[absent] = -1, np.nan
    return columns, values
