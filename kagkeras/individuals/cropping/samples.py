"""A sample is one photo, and for each cell of the detector's grid the box that it should give."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from kagkeras.media.images import read_image, resize
from kagkeras.nn.boxes import cell_centres
from kagkeras.training.augment import Augmentation, RandomAffine

_SPREAD = 0.15
_LEAST_VISIBLE, _TRIES = 0.5, 5
_GREY = (124, 116, 104)


@dataclass
class BoxSamples:
    """``boxes`` has, for each photo, all of its boxes as shares of its width and height."""

    paths: Sequence[str]
    boxes: Sequence[np.ndarray]
    size: int
    grid: tuple[int, int]
    augment: Sequence[Augmentation] = ()

    def __len__(self) -> int:
        return len(self.paths)

    def draw(self, index: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        pixels, boxes = (
            resize(read_image(self.paths[index]), self.size, self.size),
            self.boxes[index],
        )
        for step in self.augment:
            if isinstance(step, RandomAffine):
                pixels, boxes = moved(pixels, boxes, step, rng)
            else:
                pixels = step.apply(pixels, self.size, rng)
        return pixels, cell_targets(boxes, *self.grid)


def moved(
    pixels: np.ndarray, boxes: np.ndarray, affine: RandomAffine, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Move a square picture and its boxes, in a way that keeps most of each box in view."""
    size = len(pixels)
    centres, halves = (boxes[:, 2:] + boxes[:, :2]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
    for _ in range(_TRIES):
        matrix = affine.matrix(size, size, rng)
        middle = ((centres * size - 0.5) @ matrix[:, :2].T + matrix[:, 2] + 0.5) / size
        # The box around the ellipse in the old box: that around its corners grows too much.
        reach = np.sqrt(halves**2 @ matrix[:, :2].T ** 2)
        new = np.hstack([middle - reach, middle + reach]).clip(0, 1)
        if ((new[:, 2:] - new[:, :2]).prod(1) >= _LEAST_VISIBLE * 4 * reach.prod(1)).all():
            return cv2.warpAffine(pixels, matrix, (size, size), borderValue=_GREY), new
    return pixels, boxes


def cell_targets(boxes: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """For each cell, the box whose centre it is closest to, and that closeness from 0 to 1."""
    centres, sides = (boxes[:, 2:] + boxes[:, :2]) / 2, boxes[:, 2:] - boxes[:, :2]
    spread = np.maximum(_SPREAD * sides, [0.5 / columns, 0.5 / rows])
    offsets = (cell_centres(rows, columns)[:, :, None] - centres) / spread
    closeness = np.exp(-0.5 * (offsets**2).sum(axis=-1))
    closeness /= closeness.max(axis=(0, 1))
    return np.dstack([boxes[closeness.argmax(axis=-1)], closeness.max(axis=-1)]).astype(np.float32)
