"""What the estimators that read photos share."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import ClassVar

import numpy as np
import pandas as pd

from kagkeras.base import Estimator
from kagkeras.errors import InputError
from kagkeras.media.checking import FilePass
from kagkeras.media.images import SUFFIXES, read_square
from kagkeras.media.photo_cache import PhotoCache
from kagkeras.media.views import VIEWS, view
from kagkeras.runtime.engine import Engine
from kagkeras.settings import NONE, Rule, integer, list_of, one_of
from kagkeras.training.augment import Augmentation


class PhotoEstimator(Estimator):
    """Base of the photo jobs.

    Parameters
    ----------
    image_size : int
        The side of the square that each whole photo is resized to.
    tta : int from 1 to 8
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
        "augment": list_of(Augmentation, "augmentations") | one_of("auto") | NONE,
    }
    _suffixes: ClassVar[Collection[str]] = SUFFIXES
    _cosmetic: ClassVar[Collection[str]] = (*Estimator._cosmetic, "tta")

    def _check_photos(
        self, tables: Sequence[pd.DataFrame], cache: PhotoCache
    ) -> list[tuple[pd.DataFrame, list[str]]]:
        """Each table's readable rows, with the paths to train from. Sets ``skipped_``."""
        paths = [path for table in tables for path in table["path"]]
        files = FilePass(
            paths, cache.add, on_error=self.on_error, title="Checking photos", verbose=self.verbose
        )
        working = iter(list(files))
        self.skipped_ = files.skipped
        masks = np.split(files.readable, np.cumsum([len(table) for table in tables])[:-1])
        if not all(mask.any() for mask in masks):
            raise InputError("Every photo of a table was skipped, so nothing is left to use.")
        return [
            (table[mask], [next(working) for _ in range(mask.sum())])
            for table, mask in zip(tables, masks, strict=True)
        ]

    def _outputs(self, paths: Sequence[str]) -> np.ndarray:
        """``model_``'s output for each photo, averaged over views; NaN for a skipped one."""
        size, views = self._model.input_shape[1], self.tta
        files = FilePass(
            paths,
            lambda path: read_square(path, size),
            on_error=self.on_error,
            title="Predicting",
            verbose=self.verbose,
        )
        found = list(mean_over_views(self._engine(), files, views))
        outputs = np.full((len(paths), self._model.output_shape[-1]), np.nan, np.float32)
        outputs[files.readable] = np.reshape(found, (len(found), outputs.shape[1]))
        return outputs


def mean_over_views(
    engine: Engine, photos: Iterable[np.ndarray], views: int
) -> Iterator[np.ndarray]:
    """The engine's output for each square photo, averaged over its first views."""
    outputs = engine.run(view(photo, number) for photo in photos for number in range(views))
    for group in zip(*[outputs] * views, strict=True):
        yield np.mean(group, axis=0)
