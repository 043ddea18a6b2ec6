"""The even run of steps that the network sees, whatever a video's own timing.

Step ``n`` is ``n / rate`` seconds into the video, and shows the nearest frame that begins within
half a step of that, or else the one that is still on screen. Strides and the temporal network's
reach are counted in steps, so they hold at any frame rate.
"""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import cv2
import numpy as np

from kagkeras.media.video import Frame

_USUAL_RATE = 25.0


class Timeline(NamedTuple):
    """``stride`` is the distance to the two other grey frames; 0 stands for one colour frame."""

    rate: float
    stride: int
    every: int = 1

    def nearest_steps(self, times: Any) -> Any:
        return np.floor(times * self.rate + 0.5 - 1e-6).astype(int)

    def shown(self, times: np.ndarray) -> np.ndarray:
        """For each step, the number of its frame."""
        frames = (Frame(time, number) for number, time in enumerate(times.tolist()))
        return np.array(list(self.pictures(frames, lambda frame: frame.picture, [])))

    def pictures(
        self, frames: Iterable[Frame], paint: Callable[[Frame], Any], times: list[float]
    ) -> Iterator[Any]:
        """The picture of each step. The time of every frame is added to ``times``."""
        done, last = 0, None
        for step, group in itertools.groupby(frames, lambda frame: self.nearest_steps(frame.time)):
            if last is not None and step > done:
                yield from itertools.repeat(paint(last), step - done)
            near = list(group)
            times += [frame.time for frame in near]
            yield paint(min(near, key=lambda frame: abs(frame.time * self.rate - step)))
            done, last = step + 1, near[-1]

    def inputs(self, pictures: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """The network's input at every ``every``-th step. The first and last pictures repeat."""
        window: deque[np.ndarray] = deque(maxlen=2 * self.stride + 1)

        def stacks() -> Iterator[list[np.ndarray]]:
            for picture in pictures:
                window.extend([picture] * (1 if window else self.stride + 1))
                yield list(window)
            for _ in range(self.stride):
                window.append(window[-1])
                yield list(window)

        full = (stack for stack in stacks() if len(stack) == window.maxlen)
        for stack in itertools.islice(full, 0, None, self.every):
            yield self.stacked([stack[0], stack[self.stride], stack[-1]])

    def stacked(self, three: list[np.ndarray]) -> np.ndarray:
        """The pictures before, at and after a step, as one input."""
        return cv2.merge(three) if self.stride else three[1]

    def filled(
        self, outputs: Iterable[np.ndarray], steps: Callable[[], int]
    ) -> Iterator[np.ndarray]:
        """An output for every step, by linear interpolation. ``steps`` is asked at the end."""
        count, last = 0, None
        for output in outputs:
            if last is not None:
                yield from (last + (output - last) * n / self.every for n in range(self.every))
                count += self.every
            last = output
        if last is not None:
            yield from itertools.repeat(last, steps() - count)

    def at_frames(self, scores: np.ndarray, times: np.ndarray) -> np.ndarray:
        """A row for each frame: that of its first step, or interpolated if no step showed it."""
        frames, steps = np.unique(self.shown(times), return_index=True)
        columns = [np.interp(times, times[frames], column) for column in scores[steps].T]
        return np.stack(columns, axis=1, dtype=np.float32)


def frame_rate(times: np.ndarray) -> float:
    """The highest rate that a tenth of the frames keep up, but at most three times the usual."""
    gaps = np.diff(times)
    if not len(gaps):
        return _USUAL_RATE
    short = np.quantile(gaps, 0.1, method="lower")
    # Averaged, since containers round times to milliseconds.
    return float(min(1 / gaps[np.abs(gaps / short - 1) < 0.3].mean(), 3 / np.median(gaps)))


def common_rate(rates: list[float]) -> float:
    """The highest, so that labelled frames aren't passed over, but at most twice the median."""
    return min(max(rates), 2 * float(np.median(rates)))


def common_size(sizes: list[tuple[int, int]], most_pixels: int) -> tuple[int, int]:
    """The height and width of the middling video, shrunk if it has more than so many pixels."""
    height, width = sorted(sizes, key=math.prod)[len(sizes) // 2]
    scale = min(1, math.sqrt(most_pixels / (height * width)))
    return round(height * scale), round(width * scale)


def central_margin(side: int, crop: float) -> int:
    """The pixels that a central crop takes from each end of a side."""
    return int(side * (1 - crop) / 2)
