"""A sample is one window of a recording, and what is known of each species at each time step."""

from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from kagkeras.birds.ears import Ear
from kagkeras.birds.labels import Spans
from kagkeras.errors import InputError
from kagkeras.media.audio_cache import AudioCache

_MOST_WINDOWS, _MOST_QUIET_WINDOWS = 4, 24
_CACHED_EMBEDDINGS = 100_000


class _Stretch(NamedTuple):
    """Samples of a file that windows are drawn around. ``kind`` is a class, or -1 for none."""

    path: str
    start: int
    end: int
    kind: int


class Listener:
    """Gives the network's input for a window of a file.

    An embedder is slow and frozen. For one, ``on_grid`` starts windows at multiples of half their
    length, and remembers them.
    """

    def __init__(self, audio: AudioCache, ear: Ear, *, on_grid: bool) -> None:
        self.audio = audio
        self.rate = ear.rate
        self.length = ear.rate * ear.seconds
        self.grid = self.length // 2 if on_grid else 1
        self.hear = lru_cache(_CACHED_EMBEDDINGS if on_grid else 0)(partial(_hear, audio, ear))


def _hear(audio: AudioCache, ear: Ear, path: str, start: int, size: int) -> np.ndarray:
    window = np.resize(audio.excerpt(path, start, size), ear.rate * ear.seconds)
    return next(ear.hear([window]))


@dataclass(kw_only=True)
class CallSamples:
    """Each label is worth a window for every one that fits in it, up to a few, in an epoch."""

    files: dict[str, Spans]
    listener: Listener
    steps: int
    first_seconds: float | None = None
    balance: float = 0.0
    mixing: float = 0.0
    _turns: list[_Stretch] = field(init=False)

    def __post_init__(self) -> None:
        self._length, self._lengths = self.listener.length, self.listener.audio.lengths
        stretches = [s for path, spans in self.files.items() for s in self._stretches(path, spans)]
        kinds = np.unique([stretch.kind for stretch in stretches], return_inverse=True)[1]
        most = [_MOST_QUIET_WINDOWS if s.kind < 0 else _MOST_WINDOWS for s in stretches]
        worth = np.clip([np.ceil((s.end - s.start) / self._length) for s in stretches], 1, most)
        weight = worth / np.bincount(kinds, worth)[kinds] ** self.balance
        # Balancing adds turns for rare species, and never takes a label's only turn away.
        turns = np.maximum(1, np.rint(weight * worth.sum() / weight.sum())).astype(int)
        self._turns = [s for s, count in zip(stretches, turns, strict=True) for _ in range(count)]
        # A short file is looped. If that marks out a species, other files get looped as well.
        sizes = np.array([self._lengths[stretch.path] for stretch in stretches])
        short = sizes < self._length
        self._short_sizes = sizes[short]
        self._looping = min(0.5, max(np.bincount(kinds, short) / np.bincount(kinds)))

    def __len__(self) -> int:
        return len(self._turns)

    def draw(self, index: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """A window, sometimes laid over another by taking the louder of each pixel."""
        x, truth = self._window(self._turns[index], rng)
        # The maximum of two embeddings is not the embedding of two sounds.
        if rng.random() < self.mixing and self.listener.grid == 1:
            other_x, other = self._window(self._turns[rng.integers(len(self))], rng)
            x, truth = np.maximum(x, other_x), np.maximum(truth, other)
        return x, truth.astype(np.float32)

    def _window(self, stretch: _Stretch, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        total = self._lengths[stretch.path]
        size = min(self._length, total)
        if rng.random() < self._looping:
            size = min(size, int(rng.choice(self._short_sizes)))
        # The window holds a shorter stretch whole, or lies within a longer one.
        low, high = np.clip(sorted([stretch.start, stretch.end - size]), 0, total - size)
        start = int(rng.integers(low, high + 1))
        grid, rate = self.listener.grid, self.listener.rate
        start = min(round(start / grid) * grid, total - size)
        step = min(size, self._length / self.steps)
        edges = start + np.minimum(np.arange(self.steps) * step % size, size - step)
        truth = self.files[stretch.path].truth(edges / rate, (edges + step) / rate)
        return self.listener.hear(stretch.path, start, size), truth

    def _stretches(self, path: str, spans: Spans) -> list[_Stretch]:
        total, rate = self._lengths[path], self.listener.rate
        kinds = np.where(spans.named.any(axis=1), spans.named.argmax(axis=1), -1)
        ends = np.where(np.isinf(spans.end) & (kinds >= 0), self.first_seconds or np.inf, spans.end)
        starts, ends = (
            np.minimum(times * rate, total).astype(int) for times in (spans.start, ends)
        )
        found = [_Stretch(path, *row) for row in zip(starts, ends, kinds, strict=True)]
        if spans.exhaustive and np.isfinite(spans.end).all():
            order = np.argsort(starts)
            gaps = zip(
                np.r_[0, np.maximum.accumulate(ends[order])],
                np.r_[starts[order], total],
                strict=True,
            )
            found += [_Stretch(path, a, b, -1) for a, b in gaps if b - a >= rate]
        return found


def refuse_no_contrast(files: dict[str, Spans], classes: np.ndarray) -> None:
    """A species that is possible in every labelled stretch would be learned as always present."""
    if any(spans.exhaustive and np.isfinite(spans.end).all() for spans in files.values()):
        return
    if len(classes) == 1 and all(spans.named.all() for spans in files.values()):
        raise InputError(
            f"Every row is {classes[0]!r}, so nothing shows what its absence sounds like. Add "
            "'nocall' rows, or pass exhaustive=True if every call in the files has a timed label."
        )
