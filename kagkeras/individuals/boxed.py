"""Which part of each photo a matcher looks at: the table's box, or else the cropper's."""

import copy
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from kagkeras.errors import InputError, some
from kagkeras.individuals import columns
from kagkeras.individuals.columns import EDGES
from kagkeras.individuals.cropping.estimator import BoxCropper
from kagkeras.learner import fitted_part, unwrapped
from kagkeras.photos import Photo, PhotoEstimator
from kagkeras.settings import NONE, Rule, instance


class BoxedEstimator(PhotoEstimator):
    """Base of `IndividualMatcher`. Its fit sets ``boxed_``, and ``cropper_`` if it trains one."""

    cropper: Any = None
    box_prefix: str | None = None

    _rules: ClassVar[dict[str, Rule]] = {
        "cropper": Rule("a BoxCropper", lambda v: isinstance(unwrapped(v), BoxCropper | int))
        | NONE,
        "box_prefix": instance(str, "text") | NONE,
    }

    def _photos(self, table: pd.DataFrame) -> list[Photo]:
        boxes = map(columns.as_box, table[list(EDGES)].to_numpy(float))
        return list(zip(table["path"], boxes, strict=True))

    def _describe(self, table: pd.DataFrame, found: dict[Any, Any] | None = None) -> pd.DataFrame:
        """`columns.describe`, with the cropper's boxes where the table has none.

        Members that share a cropper share its boxes through ``found``.
        """
        boxes, cropper, found = self._boxes(table), self._cropper, {} if found is None else found
        missing = np.isnan(boxes[:, 0])
        if cropper and missing.any():
            if (key := (cropper, self._prefix)) not in found:
                paths = list(table["path"][missing])
                found[key] = cropper._detect(paths, on_error="ignore", verbose=self.verbose)
            boxes[missing] = found[key][:, :4]
        return columns.describe(table, boxes)

    def _boxes(self, table: pd.DataFrame) -> np.ndarray:
        self.boxed_: bool
        expected = (self.boxed_ or self.box_prefix) and not self._cropper and len(table)
        if not columns.has_box_columns(table, self._prefix) and expected:
            raise InputError(
                f"This matcher works on boxes, but X has no columns "
                f"{some(columns.box_columns(self._prefix))}. Add them, blank where the whole "
                "photo is meant, or set cropper to a fitted BoxCropper."
            )
        return columns.read_boxes(table, self._prefix)

    @property
    def _cropper(self) -> BoxCropper | None:
        if self.cropper is None:
            return None
        if isinstance(self.cropper, int):
            raise InputError("cropper: a number stands for a member, so it needs an Ensemble.")
        own, least = (
            fitted_part(self.cropper) or vars(self).get("cropper_"),
            self.cropper.min_confidence,
        )
        if own and own.min_confidence != least:  # it was set after the fit
            return copy.copy(own).set_params(min_confidence=least)
        return own

    @property
    def _prefix(self) -> str:
        if self.box_prefix is None and isinstance(unwrapped(self.cropper), BoxCropper):
            return unwrapped(self.cropper).prefix
        return self.box_prefix or ""
