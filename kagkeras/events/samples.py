"""A sample is the network's input at one step of a video, and a target for each class."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from kagkeras.events.targets import LabelledVideo, runs
from kagkeras.events.timeline import Timeline
from kagkeras.media.frame_cache import FrameCache
from kagkeras.training.augment import Augmentation, augmented

_NEAR = 0.05
_SAMPLES_AN_EVENT = 7
_BACKGROUND_STEP, _MOST_BACKGROUND = 10, 2


@dataclass(kw_only=True)
class FrameSamples:
    """Steps are dealt into short runs, and each draw takes any step of its run.

    So every ``background_step``-th step of the background is seen, but another one each epoch.
    """

    videos: Sequence[LabelledVideo]
    cache: FrameCache
    timeline: Timeline
    background_step: int | str
    augment: Sequence[Augmentation] = ()
    mixup: float = 0.0

    @cached_property
    def cells(self) -> list[tuple[LabelledVideo, int, int]]:
        near = [video.labelled & (video.targets.max(axis=1) > _NEAR) for video in self.videos]
        far = [video.labelled & ~mask for video, mask in zip(self.videos, near, strict=True)]
        events = sum(int((video.targets == 1).any(axis=1).sum()) for video in self.videos)
        near_count, far_count = (sum(int(mask.sum()) for mask in masks) for masks in (near, far))
        near_step = max(1, round(near_count / max(1, _SAMPLES_AN_EVENT * events)))
        far_step = self.background_step
        if isinstance(far_step, str):
            wanted = _MOST_BACKGROUND * max(1, near_count // near_step)
            far_step = max(_BACKGROUND_STEP, far_count // wanted)
        return [
            (video, first, min(first + step, end))
            for masks, step in ((near, near_step), (far, far_step))
            for video, mask in zip(self.videos, masks, strict=True)
            for start, end in runs(mask)
            for first in range(start, end, step)
        ]

    def __len__(self) -> int:
        return len(self.cells)

    def draw(self, index: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        pixels, target = self._one(index, rng)
        if not self.mixup:
            return pixels, target
        other, its_target = self._one(int(rng.integers(len(self))), rng)
        share = float(rng.beta(self.mixup, self.mixup))
        mixed = cv2.addWeighted(pixels, share, other, 1 - share, 0)
        return mixed, share * target + (1 - share) * its_target

    def _one(self, index: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        video, first, end = self.cells[index]
        step = int(rng.integers(first, end))
        steps = np.clip(step + self.timeline.stride * np.arange(-1, 2), 0, len(video.shown) - 1)
        pixels = self.timeline.stacked(list(self.cache.read(video.path, video.shown[steps])))
        # The three frames are one picture's channels, so each change is the same for all.
        return augmented(pixels, self.augment, pixels.shape[:2], rng), with_background(
            video.targets[step]
        )


def with_background(targets: np.ndarray) -> np.ndarray:
    return np.concatenate([targets, 1 - targets.max(axis=-1, keepdims=True)], axis=-1)
