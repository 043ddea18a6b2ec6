"""The Happywhale competition's metric, and the overlap of boxes."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from kagkeras.errors import InputError
from kagkeras.individuals.columns import NEW


def map_at_5(
    truth: Iterable[Any], candidates: Iterable[Iterable[Any]], known: Iterable[Any] | None = None
) -> float:
    """The mean of 1 / rank of the true animal among each photo's first five candidates, or 0.

    If ``known`` lists the gallery's animals, any other one counts as ``"new_individual"``.

    Examples
    --------
    >>> map_at_5(["ada", "zed"], [["ada", "bo"], ["bo", "new_individual"]], known=["ada", "bo"])
    0.75
    """
    names, lists = list(truth), list(candidates)
    if len(names) != len(lists) or not names or any(isinstance(row, str) for row in lists):
        raise InputError(
            "candidates must hold a list of names for each name in truth, and at least one; "
            f"got {len(lists)} for {len(names)}."
        )
    if known is not None:
        gallery = set(known)
        names = [name if name in gallery else NEW for name in names]
    firsts = [list(row)[:5] for row in lists]
    pairs = zip(names, firsts, strict=True)
    return float(np.mean([1 / (row.index(name) + 1) if name in row else 0 for name, row in pairs]))


def box_iou(first: Any, second: Any) -> np.ndarray:
    """Intersection over union of boxes, whose last axis is x_min, y_min, x_max and y_max.

    Examples
    --------
    >>> box_iou([[0, 0, 2, 2]], [[0, 0, 2, 1]]).tolist()
    [0.5]
    """
    first, second = np.asarray(first, float), np.asarray(second, float)
    if first.shape[-1:] != (4,) or second.shape[-1:] != (4,):
        raise InputError(f"A box has four edges; got shapes {first.shape} and {second.shape}.")

    def area(low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return np.prod(np.maximum(high - low, 0), axis=-1)

    shared = area(np.maximum(first, second)[..., :2], np.minimum(first, second)[..., 2:])
    union = area(first[..., :2], first[..., 2:]) + area(second[..., :2], second[..., 2:]) - shared
    return shared / np.maximum(union, 1e-12)
