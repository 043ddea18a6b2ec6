"""Ways to train on mixtures of two photos. Each photo's partner is the next in its batch."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import cv2
import numpy as np

from kagkeras.settings import Rule, Settings, number, tuple_of

Window = tuple[slice, slice]


class Mixing(Settings):
    """Base of the mixing methods.

    Parameters
    ----------
    alpha : float
        Of the beta distribution that the shares of a mixture are drawn from.
    probability : float, or (first, last)
        That a photo is mixed. A pair rises, or falls, in a line from the first epoch to the last.
    """

    alpha: float = 1.0
    probability: float | tuple[float, float] = 0.5

    _rules: ClassVar[dict[str, Rule]] = {
        "alpha": number(0, ends="(]"),
        "probability": number(0, 1) | tuple_of(2, number(0, 1)),
    }

    def chance(self, progress: float) -> float:
        """The probability at this share of the way from the first epoch to the last."""
        return float(np.interp(progress, [0, 1], np.broadcast_to(self.probability, 2)))

    def mix(
        self, first: np.ndarray, second: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The mixture, and how much of each pixel of each photo went into it, from 0 to 1."""
        kept = self._mask(first.shape[:2], rng.beta(self.alpha, self.alpha), rng).astype(np.float32)
        return cv2.blendLinear(first, second, kept, 1 - kept), kept, 1 - kept

    def _mask(self, shape: tuple[int, ...], share: float, rng: np.random.Generator) -> np.ndarray:
        raise NotImplementedError


class MixUp(Mixing):
    """Blend the photos (Zhang et al., 2018)."""

    alpha: float = 0.4

    def _mask(self, shape: tuple[int, ...], share: float, rng: np.random.Generator) -> np.ndarray:
        return np.full(shape, share)


class CutMix(Mixing):
    """Fill a box from the same place in the other photo (Yun et al., 2019)."""

    def _mask(self, shape: tuple[int, ...], share: float, rng: np.random.Generator) -> np.ndarray:
        return 1 - _marked(shape, _box(shape, 1 - share, rng))


class FMix(Mixing):
    """Keep the highest parts of a smooth random landscape (Harris et al., 2020).

    Its spectrum falls with the frequency to the power ``decay``.
    """

    decay: float = 3.0

    _rules: ClassVar[dict[str, Rule]] = {"decay": number(0)}

    def _mask(self, shape: tuple[int, ...], share: float, rng: np.random.Generator) -> np.ndarray:
        frequency = np.hypot(np.fft.fftfreq(shape[0])[:, None], np.fft.rfftfreq(shape[1]))
        noise = rng.normal(size=frequency.shape) + 1j * rng.normal(size=frequency.shape)
        landscape = np.fft.irfft2(
            noise / np.maximum(frequency, 1 / max(shape)) ** self.decay, shape
        )
        return landscape > np.quantile(landscape, 1 - share)


class SnapMix(Mixing):
    """Fill a box with another box of the other photo, resized (Huang, Wang and Tao, 2021).

    Each label is weighted by how much of its class's activation map, in the network as it then is,
    lies in the part that was used. The weights need not sum to 1.
    """

    alpha: float = 5.0

    def mix(
        self, first: np.ndarray, second: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        shape, mixed = first.shape[:2], first.copy()
        hole, patch = (_box(shape, rng.beta(self.alpha, self.alpha), rng) for _ in range(2))
        mixed[hole] = cv2.resize(second[patch], mixed[hole].shape[1::-1])
        return mixed, 1 - _marked(shape, hole), _marked(shape, patch)


@dataclass(frozen=True)
class BatchMixer:
    """The loader's mixer. ``grid`` is the size of the activation maps, if SnapMix needs them."""

    methods: Sequence[Mixing]
    first_epoch: int
    epochs: int
    grid: tuple[int, int] | None

    def __call__(
        self,
        photos: Sequence[np.ndarray],
        targets: np.ndarray,
        epoch: int,
        rng: np.random.Generator,
        trunk: Callable[[Sequence[np.ndarray]], np.ndarray],
    ) -> tuple[np.ndarray, Any]:
        progress, mixed = (self.first_epoch + epoch) / max(1, self.epochs - 1), list(photos)
        used = np.zeros((len(photos), 2, *(self.grid or (1, 1))), np.float32)
        used[:, 0] = 1
        for row, photo in enumerate(photos):
            method = self.methods[int(rng.integers(len(self.methods)))]
            if rng.random() < method.chance(progress):
                mixed[row], *masks = method.mix(photo, photos[(row + 1) % len(photos)], rng)
                for side, mask in enumerate(masks):
                    cells = cv2.resize(mask, used.shape[:1:-1], interpolation=cv2.INTER_AREA)
                    used[row, side] = cells if isinstance(method, SnapMix) else mask.mean()
        shares = used.mean(axis=(2, 3))
        by_area = shares[:, :1] * targets + shares[:, 1:] * np.roll(targets, -1, axis=0)
        if self.grid is None:
            return trunk(mixed), by_area
        return trunk(mixed), {
            "targets": by_area,
            "labels": targets,
            "used": used,
            "unmixed": trunk(photos),
        }


def _box(shape: tuple[int, ...], area: float, rng: np.random.Generator) -> Window:
    """A box of this share of the area around any point, cut at the edges."""

    def span(side: int) -> slice:
        centre, half = rng.uniform(0, side), max(0.5, side * math.sqrt(area) / 2)
        return slice(max(0, round(centre - half)), round(centre + half))

    return span(shape[0]), span(shape[1])


def _marked(shape: tuple[int, ...], window: Window) -> np.ndarray:
    mask = np.zeros(shape, np.float32)
    mask[window] = 1
    return mask
