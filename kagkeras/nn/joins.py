"""Layers that join two branches of a backbone.

A layer's registered name, arguments and order of weights are part of the model file format.
"""

from kagkeras.backend import keras, ops
from kagkeras.nn.layers import Shape, SqueezeExcite, Tensor, register


@register
class SplitAttention(SqueezeExcite):
    """Blend the two halves of the channels by a gate (Zhang et al., 2020).

    A softmax over two is a sigmoid of their difference, so one gate serves both.
    """

    def build(self, shape: Shape) -> None:
        super().build(self.compute_output_shape(shape))

    def call(self, x: Tensor) -> Tensor:
        first, second = ops.split(x, 2, axis=-1)
        return second + (first - second) * self._gate(first + second)

    def compute_output_shape(self, shape: Shape) -> Shape:
        return (*shape[:-1], shape[-1] // 2)


@register
class PartialAdd(keras.layers.Layer):
    """Add a narrower map to the first channels of a wider one."""

    def call(self, maps: list[Tensor]) -> Tensor:
        narrow, wide = maps
        return wide + ops.pad(narrow, [[0, 0]] * 3 + [[0, wide.shape[-1] - narrow.shape[-1]]])

    def compute_output_shape(self, shapes: list[Shape]) -> Shape:
        return shapes[1]
