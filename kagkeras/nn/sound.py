"""Layers and the loss for networks that read a spectrogram and answer for each time step."""

from typing import Any

from kagkeras.backend import keras, ops
from kagkeras.nn.layers import Shape, Tensor, register


@register
class GreyToColour(keras.layers.Layer):
    """Repeat a grey picture over three channels."""

    def call(self, x: Tensor) -> Tensor:
        return ops.stack([x, x, x], axis=-1)

    def compute_output_shape(self, shape: Shape) -> Shape:
        return (*shape, 3)


@register
class TimeSteps(keras.layers.Layer):
    """Average each map over frequency, bring it to the last one's time steps, and join them.

    Tokens and vectors have no time axis, so they are the same at every step.
    """

    full_precision = True

    def call(self, maps: list[Tensor]) -> Tensor:
        steps = self.compute_output_shape([x.shape for x in maps])[1]
        parts = []
        for x in maps:
            if len(x.shape) == 4:
                x = ops.mean(x, axis=1)
                x = ops.mean(ops.reshape(x, (-1, steps, x.shape[1] // steps, x.shape[2])), axis=2)
            else:
                x = ops.mean(x, axis=1, keepdims=True) if len(x.shape) == 3 else x[:, None]
                x = ops.tile(x, (1, steps, 1))
            parts.append(x)
        return ops.concatenate(parts, axis=-1)

    def compute_output_shape(self, shapes: list[Shape]) -> Shape:
        steps = shapes[-1][2] if len(shapes[-1]) == 4 else 1
        return (shapes[0][0], steps, sum(shape[-1] for shape in shapes))


class PooledCrossEntropy(keras.losses.Loss):
    """Binary cross-entropy on step logits that are pooled by log-mean-exp.

    The target for each step and class is 1, -1 or 0. The class must be heard somewhere in the steps
    marked 1 and nowhere in those marked -1. The rest don't count.
    """

    def __init__(self, sharpness: float, **kwargs: Any) -> None:
        super().__init__(name="pooled_cross_entropy", dtype="float32", **kwargs)
        self.sharpness = sharpness

    def call(self, targets: Tensor, logits: Tensor) -> Tensor:
        loss = 0.0
        for sign in (1.0, -1.0):
            mask = ops.cast(targets * sign > 0, "float32")
            count = ops.sum(mask, axis=1)
            total = ops.logsumexp(self.sharpness * logits - 1e4 * (1 - mask), axis=1)
            pooled = (total - ops.log(ops.maximum(count, 1))) / self.sharpness
            loss += ops.minimum(count, 1) * ops.softplus(-sign * pooled)
        return ops.sum(loss, axis=-1)
