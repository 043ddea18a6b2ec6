"""The tempered logarithm, exponential and softmax of Amid et al. (2019)."""

from typing import Any

from kagkeras.backend import keras, ops
from kagkeras.nn.layers import Shape, Tensor, register


def log_t(x: Tensor, t: float) -> Tensor:
    return ops.log(x) if t == 1 else (ops.power(x, 1 - t) - 1) / (1 - t)


def log_tempered_softmax(logits: Tensor, t: float, iterations: int) -> Tensor:
    """The natural logarithm of the tempered softmax over the last axis, for ``t`` of 1 or more.

    The normaliser is found by the paper's fixed-point iteration. Its gradient is the escort
    distribution, so nothing is differentiated through the loop.
    """
    if t == 1:
        return ops.log_softmax(logits)

    def log_exp_t(x: Tensor) -> Tensor:
        return ops.log(1 + (1 - t) * x) / (1 - t)

    shifted = logits - ops.stop_gradient(ops.max(logits, axis=-1, keepdims=True))
    fixed = scaled = ops.stop_gradient(shifted)
    for _ in range(iterations + 1):
        partition = ops.sum(ops.exp(log_exp_t(scaled)), axis=-1, keepdims=True)
        scaled = fixed * ops.power(partition, 1 - t)
    normaliser = -log_t(1 / partition, t)
    escort = ops.softmax(t * log_exp_t(fixed - normaliser))
    normaliser += ops.sum(escort * (shifted - fixed), axis=-1, keepdims=True)
    return log_exp_t(shifted - normaliser)


@register
class TemperedSoftmax(keras.layers.Layer):
    """Logits to probabilities, with heavier tails than softmax when ``t`` is above 1."""

    full_precision = True

    def __init__(self, t: float = 1.0, iterations: int = 5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.t = t
        self.iterations = iterations

    def call(self, logits: Tensor) -> Tensor:
        # The softmax removes what error the iteration leaves in the sum.
        return ops.softmax(log_tempered_softmax(logits, self.t, self.iterations))

    def compute_output_shape(self, shape: Shape) -> Shape:
        return shape
