"""Layers for runs of video frames.

A layer's registered name, arguments and order of weights are part of the model file format.
"""

from typing import Any

from kagkeras.backend import keras, ops
from kagkeras.nn.layers import Shape, Tensor, register, silu, zero_weight


@register
class ChannelMaxima(keras.layers.Layer):
    """Each channel's highest value over a map or run of tokens. A mean would drown a small ball."""

    full_precision = True

    def call(self, x: Tensor) -> Tensor:
        return ops.max(x, tuple(range(1, len(x.shape) - 1)))

    def compute_output_shape(self, shape: Shape) -> Shape:
        return (shape[0], shape[-1])


@register
class DilatedBlock(keras.layers.Layer):
    """A residual convolution over three steps, ``dilation`` apart, with no padding.

    The result is ``2 * dilation`` steps shorter, and none of it depends on where the run was cut.
    """

    full_precision = True

    def __init__(self, dilation: int, dropout: float, seed: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.dilation = dilation
        self.dropout = dropout
        self.seed_generator = keras.random.SeedGenerator(seed)

    def build(self, shape: Shape) -> None:
        self.kernel = zero_weight(self, "kernel", (3 * shape[-1], shape[-1]))
        self.bias = zero_weight(self, "bias", shape[-1:])
        self.mix = zero_weight(self, "mix", (shape[-1], shape[-1]))

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        gap = self.dilation
        taps = [x[:, : -2 * gap], x[:, gap:-gap], x[:, 2 * gap :]]
        y = silu(ops.matmul(ops.concatenate(taps, axis=-1), self.kernel) + self.bias)
        if training and self.dropout:
            y = keras.random.dropout(y, self.dropout, seed=self.seed_generator)
        return taps[1] + ops.matmul(y, self.mix)

    def compute_output_shape(self, shape: Shape) -> Shape:
        return (shape[0], shape[1] and shape[1] - 2 * self.dilation, shape[2])
