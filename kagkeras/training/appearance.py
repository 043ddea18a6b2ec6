"""Augmentations that change pixels where they are."""

import math
from typing import ClassVar

import cv2
import numpy as np

from kagkeras.settings import Rule, integer, number
from kagkeras.training.augment import SHARE, Augmentation, Size


class RandomLight(Augmentation):
    """Shift brightness and scale contrast, by up to these shares of mid grey and of 1."""

    brightness: float = 0.15
    contrast: float = 0.15

    _rules: ClassVar[dict[str, Rule]] = {"brightness": number(0, 1), "contrast": number(0, 1)}

    def apply(self, pixels: np.ndarray, size: Size, rng: np.random.Generator) -> np.ndarray:
        gain = 1 + rng.uniform(-self.contrast, self.contrast)
        shift = 128 * (1 - gain + rng.uniform(-self.brightness, self.brightness))
        return cv2.addWeighted(pixels, gain, pixels, 0, shift)


class RandomBlur(Augmentation):
    """Blur a ``share`` of the photos, over at most ``width`` of their longer side.

    The share ``motion`` of those is smeared along a line; the others are averaged over a square.
    """

    share: float = 0.2
    width: float = 0.03
    motion: float = 0.5

    _rules: ClassVar[dict[str, Rule]] = {"share": SHARE, "width": SHARE, "motion": SHARE}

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

    _rules: ClassVar[dict[str, Rule]] = {"share": SHARE, "level": number(0, 255)}

    def apply(self, pixels: np.ndarray, size: Size, rng: np.random.Generator) -> np.ndarray:
        if rng.random() >= self.share:
            return pixels
        noise = rng.standard_normal(pixels.shape, np.float32) * rng.uniform(0, self.level)
        return cv2.add(pixels, noise, dtype=cv2.CV_8U)


class RandomColour(Augmentation):
    """Make the share ``grey`` of the photos grey; scale the others' ``saturation`` about 1."""

    saturation: float = 0.3
    grey: float = 0.5

    _rules: ClassVar[dict[str, Rule]] = {"saturation": SHARE, "grey": SHARE}

    def apply(self, pixels: np.ndarray, size: Size, rng: np.random.Generator) -> np.ndarray:
        grey = cv2.cvtColor(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
        if rng.random() < self.grey:
            return grey
        gain = 1 + rng.uniform(-self.saturation, self.saturation)
        return cv2.addWeighted(pixels, gain, grey, 1 - gain, 0)


class RandomHSV(Augmentation):
    """Shift the hue by up to so many degrees, and saturation and value by up to so much of 255."""

    hue: float = 10.0
    saturation: float = 20.0
    value: float = 20.0

    _rules: ClassVar[dict[str, Rule]] = {
        "hue": number(0, 180),
        "saturation": number(0, 255),
        "value": number(0, 255),
    }

    def apply(self, pixels: np.ndarray, size: Size, rng: np.random.Generator) -> np.ndarray:
        shifts = rng.uniform(-1, 1, 3) * (self.hue / 2, self.saturation, self.value)
        table = np.rint(np.arange(256)[:, None] + shifts)
        table[:, 0] %= 180  # OpenCV counts hue in steps of two degrees
        table[0, 1] = 0  # grey has no hue to bring out
        hsv = cv2.LUT(
            cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV), table.clip(0, 255).astype("uint8")[None]
        )
        return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)


class RandomRGBShift(Augmentation):
    """Add to each channel its own amount, of up to ``level`` of 255."""

    level: float = 15.0

    _rules: ClassVar[dict[str, Rule]] = {"level": number(0, 255)}

    def apply(self, pixels: np.ndarray, size: Size, rng: np.random.Generator) -> np.ndarray:
        table = np.rint(np.arange(256)[:, None] + rng.uniform(-self.level, self.level, 3))
        return cv2.LUT(pixels, table.clip(0, 255).astype("uint8")[None])


class CoarseDropout(Augmentation):
    """In a ``share`` of the photos, make ``holes`` grey, each the share ``width`` of the sides."""

    share: float = 0.5
    holes: int = 8
    width: float = 0.05

    _rules: ClassVar[dict[str, Rule]] = {"share": SHARE, "holes": integer(1), "width": SHARE}

    def apply(self, pixels: np.ndarray, size: Size, rng: np.random.Generator) -> np.ndarray:
        if rng.random() >= self.share:
            return pixels
        pixels, extent = pixels.copy(), np.array(pixels.shape[:2])
        for centre in rng.random((self.holes, 2)):
            edges = np.rint(np.array([centre - self.width / 2, centre + self.width / 2]) * extent)
            (top, left), (bottom, right) = edges.clip(0).astype(int)
            pixels[top:bottom, left:right] = 128
        return pixels


class Cutout(CoarseDropout):
    """One large hole, which may overhang the edge (DeVries and Taylor, 2017)."""

    holes: int = 1
    width: float = 0.3
