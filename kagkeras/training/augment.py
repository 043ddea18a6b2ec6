"""Random changes to training photos and video frames.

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
from kagkeras.settings import AUTO, FLAG, NONE, Rule, Settings, list_of, number

_SHARE = number(0, 1)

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


class RandomCrop(Augmentation):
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


class RandomFlip(Augmentation):
    """One of the eight combinations of flips and transposition."""

    def apply(self, pixels: np.ndarray, size: Size, rng: np.random.Generator) -> np.ndarray:
        return view(pixels, int(rng.integers(len(VIEWS))))


class RandomLight(Augmentation):
    """Shift brightness and scale contrast, by up to these shares of mid grey and of 1."""

    brightness: float = 0.15
    contrast: float = 0.15

    _rules: ClassVar[dict[str, Rule]] = {"brightness": number(0, 1), "contrast": number(0, 1)}

    def apply(self, pixels: np.ndarray, size: Size, rng: np.random.Generator) -> np.ndarray:
        gain = 1 + rng.uniform(-self.contrast, self.contrast)
        shift = 128 * (1 - gain + rng.uniform(-self.brightness, self.brightness))
        return cv2.addWeighted(pixels, gain, pixels, 0, shift)


class RandomAffine(Augmentation):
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


class RandomPerspective(Augmentation):
    """Move each corner by up to the share ``shift`` of the sides, as if the camera had moved."""

    shift: float = 0.05

    _rules: ClassVar[dict[str, Rule]] = {"shift": number(0, 0.2)}

    def apply(self, pixels: np.ndarray, size: Size, rng: np.random.Generator) -> np.ndarray:
        extent = pixels.shape[1::-1]
        corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * extent
        moved = corners + rng.uniform(-self.shift, self.shift, (4, 2)) * extent
        matrix = cv2.getPerspectiveTransform(np.float32(corners), np.float32(moved))
        return cv2.warpPerspective(pixels, matrix, extent, borderMode=cv2.BORDER_REPLICATE)


class RandomBlur(Augmentation):
    """Blur a ``share`` of the photos, over at most ``width`` of their longer side.

    The share ``motion`` of those is smeared along a line; the others are averaged over a square.
    """

    share: float = 0.2
    width: float = 0.03
    motion: float = 0.5

    _rules: ClassVar[dict[str, Rule]] = {"share": _SHARE, "width": _SHARE, "motion": _SHARE}

    def apply(self, pixels: np.ndarray, size: Size, rng: np.random.Generator) -> np.ndarray:
        if rng.random() >= self.share:
            return pixels
        reach = max(1, round(rng.random() * self.width * max(pixels.shape[:2]) / 2))
        side = 2 * reach + 1
        if rng.random() >= self.motion:
            return cv2.blur(pixels, (side, side))
        angle, line = rng.uniform(0, math.pi), np.zeros((side, side), np.float32)
        x, y = round(reach * math.cos(angle)), round(reach * math.sin(angle))
        cv2.line(line, (reach - x, reach - y), (reach + x, reach + y), (1,))
        return cv2.filter2D(pixels, -1, line / line.sum())


class RandomNoise(Augmentation):
    """Add Gaussian noise to a ``share`` of the photos, of a deviation up to ``level`` of 255."""

    share: float = 0.2
    level: float = 10.0

    _rules: ClassVar[dict[str, Rule]] = {"share": _SHARE, "level": number(0, 255)}

    def apply(self, pixels: np.ndarray, size: Size, rng: np.random.Generator) -> np.ndarray:
        if rng.random() >= self.share:
            return pixels
        noise = rng.standard_normal(pixels.shape, np.float32) * rng.uniform(0, self.level)
        return cv2.add(pixels, noise, dtype=cv2.CV_8U)


class RandomColour(Augmentation):
    """Make the share ``grey`` of the photos grey; scale the others' ``saturation`` about 1."""

    saturation: float = 0.3
    grey: float = 0.5

    _rules: ClassVar[dict[str, Rule]] = {"saturation": _SHARE, "grey": _SHARE}

    def apply(self, pixels: np.ndarray, size: Size, rng: np.random.Generator) -> np.ndarray:
        grey = cv2.cvtColor(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
        if rng.random() < self.grey:
            return grey
        gain = 1 + rng.uniform(-self.saturation, self.saturation)
        return cv2.addWeighted(pixels, gain, grey, 1 - gain, 0)
