"""The layers of vision transformers and ConvNeXt.

A layer's registered name, arguments and order of weights are part of the model file format.
"""

from typing import Any

from kagkeras.backend import keras, ops
from kagkeras.nn.layers import Shape, Tensor, register, zero_weight

_EPSILON = 1e-6


@register
class ChannelNorm(keras.layers.Layer):
    """Layer normalisation over the channels, computed in float32."""

    def build(self, shape: Shape) -> None:
        self.gamma = zero_weight(self, "gamma", shape[-1:])
        self.beta = zero_weight(self, "beta", shape[-1:])

    def call(self, x: Tensor) -> Tensor:
        return self._normalised(x)

    def _normalised(self, x: Tensor) -> Tensor:
        exact = ops.cast(x, "float32")
        centred = exact - ops.mean(exact, axis=-1, keepdims=True)
        scale = ops.rsqrt(ops.mean(ops.square(centred), axis=-1, keepdims=True) + _EPSILON)
        return ops.cast(centred * scale * self.gamma + self.beta, x.dtype)

    def compute_output_shape(self, shape: Shape) -> Shape:
        return shape


class _Branch(ChannelNorm):
    """Normalise, widen, `_mix`, narrow again and scale each channel."""

    def _build(self, shape: Shape, widened: int, mixed: int) -> None:
        super().build(shape)
        self.in_kernel = zero_weight(self, "in_kernel", (shape[-1], widened))
        self.in_bias = zero_weight(self, "in_bias", (widened,))
        self.out_kernel = zero_weight(self, "out_kernel", (mixed, shape[-1]))
        self.out_bias = zero_weight(self, "out_bias", shape[-1:])
        self.scale = zero_weight(self, "scale", shape[-1:])

    def call(self, x: Tensor) -> Tensor:
        x = self._mix(_dense(self._normalised(x), self.in_kernel, self.in_bias))
        return _dense(x, self.out_kernel * self.scale, self.out_bias * self.scale)

    def _mix(self, x: Tensor) -> Tensor:
        raise NotImplementedError


@register
class Perceptron(_Branch):
    """The branch that works on each position alone, through four times the channels."""

    def build(self, shape: Shape) -> None:
        self._build(shape, 4 * shape[-1], 4 * shape[-1])

    def _mix(self, x: Tensor) -> Tensor:
        return 0.5 * x * (1 + ops.erf(x / 2**0.5))


@register
class SelfAttention(_Branch):
    """The branch in which each token attends to all."""

    def __init__(self, heads: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.heads = heads

    def build(self, shape: Shape) -> None:
        self._build(shape, 3 * shape[-1], shape[-1])

    def _mix(self, x: Tensor) -> Tensor:
        tokens, width = x.shape[1], x.shape[2] // 3
        size = width // self.heads
        query, key, value = (
            ops.transpose(ops.reshape(part, (-1, tokens, self.heads, size)), (0, 2, 1, 3))
            for part in ops.split(x, 3, axis=-1)
        )
        logits = ops.matmul(query * size**-0.5, ops.transpose(key, (0, 1, 3, 2)))
        weights = ops.cast(ops.softmax(ops.cast(logits, "float32")), x.dtype)
        mixed = ops.transpose(ops.matmul(weights, value), (0, 2, 1, 3))
        return ops.reshape(mixed, (-1, tokens, width))


@register
class Tokens(keras.layers.Layer):
    """A map of patches to a run of tokens: the class token first, and each with its position."""

    def build(self, shape: Shape) -> None:
        self.positions = zero_weight(self, "positions", self.compute_output_shape(shape)[1:])

    def call(self, x: Tensor) -> Tensor:
        patches = ops.reshape(x, (-1, x.shape[1] * x.shape[2], x.shape[3]))
        return ops.pad(patches, [[0, 0], [1, 0], [0, 0]]) + ops.cast(self.positions, x.dtype)

    def compute_output_shape(self, shape: Shape) -> Shape:
        return (shape[0], 1 + shape[1] * shape[2], shape[3])


@register
class TokenGrid(keras.layers.Layer):
    """The inverse of `Tokens`: the class token, and the map of patches."""

    def __init__(self, rows: int, columns: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rows = rows
        self.columns = columns

    def call(self, x: Tensor) -> list[Tensor]:
        return [x[:, 0], ops.reshape(x[:, 1:], (-1, self.rows, self.columns, x.shape[2]))]

    def compute_output_shape(self, shape: Shape) -> list[Shape]:
        return [(shape[0], shape[2]), (shape[0], self.rows, self.columns, shape[2])]


def _dense(x: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
    rows = ops.matmul(ops.reshape(x, (-1, x.shape[-1])), ops.cast(kernel, x.dtype))
    return ops.reshape(rows + ops.cast(bias, x.dtype), (-1, *x.shape[1:-1], kernel.shape[1]))
