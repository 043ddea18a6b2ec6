"""What the estimators that read photos share."""

import itertools
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from kagkeras.backend import keras
from kagkeras.base import Estimator
from kagkeras.learner import Learner, Run
from kagkeras.media.images import SUFFIXES, Box, central_square, read_image, read_parts, resize
from kagkeras.media.photo_cache import PhotoCache
from kagkeras.media.views import VIEWS, view
from kagkeras.parallel import fan_out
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
        files = self._pass(photos, lambda photo: cache.add(*photo), "Checking photos")
        working = iter(list(files))
        self._drop_skipped(
            run, files, np.split(files.readable, [len(run.table)])[: len(run.tables)]
        )
        return [(table, [next(working) for _ in range(len(table))]) for table in run.tables]

    def _inputs(self, pixels: np.ndarray) -> list[np.ndarray]:
        """The views of a photo that a prediction averages."""
        square = resize(pixels, *self._model.input_shape[1:3])
        return [view(square, number) for number in self._views()]

    def _outputs(
        self,
        members: Sequence["PhotoLearner"],
        photos: Sequence[Sequence[Photo]],
        title: str = "Predicting",
        **options: Any,
    ) -> list[np.ndarray]:
        """Each member's output for its part of each file, averaged over views; NaN if skipped."""
        engines = [member._engine() for member in members]
        least = [member._model.input_shape[1] * 3 // 2 for member in members]

        def read(row: Sequence[Photo]) -> list[list[np.ndarray]]:
            parts = read_parts(
                row[0][0], [(box, n) for (_, box), n in zip(row, least, strict=True)]
            )
            return [member._inputs(part) for member, part in zip(members, parts, strict=True)]

        def run(number: int, files: Iterator[list[list[np.ndarray]]]) -> list[np.ndarray]:
            return list(mean_over_views(engines[number], (views[number] for views in files)))

        files = self._pass(list(zip(*photos, strict=True)), read, title, **options)
        results = fan_out(files, [partial(run, number) for number in range(len(members))])
        tables = []
        for member, found in zip(members, results, strict=True):
            outputs = np.full((len(photos[0]), member._model.output_shape[-1]), np.nan, np.float32)
            outputs[files.readable] = np.reshape(found, (len(found), outputs.shape[1]))
            tables.append(outputs)
        return tables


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
