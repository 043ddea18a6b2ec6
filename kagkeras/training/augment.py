"""Random changes to training photos and video frames: the base, and those that move pixels.

They work on 8-bit arrays in the loader's threads, each with the random generator of its own
sample, so the result depends on neither thread order nor where a fit was resumed.
"""

import math
from collections.abc import Sequence
from typing import ClassVar

import cv2
import numpy as np

from kagkeras.media.images import resize
from kagkeras.media.views import VIEWS, view
from kagkeras.settings import AUTO, FLAG, NONE, Rule, Settings, integer, list_of, number

SHARE = number(0, 1)

# The network's input: the side of a square or, for video, height and width.
Size = int | tuple[int, int]


def sides(size: Size) -> tuple[int, int]:
    return size if isinstance(size, tuple) else (size, size)


class Augmentation(Settings):
    """Base of augmentations. A subclass declares its parameters and overrides ``apply``."""

    def apply(self, pixels: np.ndarray, size: Size, rng: np.random.Generator) -> np.ndarray:
        """A changed copy of ``pixels``. What isn't of ``size`` at the end is resized."""
        raise NotImplementedError


AUGMENT = list_of(Augmentation, "augmentations") | AUTO | NONE


def chosen(
    augment: Sequence[Augmentation] | str | None, auto: Sequence[Augmentation]
) -> Sequence[Augmentation]:
    """What an estimator's ``augment`` parameter stands for."""
    return auto if isinstance(augment, str) else augment or ()


def augmented(
    pixels: np.ndarray, steps: Sequence[Augmentation], size: Size, rng: np.random.Generator
) -> np.ndarray:
    """The pixels after each step in turn, at ``size``."""
    for step in steps:
        pixels = step.apply(pixels, size, rng)
    return resize(pixels, *sides(size))


class Movement(Augmentation):
    """Base of the augmentations that move pixels."""


class RandomCrop(Movement):
    """Keep a random part, of at least ``min_area`` of the photo, and resize it.

    Its shape is the photo's, made wider or taller by a factor of up to ``max_stretch``.
    """

    min_area: float = 0.6
    max_stretch: float = 1.25

    _rules: ClassVar[dict[str, Rule]] = {"min_area": number(0, 1, "(]"), "max_stretch": number(1)}

    def apply(self, pixels: np.ndarray, size: Size, rng: np.random.Generator) -> np.ndarray:
        area = rng.uniform(self.min_area, 1)
        stretch = self.max_stretch ** rng.uniform(-1, 1)
        window = []
        for side, share in zip(pixels.shape, (area / stretch, area * stretch), strict=False):
            kept = max(1, round(side * min(1, math.sqrt(share))))
            start = rng.integers(side - kept + 1)
            window.append(slice(start, start + kept))
        return resize(pixels[tuple(window)], *sides(size))


class RandomFlip(Movement):
    """Any combination of the flips and the transposition that are turned on."""

    transpose: bool = True
    vertical: bool = True
    horizontal: bool = True

    _rules: ClassVar[dict[str, Rule]] = {"transpose": FLAG, "vertical": FLAG, "horizontal": FLAG}

    def apply(self, pixels: np.ndarray, size: Size, rng: np.random.Generator) -> np.ndarray:
        allowed = np.flatnonzero(
            np.less_equal(VIEWS, (self.transpose, self.vertical, self.horizontal)).all(1)
        )
        return view(pixels, allowed[rng.integers(len(allowed))])


class RandomAffine(Movement):
    """Resize, then mirror, turn, shear, scale and shift about the centre. Edges are repeated.

    Parameters
    ----------
    flip : bool
        Swap left and right in half of the photos.
    rotation, shear : float
        The most, in degrees.
    scale : float
        The largest factor of growth or shrinking.
    stretch : float
        The largest factor between the scales of width and height.
    shift : float
        The most, as a share of the side.
    """

    flip: bool = False
    rotation: float = 15.0
    shear: float = 8.0
    scale: float = 1.15
    stretch: float = 1.15
    shift: float = 0.08

    _rules: ClassVar[dict[str, Rule]] = {
        "flip": FLAG,
        "rotation": number(0, 180),
        "shear": number(0, 45),
        "scale": number(1),
        "stretch": number(1),
        "shift": number(0, 0.5),
    }

    def matrix(self, height: int, width: int, rng: np.random.Generator) -> np.ndarray:
        """A random 2 by 3 map of positions, in which pixel centres are whole numbers."""
        turn, shear, scale, stretch, flip, *shift = rng.uniform(-1, 1, 7)
        turn, stretch = math.radians(turn * self.rotation), self.stretch ** (stretch / 2)
        linear = (
            np.array([[math.cos(turn), -math.sin(turn)], [math.sin(turn), math.cos(turn)]])
            @ np.array([[1, math.tan(math.radians(shear * self.shear))], [0, 1]])
            @ np.diag([-stretch if self.flip and flip < 0 else stretch, 1 / stretch])
        ) * self.scale**scale
        extent = np.array([width, height])
        centre = (extent - 1) / 2
        return np.c_[linear, centre - linear @ centre + self.shift * extent * shift]

    def apply(self, pixels: np.ndarray, size: Size, rng: np.random.Generator) -> np.ndarray:
        pixels, matrix = resize(pixels, *sides(size)), self.matrix(*sides(size), rng)
        return cv2.warpAffine(pixels, matrix, sides(size)[::-1], borderMode=cv2.BORDER_REPLICATE)


class RandomPerspective(Movement):
    """Move each corner by up to the share ``shift`` of the sides, as if the camera had moved."""

    shift: float = 0.05

    _rules: ClassVar[dict[str, Rule]] = {"shift": number(0, 0.2)}

    def apply(self, pixels: np.ndarray, size: Size, rng: np.random.Generator) -> np.ndarray:
        extent = pixels.shape[1::-1]
        corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * extent
        moved = corners + rng.uniform(-self.shift, self.shift, (4, 2)) * extent
        matrix = cv2.getPerspectiveTransform(np.float32(corners), np.float32(moved))
        return cv2.warpPerspective(pixels, matrix, extent, borderMode=cv2.BORDER_REPLICATE)


class GridDistortion(Movement):
    """In a ``share`` of the photos, scale each of ``cells`` rows and columns by up to ``limit``."""

    share: float = 0.5
    cells: int = 5
    limit: float = 0.3

    _rules: ClassVar[dict[str, Rule]] = {
        "share": SHARE,
        "cells": integer(2),
        "limit": number(0, 1, "[)"),
    }

    def apply(self, pixels: np.ndarray, size: Size, rng: np.random.Generator) -> np.ndarray:
        if rng.random() >= self.share:
            return pixels
        sources = []
        for side in pixels.shape[1::-1]:
            edges = np.r_[0, (1 + rng.uniform(-self.limit, self.limit, self.cells)).cumsum()]
            places = np.interp(np.linspace(0, self.cells, side), np.arange(self.cells + 1), edges)
            sources.append((places / edges[-1] * (side - 1)).astype(np.float32))
        return cv2.remap(
            pixels, *np.meshgrid(*sources), cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
        )
