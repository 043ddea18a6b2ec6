"""Losses for telling many individuals apart. They compute in float32."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from kagkeras.backend import keras, ops
from kagkeras.nn.layers import Tensor, register
from kagkeras.settings import number


@register
class ArcFaceLoss(keras.losses.Loss):
    """Cross-entropy with an angle added to the true class's (Deng et al., 2019).

    It takes class numbers, and cosines with a column for each class.

    Parameters
    ----------
    scale : float
        Logits are this times the cosines.
    margin : float, or one for each class
        In radians, up to pi / 2.
    """

    def __init__(
        self, scale: float = 25.0, margin: float | Sequence[float] = 0.5, **kwargs: Any
    ) -> None:
        number(0, ends="(]").check("scale", scale)
        for angle in np.unique(margin).tolist():
            number(0, math.pi / 2).check("margin", angle)
        super().__init__(**{"name": "arcface", **kwargs, "dtype": "float32"})
        self.scale = float(scale)
        self.margin = np.asarray(margin, float).tolist()

    def call(self, classes: Tensor, cosines: Tensor) -> Tensor:
        own = _one_hot(classes, cosines.shape[-1])
        margin = ops.sum(own * ops.convert_to_tensor(self.margin, "float32"), -1, keepdims=True)
        cosine = ops.clip(ops.sum(own * cosines, -1, keepdims=True), -1, 1)
        sine = ops.sqrt(ops.maximum(1 - cosine * cosine, 1e-6))  # its slope is infinite at 0
        # Past pi the cosine would rise again, and reward moving away from the centre.
        penalised = ops.where(
            cosine > -ops.cos(margin),
            cosine * ops.cos(margin) - sine * ops.sin(margin),
            cosine - (1 - ops.cos(margin)),
        )
        logits = self.scale * (own * penalised + (1 - own) * cosines)
        return -ops.sum(own * ops.log_softmax(logits), axis=-1)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "scale": self.scale, "margin": self.margin}


def focal_loss(classes: Tensor, logits: Tensor, gamma: float = 2.0) -> Tensor:
    """Cross-entropy times (1 - p) ** gamma (Lin et al., 2017); 0 where the class is -1."""
    log_p = ops.sum(_one_hot(classes, logits.shape[-1]) * ops.log_softmax(logits), axis=-1)
    return -ops.power(1 - ops.exp(log_p), gamma) * log_p


def _one_hot(classes: Tensor, count: int) -> Tensor:
    numbers = ops.reshape(ops.cast(classes, "int32"), (-1, 1))
    return ops.cast(ops.equal(numbers, ops.arange(count, dtype="int32")), "float32")
