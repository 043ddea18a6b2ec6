"""Layers of a detector that finds one box. Boxes are shares of the picture's width and height.

A layer's registered name, arguments and order of weights are part of the model file format.
"""

from typing import Any

import numpy as np

from kagkeras.backend import keras, ops
from kagkeras.nn.layers import Shape, Tensor, register

_USUAL_REACH = 0.15
_AGREEING_OVERLAP = 0.6


def cell_centres(rows: int, columns: int) -> np.ndarray:
    """x and y of each cell of a grid, as (rows, columns, 2)."""
    sides = [(np.arange(count, dtype=np.float32) + 0.5) / count for count in (columns, rows)]
    return np.stack(np.meshgrid(*sides), axis=-1)


def area(low: Tensor, high: Tensor) -> Tensor:
    sides = ops.relu(high - low)
    return sides[..., 0] * sides[..., 1]


def overlap(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Intersection over union, and the union's area."""
    shared = area(ops.maximum(first, second)[..., :2], ops.minimum(first, second)[..., 2:])
    union = area(first[..., :2], first[..., 2:]) + area(second[..., :2], second[..., 2:]) - shared
    return shared / (union + 1e-9), union


@register
class CellBoxes(keras.layers.Layer):
    """Turn each cell's four log distances to the edges, and a logit, into a box and that logit."""

    full_precision = True

    def call(self, x: Tensor) -> Tensor:
        centres = ops.convert_to_tensor(cell_centres(*x.shape[1:3]))
        reach = _USUAL_REACH * ops.exp(ops.minimum(x[..., :4], 4))
        return ops.concatenate([centres - reach[..., :2], centres + reach[..., 2:], x[..., 4:]], -1)

    def compute_output_shape(self, shape: Shape) -> Shape:
        return shape


@register
class WithMirrors(keras.layers.Layer):
    """Follow a batch of pictures with their mirror images."""

    def call(self, x: Tensor) -> Tensor:
        return ops.concatenate([x, ops.flip(x, axis=2)], axis=0)

    def compute_output_shape(self, shape: Shape) -> Shape:
        return (None, *shape[1:])


@register
class BestBox(keras.layers.Layer):
    """Average several detectors' cells, and give the best box and its confidence.

    Cells are averaged before one is chosen, so detectors that prefer different animals don't give
    a box between them. The box is the mean of the confident cells that agree with the best one.
    """

    full_precision = True

    def __init__(self, mirrored: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.mirrored = mirrored

    def call(self, grids: list[Tensor]) -> Tensor:
        if self.mirrored:
            halves = [ops.split(grid, 2, axis=0) for grid in grids]
            grids = [grid for plain, mirror in halves for grid in (plain, _unmirrored(mirror))]
        count = grids[0].shape[1] * grids[0].shape[2]
        cells = ops.reshape(ops.stack(grids, axis=1), (-1, len(grids), count, 5))
        votes = ops.sigmoid(cells[..., 4:]) + 1e-9
        boxes = ops.sum(votes * ops.clip(cells[..., :4], 0, 1), axis=1) / ops.sum(votes, axis=1)
        scores = ops.mean(votes[..., 0], axis=1)
        # Keras spells argmax with an operation that OpenVINO lacks.
        first = ops.one_hot(ops.top_k(scores, 1)[1][:, 0], count, dtype="float32")
        best = ops.sum(first[..., None] * boxes, axis=1, keepdims=True)
        agreement = ops.relu(overlap(best, boxes)[0] - _AGREEING_OVERLAP) + 1e-6 * first
        weights = (agreement * scores * scores)[..., None]
        box = ops.sum(weights * boxes, axis=1) / ops.sum(weights, axis=1)
        return ops.concatenate([box, ops.max(scores, axis=1, keepdims=True)], axis=-1)

    def compute_output_shape(self, shapes: list[Shape]) -> Shape:
        return (None, 5)


def _unmirrored(grid: Tensor) -> Tensor:
    left, top, right, bottom, logit = ops.split(ops.flip(grid, axis=2), 5, axis=-1)
    return ops.concatenate([1 - right, top, 1 - left, bottom, logit], axis=-1)
