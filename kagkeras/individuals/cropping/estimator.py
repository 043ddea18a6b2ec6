"""BoxCropper."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.utils import Tags, TransformerTags

from kagkeras.backend import tf
from kagkeras.errors import InputError, some
from kagkeras.individuals.columns import box_columns, has_box_columns, prefixed, read_boxes
from kagkeras.individuals.cropping.network import committee, detector
from kagkeras.individuals.cropping.samples import BoxSamples
from kagkeras.individuals.metric import box_iou
from kagkeras.learner import Run
from kagkeras.media.images import box_inside, upright_size
from kagkeras.media.photo_cache import PhotoCache
from kagkeras.nn.backbones import load_backbone
from kagkeras.photos import PhotoLearner
from kagkeras.runtime.export import PHOTOS, Signature, view_mean
from kagkeras.settings import Rule, instance, integer, number
from kagkeras.tables.checking import as_table
from kagkeras.tables.values import numbers
from kagkeras.training.appearance import RandomColour, RandomLight
from kagkeras.training.augment import (
    Movement,
    RandomAffine,
)

_AUGMENT = (
    RandomAffine(flip=True, rotation=0.0, shear=0.0, scale=1.3, stretch=1.2, shift=0.1),
    RandomColour(grey=0.1),
    RandomLight(),
)
_SAMPLES, _LEAST_EPOCHS, _MOST_EPOCHS = 8000, 5, 60
_LEAST_SIDE = 2


class BoxCropper(PhotoLearner):
    """Learn to box the animal, or one part of it, and add that box to a table of photos.

    ``fit`` learns from the rows that have ``x_min``, ``y_min``, ``x_max`` and ``y_max``, in pixels
    of the upright photo. ``score`` is the mean intersection over union.

    Parameters
    ----------
    prefix : str
        Of the columns that ``transform`` adds: ``"fin"`` gives ``fin_x_min``. ``fit`` and ``score``
        read those columns if the table has them, and else the plain ones.
    detectors : int
        How many are trained, each with another seed, and averaged.
    min_confidence : float in [0, 1]
        A box with less is left blank, so that a matcher uses the whole photo.
    tta : {1, 2}
        2 also looks at the mirror image. It is fixed at ``fit``.
    augment : list of Augmentation, "auto" or None
        Only `RandomAffine` may move pixels, since it moves the boxes too.

    The others are those of `kagkeras.photos.PhotoLearner` and `kagkeras.learner.Learner`.

    Examples
    --------
    >>> cropper = BoxCropper().fit(read_table("boxes.csv"))  # doctest: +SKIP
    >>> cropper.transform("todays_photos/")  # doctest: +SKIP
    """

    image_size: int = 256
    tta: int = 2
    batch_size: int = 8
    freeze_batch_norm: bool = False
    prefix: str = ""
    detectors: int = 1
    min_confidence: float = 0.0

    _usual_rate: ClassVar[float] = 1e-3
    _rules: ClassVar[dict[str, Rule]] = {
        "tta": integer(1, 2),
        "prefix": instance(str, "text"),
        "detectors": integer(1),
        "min_confidence": number(0, 1),
    }

    def transform(self, X: Any) -> pd.DataFrame:
        """The table, with the four box columns and ``confidence``, from 0 to 1.

        A box that is already there is kept, with its confidence, or 1 if it has none.
        """
        self._check_ready()
        table = as_table(X, self._suffixes)
        names = [*box_columns(self.prefix), prefixed(self.prefix, "confidence")]
        if names[4] in table and not has_box_columns(table, self.prefix):
            raise InputError(
                f"X has a column {names[4]!r} of its own, which transform would overwrite. Rename "
                "it, or set prefix."
            )
        confidence = np.nan_to_num(numbers(table, names[4], 0, 1), nan=1)
        values = np.c_[read_boxes(table, self.prefix), confidence]
        missing = np.isnan(values[:, 0])
        if missing.any():
            values[missing] = self._detect(list(table["path"][missing]))
        table[names] = values
        return table

    def fit_transform(self, X: Any, y: Any = None, **options: Any) -> pd.DataFrame:
        return self.fit(X, y, **options).transform(X)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean IoU of the found boxes with the table's. A box left blank counts as 0."""
        self._check_ready()
        table = self._labelled(X, y)
        found = self._detect(list(table["path"]))
        read = ~np.isnan(found[:, 4])
        if not read.any():
            raise InputError("Every photo was skipped, so there is nothing to score.")
        return float(np.nan_to_num(box_iou(_inside(table[read])[0], found[read, :4])).mean())

    def _labelled(self, X: Any, y: Any) -> pd.DataFrame:
        """The rows that have a box, under the plain names. In a Pipeline, ``y`` names animals."""
        table = as_table(X, self._suffixes)
        prefix = self.prefix if has_box_columns(table, self.prefix) else ""
        if np.shape(y)[1:] == (4,):
            if len(y) != len(table):
                raise InputError(f"y has {len(y)} boxes, but X has {len(table)} rows.")
            table[box_columns(prefix)] = np.asarray(y)
        boxes = read_boxes(table, prefix)
        if np.isnan(boxes).all():
            raise InputError(
                f"No row has a box in the columns {some(box_columns(self.prefix))}. To use a "
                "cropper that is fitted already in a Pipeline, wrap it in sklearn.frozen."
                "FrozenEstimator."
            )
        rows = table[["path"]].assign(**dict(zip(box_columns(""), boxes.T, strict=True)))
        return rows[~np.isnan(boxes[:, 0])]

    def _fit(self, run: Run) -> None:
        augment, size, members = self._augmentations(_AUGMENT), self.image_size, []
        if any(
            isinstance(step, Movement) and not isinstance(step, RandomAffine) for step in augment
        ):
            raise InputError("augment: of those that move pixels, only RandomAffine moves boxes.")
        with PhotoCache(side=size * 3 // 2) as cache:
            files: dict[str, str] = {}
            boxes: dict[str, list[Any]] = {}
            for table in run.tables:
                for path, *box in table.itertuples(index=False):
                    boxes.setdefault(path, []).append(box)

            def check(path: str) -> str:
                for box in boxes[path]:
                    box_inside(path, box, upright_size(path))
                return cache.add(path)

            self._check_files(run, check, files.__setitem__)
            (paths, shares), *held_out = (_by_photo(table, files) for table in run.tables)
            epochs = self._epochs(int(np.clip(_SAMPLES // len(paths), _LEAST_EPOCHS, _MOST_EPOCHS)))
            for member in range(self.detectors):
                backbone = load_backbone(self.backbone, size, size, seed=run.seed + member)
                name = f"detector_{member}"
                network = detector(backbone, self._freeze(backbone), run.seed + member, name)
                grid = network.model.output_shape[1:3]
                watched = next((BoxSamples(*part, size, grid) for part in held_out), None)
                self._train(
                    run, network, BoxSamples(paths, shares, size, grid, augment), watched, epochs
                )
                members.append(network.model)
        self.__dict__["model_"] = committee(members, mirrored=self.tta > 1)

    def _detect(self, paths: list[str], **how: Any) -> np.ndarray:
        """Each photo's box, in whole pixels, and its confidence; NaN for a skipped photo."""
        photos = [(path, None) for path in paths]
        found = self._outputs([self], [photos], "Finding boxes", **how)[0].astype(float)
        read = ~np.isnan(found[:, 4])
        sizes = np.reshape([upright_size(paths[row]) for row in np.flatnonzero(read)], (-1, 2))
        low = np.minimum(np.rint(found[read, :2] * sizes), sizes - _LEAST_SIDE).clip(0)
        found[read, :4] = np.c_[
            low, np.maximum(np.rint(found[read, 2:4] * sizes), low + _LEAST_SIDE)
        ]
        found[found[:, 4] < self.min_confidence, :4] = np.nan
        return found

    def _views(self) -> Sequence[int]:
        return [0]  # the mirror image is made inside the network

    def _signature(self) -> Signature:
        """It mirrors `_detect`."""

        def serve(images: tf.Tensor) -> dict[str, tf.Tensor]:
            found = view_mean(self._model, images, self._views())
            size = tf.cast(tf.shape(images)[2:0:-1], tf.float32)
            low = tf.nn.relu(tf.minimum(tf.round(found[:, :2] * size), size - _LEAST_SIDE))
            high = tf.maximum(tf.round(found[:, 2:4] * size), low + _LEAST_SIDE)
            unsure = found[:, 4:] < self.min_confidence
            boxes = tf.where(unsure, np.nan, tf.concat([low, high], axis=1))
            return {"boxes": boxes, "confidence": found[:, 4]}

        return Signature(PHOTOS, serve)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags(preserves_dtype=[])
        return tags


def _inside(table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The part of each row's box that is in its photo, and the photo's width and height."""
    sizes = [upright_size(path) for path in table["path"]]
    rows = zip(table["path"], table[box_columns("")].to_numpy(), sizes, strict=True)
    return np.array([box_inside(*row) for row in rows]), np.array(sizes)


def _by_photo(table: pd.DataFrame, files: dict[str, str]) -> tuple[list[str], list[np.ndarray]]:
    """The file to train from for each photo, and its boxes as shares of its size."""
    boxes, sizes = _inside(table)
    shares, places = boxes / np.tile(sizes, 2), table.groupby("path").indices
    return [files[path] for path in places], [shares[rows] for rows in places.values()]
