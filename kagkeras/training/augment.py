"""Random changes to training photos.

They work on 8-bit arrays in the loader's threads, each with the random generator of its own
sample, so the result depends on neither thread order nor where a fit was resumed.
"""

import math
from typing import ClassVar

import cv2
import numpy as np

from kagkeras.media.images import resize
from kagkeras.media.views import VIEWS, view
from kagkeras.settings import Rule, Settings, number


class Augmentation(Settings):
    """Base of augmentations. A subclass declares its parameters and overrides ``apply``."""

    def apply(self, pixels: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
        """A changed copy of ``pixels``. What isn't ``size`` square at the end is resized."""
        raise NotImplementedError


class RandomCrop(Augmentation):
    """Keep a random part, of at least ``min_area`` of the photo, and resize it.

    Its shape is the photo's, made wider or taller by a factor of up to ``max_stretch``.
    """

    min_area: float = 0.6
    max_stretch: float = 1.25

    _rules: ClassVar[dict[str, Rule]] = {"min_area": number(0, 1, "(]"), "max_stretch": number(1)}

    def apply(self, pixels: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
        area = rng.uniform(self.min_area, 1)
        stretch = self.max_stretch ** rng.uniform(-1, 1)
        window = []
        for side, share in zip(pixels.shape, (area / stretch, area * stretch), strict=False):
            kept = max(1, round(side * min(1, math.sqrt(share))))
            start = rng.integers(side - kept + 1)
            window.append(slice(start, start + kept))
        return resize(pixels[tuple(window)], size, size)


class RandomFlip(Augmentation):
    """One of the eight combinations of flips and transposition."""

    def apply(self, pixels: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
        return view(pixels, int(rng.integers(len(VIEWS))))


class RandomLight(Augmentation):
    """Shift brightness and scale contrast, by up to these shares of mid grey and of 1."""

    brightness: float = 0.15
    contrast: float = 0.15

    _rules: ClassVar[dict[str, Rule]] = {"brightness": number(0, 1), "contrast": number(0, 1)}

    def apply(self, pixels: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
        gain = 1 + rng.uniform(-self.contrast, self.contrast)
        shift = 128 * (1 - gain + rng.uniform(-self.brightness, self.brightness))
        return cv2.addWeighted(pixels, gain, pixels, 0, shift)
