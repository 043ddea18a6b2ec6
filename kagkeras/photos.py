"""What the estimators that read photos share."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from kagkeras.backend import keras
from kagkeras.base import Estimator
from kagkeras.batch import Outcomes, Unit
from kagkeras.errors import MediaError
from kagkeras.learner import Learner, Run
from kagkeras.media.checking import attempts, failures, readable
from kagkeras.media.images import (
    SUFFIXES,
    Box,
    central_square,
    read_image,
    read_parts,
    resize,
)
from kagkeras.media.photo_cache import PhotoCache
from kagkeras.media.views import VIEWS, view
from kagkeras.runtime.engine import Engine
from kagkeras.settings import Rule, integer
from kagkeras.training.augment import AUGMENT, Augmentation, augmented, chosen

Photo = tuple[str, Box | None]


class PhotoLearner(Learner):
    """Base of all that is trained on photos.

    Parameters
    ----------
    image_size : int
        The side of the square that each photo is resized to.
    tta : int
        Flipped and transposed views that a prediction averages; 1 is none.
    augment : list of Augmentation, "auto" or None
        Applied in order to each training photo. ``"auto"`` is the job's own list.
    """

    image_size: int = 224
    tta: int = 1
    augment: Sequence[Augmentation] | str | None = "auto"

    _rules: ClassVar[dict[str, Rule]] = {
        "image_size": integer(8),
        "tta": integer(1, len(VIEWS)),
        "augment": AUGMENT,
    }
    _suffixes: ClassVar[Collection[str]] = SUFFIXES
    _files_a_task: ClassVar[int] = 256

    def _photos(self, table: pd.DataFrame) -> list[Photo]:
        """Each row's file, and the part of it to read."""
        return [(path, None) for path in table["path"]]

    def _views(self) -> Sequence[int]:
        return range(self.tta)

    def _augmentations(self, auto: Sequence[Augmentation]) -> Sequence[Augmentation]:
        return chosen(self.augment, auto)

    def _check_photos(self, run: Run, cache: PhotoCache) -> list[tuple[pd.DataFrame, list[str]]]:
        """Each table's readable rows, with the paths to train from. Sets ``skipped_``."""
        photos = [photo for table in run.tables for photo in self._photos(table)]
        added = attempts(lambda photo: cache.add(*photo), photos)
        files = self._gather(enumerate(added), len(photos), "Checking photos")
        self.skipped_, working = failures(files), itertools.compress(files, readable(files))
        run.keep(np.split(readable(files), [len(run.table)])[: len(run.tables)])
        return [(table, [next(working) for _ in range(len(table))]) for table in run.tables]

    def _pixels_needed(self, size: int) -> int:
        """The least that a photo's shorter side is decoded at, for an input of this size."""
        return size

    def _inputs(self, pixels: np.ndarray, size: int) -> list[np.ndarray]:
        """The views of a photo that a prediction averages."""
        square = resize(pixels, size, size)
        return [view(square, number) for number in self._views()]

    def _outputs(
        self,
        members: Sequence[Self],
        photos: Sequence[Sequence[Photo]],
        title: str = "Predicting",
        **how: Any,
    ) -> list[np.ndarray]:
        """Each member's output for its part of each file, averaged over views; NaN if skipped."""
        units = [(row[0][0], tuple(box for _, box in row)) for row in zip(*photos, strict=True)]
        readings, tables = self._readings(members, units, title, **how), []
        for number, member in enumerate(members):
            any_one = next((reading[number] for reading in readings if reading), None)
            shape = member._engine().output_shape if any_one is None else any_one.shape
            blank = np.full(shape, np.nan, np.float32)
            rows = [reading[number] if reading else blank for reading in readings]
            tables.append(np.array(rows, np.float32).reshape(len(rows), *shape))
        return tables

    def _read(
        self, members: Sequence[Self], units: Sequence[Unit], verbose: int, strict: bool = False
    ) -> Outcomes:
        engines = [member._engine() for member in members]
        sizes = [engine.input_shape[0] for engine in engines]
        least = [member._pixels_needed(size) for member, size in zip(members, sizes, strict=True)]

        def load(unit: Unit) -> dict[int, list[np.ndarray]]:
            parts = read_parts(unit[0], list(zip(unit[1], least, strict=True)))
            return {n: member._inputs(parts[n], sizes[n]) for n, member in enumerate(members)}

        def outputs(number: int, files: Iterable[Any]) -> Iterator[np.ndarray]:
            # Popped, since tee holds on to dozens of files.
            photos = (views.pop(number) for views in files if not isinstance(views, MediaError))
            return mean_over_views(engines[number], photos)

        with closing(attempts(load, units)) as loaded:
            files, *copies = itertools.tee(loaded, 1 + len(members))
            streams = list(itertools.starmap(outputs, enumerate(copies)))
            for file in files:
                if strict and isinstance(file, MediaError):
                    copies, streams = [], []
                yield file if isinstance(file, MediaError) else [next(s) for s in streams]


class PhotoEstimator(PhotoLearner, Estimator):
    """Base of the photo jobs."""

    _cosmetic: ClassVar[Collection[str]] = (*Estimator._cosmetic, "tta")


@dataclass
class PhotoSamples:
    """A sample is one photo, and its row of ``targets``: an array, or a dict of arrays."""

    paths: Sequence[str]
    targets: Any
    size: int
    augment: Sequence[Augmentation] = ()
    crop: float | None = None

    def __len__(self) -> int:
        return len(self.paths)

    def draw(self, index: int, rng: np.random.Generator) -> tuple[np.ndarray, Any]:
        pixels = central_square(read_image(self.paths[index]), self.crop)
        target = keras.tree.map_structure(lambda rows: np.float32(rows[index]), self.targets)
        return augmented(pixels, self.augment, self.size, rng), target


def mean_over_views(engine: Engine, photos: Iterable[Sequence[np.ndarray]]) -> Iterator[np.ndarray]:
    """The engine's output for each photo, averaged over its views."""
    counts: deque[int] = deque()

    def views() -> Iterator[np.ndarray]:
        for photo in photos:
            counts.append(len(photo))
            yield from photo

    outputs = engine.run(views())
    for first in outputs:
        yield np.mean([first, *itertools.islice(outputs, counts.popleft() - 1)], axis=0)
