"""BoxCropper."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.utils import Tags, TransformerTags

from kagkeras.backend import tf
from kagkeras.errors import InputError, some
from kagkeras.individuals.columns import box_columns, has_box_columns, prefixed, read_boxes
from kagkeras.individuals.metric import box_iou
from kagkeras.learner import Run
from kagkeras.media.images import box_inside, upright_size
from kagkeras.photos import PhotoLearner
from kagkeras.runtime.export import Signature, photo_input, view_mean
from kagkeras.settings import Rule, instance, integer, number
from kagkeras.tables.checking import as_table
from kagkeras.tables.values import numbers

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

    The others are those of `kagkeras.photos.PhotoLearner` and
    `kagkeras.parameters.SharedParameters`.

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

    _job: ClassVar[str] = "boxes"
    _usual_rate: ClassVar[float] = 1e-3
    _rules: ClassVar[dict[str, Rule]] = {
        "tta": integer(1, 2),
        "prefix": instance(str, "text"),
        "detectors": integer(1),
        "min_confidence": number(0, 1),
    }
    _unread: ClassVar[Collection[str]] = (*PhotoLearner._unread, "min_confidence", "prefix")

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
        """`fit`, then `transform` the same table."""
        return self.fit(X, y, **options).transform(X)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean IoU of the found boxes with the table's. A box left blank counts as 0."""
        self._check_ready()
        table = self._labelled(X, y)
        found = self._detect(list(table["path"]))
        read = ~np.isnan(found[:, 4])
        if not read.any():
            raise InputError("Every photo was skipped, so there is nothing to score.")
        return float(np.nan_to_num(box_iou(boxes_inside(table[read])[0], found[read, :4])).mean())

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
        from kagkeras.individuals.cropping.fitting import fit_cropper

        fit_cropper(self, run)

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

        return Signature(photo_input(), serve)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags(preserves_dtype=[])
        return tags


def boxes_inside(table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The part of each row's box that is in its photo, and the photo's width and height."""
    sizes = [upright_size(path) for path in table["path"]]
    rows = zip(table["path"], table[box_columns("")].to_numpy(), sizes, strict=True)
    return np.array([box_inside(*row) for row in rows]), np.array(sizes)
