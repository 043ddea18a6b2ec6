"""Frames by number, for training: from memory while it lasts, and otherwise by seeking."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing

import numpy as np

from kagkeras.errors import MediaError
from kagkeras.media.video import Painter, VideoInfo, frames
from kagkeras.parallel import thread_map

_BUDGET = 1_000_000_000
# Decoding on is quicker than seeking, for a frame that is less than this far ahead.
_SEEK_SECONDS = 4.0


class FrameCache:
    """The frames of scanned videos, at one size."""

    def __init__(self, videos: dict[str, VideoInfo], size: tuple[int, int], colour: bool) -> None:
        self.videos = videos
        self._size = size
        self._colour = colour
        self._kept: dict[tuple[str, int], np.ndarray] = {}

    def keep(self, wanted: Iterable[tuple[str, Iterable[int]]]) -> None:
        """Read these frames of each video in one pass, and hold as many as there is room for."""
        room = _BUDGET // (self._size[0] * self._size[1] * (3 if self._colour else 1))
        jobs = []
        for path, numbers in wanted:
            jobs.append((path, sorted(set(numbers))[:room]))
            room -= len(jobs[-1][1])
        decoded = thread_map(lambda job: list(self._decode(*job)), jobs)
        for (path, kept), pictures in zip(jobs, decoded, strict=True):
            self._kept |= {(path, n): pixels for n, pixels in zip(kept, pictures, strict=True)}

    def read(self, path: str, numbers: Iterable[int]) -> Iterator[np.ndarray]:
        """The frames with these numbers, which must not fall."""
        numbers = list(numbers)
        missing = self._decode(path, [n for n in numbers if (path, n) not in self._kept])
        with closing(missing):
            for number in numbers:
                kept = self._kept.get((path, number))
                yield next(missing) if kept is None else kept

    def _decode(self, path: str, numbers: list[int]) -> Generator[np.ndarray, None, None]:
        paint, frame = Painter(self._size, colour=self._colour), None
        for time in self.videos[path].times[numbers]:
            if frame is None or time > frame.time + _SEEK_SECONDS:
                stream, frame = frames(path, time), None
            if frame is None or frame.time < time:
                frame = next((later for later in stream if later.time >= time), None)
            if frame is None:
                raise MediaError(path, "changed while it was being read")
            yield paint(frame)
