"""Score tables that are too large to hold, and the best of each row."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

# The score of an animal that was never photographed from the side in view.
NOT_COMPARABLE = -1.0
_BLOCK_SCORES = 24_000_000


class Similarities(NamedTuple):
    """A score table that is computed a block of rows at a time, since all of it may not fit.

    ``width`` is how many numbers a row takes while it is being computed.
    """

    classes: np.ndarray
    rows: int
    block: Callable[[np.ndarray], np.ndarray]
    width: int

    @classmethod
    def of(cls, scores: pd.DataFrame) -> Self:
        values = scores.to_numpy()
        return cls(scores.columns.to_numpy(), len(scores), values.__getitem__, values.shape[1])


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
