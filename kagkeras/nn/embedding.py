"""Layers that turn a feature map into a point on the unit sphere, and compare such points.

A layer's registered name, arguments and order of weights are part of the model file format.
"""

from typing import Any

from kagkeras.backend import keras, ops
from kagkeras.nn.layers import Shape, Tensor, register, zero_weight


def _positions(x: Tensor) -> Tensor:
    """A map, or run of tokens, as (batch, positions, channels)."""
    return ops.reshape(x, (-1, x.shape[1] * x.shape[2], x.shape[3])) if len(x.shape) == 4 else x


def unit(x: Tensor, axis: int = -1) -> Tensor:
    """Scale to length 1. A zero vector stays zero, with a finite gradient."""
    return x * ops.rsqrt(ops.sum(x * x, axis, keepdims=True) + 1e-12)


@register
class AttentionPooling(keras.layers.Layer):
    """Weigh each position by its scaled dot product with the map's average, through a softmax."""

    full_precision = True

    def call(self, x: Tensor) -> Tensor:
        x = _positions(x)
        query = ops.mean(x, axis=1, keepdims=True)
        likeness = ops.sum(x * query, axis=-1, keepdims=True) * x.shape[-1] ** -0.5
        return ops.sum(x * ops.softmax(likeness, axis=1), axis=1)

    def compute_output_shape(self, shape: Shape) -> Shape:
        return (shape[0], shape[-1])


@register
class GeMPooling(keras.layers.Layer):
    """The cube root of the mean cube of each channel's positive part (Radenović et al., 2018)."""

    full_precision = True

    def call(self, x: Tensor) -> Tensor:
        x = ops.maximum(_positions(x), 1e-4)
        return ops.power(ops.mean(x * x * x, axis=1), 1 / 3)

    def compute_output_shape(self, shape: Shape) -> Shape:
        return (shape[0], shape[-1])


@register
class UnitLength(keras.layers.Layer):
    """Scale each vector to length 1, in float32."""

    full_precision = True

    def call(self, x: Tensor) -> Tensor:
        return unit(x)

    def compute_output_shape(self, shape: Shape) -> Shape:
        return shape


@register
class Joined(keras.layers.Layer):
    """Join two unit vectors into one, whose cosines owe the given ``share`` to the second."""

    full_precision = True

    def __init__(self, share: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.share = share

    def call(self, parts: list[Tensor]) -> Tensor:
        return ops.concatenate([parts[0] * (1 - self.share) ** 0.5, parts[1] * self.share**0.5], -1)

    def compute_output_shape(self, shapes: list[Shape]) -> Shape:
        return (shapes[0][0], shapes[0][1] + shapes[1][1])


class Centres(keras.layers.Layer):
    """The cosine between a unit vector and the nearest of each class's learned centres."""

    full_precision = True

    def __init__(self, classes: int, per_class: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.classes = classes
        self.per_class = per_class

    def build(self, shape: Shape) -> None:
        self.centres = zero_weight(self, "centres", (self.classes, self.per_class, shape[-1]))

    def call(self, x: Tensor) -> Tensor:
        return ops.max(ops.einsum("bd,ckd->bck", x, unit(self.centres)), axis=-1)

    def compute_output_shape(self, shape: Shape) -> Shape:
        return (shape[0], self.classes)
