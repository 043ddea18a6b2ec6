"""The temporal network's settings, its samples, and its run over a video of any length."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d

from kagkeras.events.samples import with_background
from kagkeras.events.targets import LabelledVideo, runs
from kagkeras.settings import Rule, Settings, integer

WINDOW = 64
CHUNK = 128
_MOST_SPEED_CHANGE = 1.25
_PIECE = 256


class TemporalNetwork(Settings):
    """Dilated convolutions along the frame network's features, trained after it.

    Parameters
    ----------
    layers : int
        It sees ``2 ** layers - 1`` frames to each side.
    width : int
    batches : int
        The length of its training.
    views : int
        The most passes that the frame network makes over the training videos, each augmented in
        its own way. A large set gets fewer.
    """

    layers: int = 5
    width: int = 96
    batches: int = 800
    views: int = 3

    _rules: ClassVar[dict[str, Rule]] = {
        "layers": integer(1, 9),
        "width": integer(1),
        "batches": integer(1),
        "views": integer(1),
    }

    @property
    def reach(self) -> int:
        return 2**self.layers - 1


class Stretch(NamedTuple):
    """The frame network's outputs, by step and view, for a video's steps from ``first`` on."""

    video: LabelledVideo
    first: int
    outputs: np.ndarray


@dataclass
class WindowSamples:
    """A sample is a window of steps from a stretch, played a little faster or slower."""

    stretches: Sequence[Stretch]
    reach: int
    count: int

    @cached_property
    def _ends(self) -> np.ndarray:
        return np.cumsum([len(stretch.outputs) for stretch in self.stretches])

    def __len__(self) -> int:
        return self.count

    def draw(self, index: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        which = np.searchsorted(self._ends, rng.integers(self._ends[-1]), side="right")
        video, first, outputs = self.stretches[which]
        offsets = np.arange(-self.reach, WINDOW + self.reach) - WINDOW // 2
        speed = _MOST_SPEED_CHANGE ** rng.uniform(-1, 1)
        places = np.rint(rng.uniform(0, len(outputs)) + speed * offsets).astype(int)
        held = places.clip(0, len(outputs) - 1)
        middle = slice(self.reach, self.reach + WINDOW)
        steps = first + held[middle]
        counts = video.labelled[steps] & (places == held)[middle]
        return outputs[held, rng.integers(outputs.shape[1])].astype(np.float32), np.c_[
            with_background(video.targets[steps]), counts
        ]


def worth_learning(
    videos: Sequence[LabelledVideo], most: int, rng: np.random.Generator
) -> list[LabelledVideo]:
    """The videos, with background left out at random until about ``most`` steps are labelled.

    Pieces with an event all stay, and at least as many without.
    """
    pieces = [
        (number, slice(start, start + _PIECE))
        for number, video in enumerate(videos)
        for start in range(0, len(video.labelled), _PIECE)
    ]
    sizes = np.array([videos[n].labelled[piece].sum() for n, piece in pieces])
    quiet = np.array([not videos[n].targets[piece].any() for n, piece in pieces], bool)
    order, busy = rng.permutation(np.flatnonzero(quiet)), sizes[~quiet].sum()
    masks = [video.labelled.copy() for video in videos]
    for dropped in order[sizes[order].cumsum() > max(most - busy, busy, _PIECE)]:
        masks[pieces[dropped][0]][pieces[dropped][1]] = False
    return [replace(video, labelled=mask) for video, mask in zip(videos, masks, strict=True)]


def with_context(video: LabelledVideo, reach: int) -> np.ndarray:
    """The runs of steps that are labelled, or within ``reach`` of one that is."""
    return runs(maximum_filter1d(video.labelled, 2 * reach + 1))


def along(
    network: Callable[[np.ndarray], np.ndarray], reach: int, outputs: Iterable[np.ndarray]
) -> Iterator[np.ndarray]:
    """The logits of each view, in chunks of one size, for a stream of steps. Its ends repeat."""
    stream, padded = iter(outputs), False
    steps = list(itertools.islice(stream, 1)) * (reach + 1)
    while steps:
        steps += itertools.islice(stream, CHUNK + 2 * reach - len(steps))
        if (missing := CHUNK + 2 * reach - len(steps)) and not padded:
            steps, padded = steps + steps[-1:] * reach, True
        count = min(CHUNK, len(steps) - 2 * reach)
        window = (steps + steps[-1:] * missing)[: CHUNK + 2 * reach]
        yield network(np.stack(window, axis=1))[:, :count]
        steps = steps[CHUNK:] if len(steps) > CHUNK + 2 * reach or not padded else []
