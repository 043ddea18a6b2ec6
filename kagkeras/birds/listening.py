"""From a recording to its rows of scores, for one detector or several at once."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from threading import Event
from typing import NamedTuple

import numpy as np

from kagkeras.birds.ears import Ear
from kagkeras.birds.timeline import Timeline
from kagkeras.detecting import Rows
from kagkeras.media import audio
from kagkeras.parallel import fan_out
from kagkeras.progress import progress
from kagkeras.runtime.engine import Engine


class Hearer(NamedTuple):
    """One detector's way from sound to scores."""

    ear: Ear
    engine: Engine
    timeline: Timeline
    channel: int | None


def listen(hearers: Sequence[Hearer], stop: Event, verbose: int, path: str) -> list[Rows]:
    """Each one's rows. Those that hear one channel at one rate share one decoding."""
    readers, found = defaultdict(list), dict[int, Rows]()
    for number, hearer in enumerate(hearers):
        readers[hearer.ear.rate, hearer.channel].append(number)
    for (rate, channel), numbers in readers.items():
        blocks = audio.AudioReader(rate, channel).blocks(path)
        consumers = [partial(_rows, hearers[n], verbose * (n == 0), path) for n in numbers]
        results = fan_out(itertools.takewhile(lambda _: not stop.is_set(), blocks), consumers)
        found.update(zip(numbers, results, strict=True))
    return [found[number] for number in range(len(hearers))]


def _rows(hearer: Hearer, verbose: int, path: str, blocks: Iterator[np.ndarray]) -> Rows:
    ear, engine, timeline, _ = hearer
    ends: list[int] = []

    def sounds() -> Iterator[np.ndarray]:
        for end, window in audio.windows(blocks, timeline.length, timeline.hop):
            ends.append(end)
            yield window

    total = math.ceil(audio.stated_duration(path) * ear.rate / timeline.hop) if verbose else 0
    outputs, title = engine.run(ear.hear(sounds())), Path(path).name[-15:]
    logits = list(progress(outputs, total=total, title=title, verbose=verbose, leave=False))
    edges, scores = timeline.rows(np.array(ends), np.stack(logits))
    return np.c_[edges[:-1], edges[1:]], scores
