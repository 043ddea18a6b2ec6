"""What the estimators that read photos share."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from kagkeras.backend import keras
from kagkeras.base import Estimator
from kagkeras.learner import Learner, Run
from kagkeras.media.images import SUFFIXES, Box, read_image, read_square, resize
from kagkeras.media.photo_cache import PhotoCache
from kagkeras.media.views import VIEWS, view
from kagkeras.runtime.engine import Engine
from kagkeras.settings import Rule, integer
from kagkeras.training.augment import AUGMENT, Augmentation, chosen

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

    def _outputs(
        self, photos: Sequence[Photo], title: str = "Predicting", **options: Any
    ) -> np.ndarray:
        """``model_``'s output for each photo, averaged over views; NaN for a skipped one."""
        size = self._model.input_shape[1]
        files = self._pass(
            photos, lambda photo: read_square(photo[0], size, photo[1]), title, **options
        )
        found = list(mean_over_views(self._engine(), files, self._views()))
        outputs = np.full((len(photos), self._model.output_shape[-1]), np.nan, np.float32)
        outputs[files.readable] = np.reshape(found, (len(found), outputs.shape[1]))
        return outputs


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

    def __len__(self) -> int:
        return len(self.paths)

    def draw(self, index: int, rng: np.random.Generator) -> tuple[np.ndarray, Any]:
        pixels = read_image(self.paths[index])
        for step in self.augment:
            pixels = step.apply(pixels, self.size, rng)
        target = keras.tree.map_structure(lambda rows: np.float32(rows[index]), self.targets)
        return resize(pixels, self.size, self.size), target


def mean_over_views(
    engine: Engine, photos: Iterable[np.ndarray], views: Sequence[int]
) -> Iterator[np.ndarray]:
    """The engine's output for each square photo, averaged over the views with these numbers."""
    outputs = engine.run(view(photo, number) for photo in photos for number in views)
    for group in zip(*[outputs] * len(views), strict=True):
        yield np.mean(group, axis=0)
