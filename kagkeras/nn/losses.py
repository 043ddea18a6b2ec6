"""Losses for unreliable labels. They take logits and compute in float32."""

import math
from collections.abc import Callable
from typing import Any

from kagkeras.backend import keras, ops
from kagkeras.nn.layers import Tensor, register
from kagkeras.nn.tempered import log_tempered_softmax
from kagkeras.settings import integer, number


@register
class BiTemperedLoss(keras.losses.Loss):
    """Bi-tempered logistic loss (Amid, Warmuth, Anil and Koren, 2019).

    With both temperatures at 1 it is cross-entropy, less the targets' own entropy.

    Parameters
    ----------
    t1 : float in [0, 1]
        Below 1 the loss is bounded, so a wrong label far from the boundary can't dominate.
    t2 : float, at least 1
        Above 1 the probabilities have heavy tails, which forgives wrong labels near the boundary.
    label_smoothing : float in [0, 1)
        The share of each target that is handed to the other classes.
    iterations : int
        Steps taken to normalise the probabilities.

    Examples
    --------
    >>> loss = BiTemperedLoss(t1=0.5, t2=1.0, label_smoothing=0.0)
    >>> target, logits = ops.array([[1.0, 0.0]]), ops.array([[-100.0, 100.0]])
    >>> round(float(loss(target, logits)), 3)  # cross-entropy would be 200
    2.0
    """

    def __init__(
        self,
        t1: float = 0.8,
        t2: float = 1.2,
        label_smoothing: float = 0.02,
        iterations: int = 5,
        **kwargs: Any,
    ) -> None:
        number(0, 1).check("t1", t1)
        number(1).check("t2", t2)
        number(0, 1, "[)").check("label_smoothing", label_smoothing)
        integer(1).check("iterations", iterations)
        super().__init__(**{"name": "bi_tempered", **kwargs, "dtype": "float32"})
        self.t1 = float(t1)
        self.t2 = float(t2)
        self.label_smoothing = float(label_smoothing)
        self.iterations = int(iterations)

    def call(self, targets: Tensor, logits: Tensor) -> Tensor:
        others = (ops.sum(targets, axis=-1, keepdims=True) - targets) / (logits.shape[-1] - 1)
        targets = targets + self.label_smoothing * (others - targets)
        log_p = log_tempered_softmax(logits, self.t2, self.iterations)
        log_y = ops.log(ops.maximum(targets, 1e-30))

        def power_gap(power: float) -> Tensor:
            if power == 0:
                return log_y - log_p
            return (ops.exp(power * log_y) - ops.exp(power * log_p)) / power

        return ops.sum(targets * power_gap(1 - self.t1) - power_gap(2 - self.t1), axis=-1)

    def get_config(self) -> dict[str, Any]:
        own = ("t1", "t2", "label_smoothing", "iterations")
        return {**super().get_config(), **{name: getattr(self, name) for name in own}}

    def __repr__(self) -> str:
        return f"BiTemperedLoss(t1={self.t1}, t2={self.t2}, label_smoothing={self.label_smoothing})"


@register
class FocalCosineLoss(keras.losses.Loss):
    """Cosine distance to the target, plus a focal loss on the same unit logits (Kim et al., 2020).

    Parameters
    ----------
    focal_weight : float
    gamma : float
        The focal loss's exponent.
    """

    def __init__(self, focal_weight: float = 0.1, gamma: float = 2.0, **kwargs: Any) -> None:
        number(0).check("focal_weight", focal_weight)
        number(0).check("gamma", gamma)
        super().__init__(**{"name": "focal_cosine", **kwargs, "dtype": "float32"})
        self.focal_weight = float(focal_weight)
        self.gamma = float(gamma)

    def call(self, targets: Tensor, logits: Tensor) -> Tensor:
        direction = _direction(logits)
        entropy = cross_entropy(targets, direction)
        focal = ops.power(1 - ops.exp(-entropy), self.gamma) * entropy
        return 1 - ops.sum(direction * _direction(targets), axis=-1) + self.focal_weight * focal

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "focal_weight": self.focal_weight, "gamma": self.gamma}


@register
class SymmetricCrossEntropy(keras.losses.Loss):
    """Cross-entropy, plus the same with target and prediction swapped (Wang et al., 2019).

    Parameters
    ----------
    alpha, beta : float
        The weights of the two. In the second, log 0 is taken as -4.
    """

    def __init__(self, alpha: float = 0.1, beta: float = 1.0, **kwargs: Any) -> None:
        number(0).check("alpha", alpha)
        number(0).check("beta", beta)
        super().__init__(**{"name": "symmetric_cross_entropy", **kwargs, "dtype": "float32"})
        self.alpha = float(alpha)
        self.beta = float(beta)

    def call(self, targets: Tensor, logits: Tensor) -> Tensor:
        log_targets = ops.log(ops.maximum(targets, math.exp(-4)))
        reverse = -ops.sum(ops.softmax(logits) * log_targets, axis=-1)
        return self.alpha * cross_entropy(targets, logits) + self.beta * reverse

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "alpha": self.alpha, "beta": self.beta}


def cross_entropy(targets: Tensor, logits: Tensor) -> Tensor:
    """Keras's own has a wrong gradient on TensorFlow when the targets don't sum to 1."""
    return -ops.sum(targets * ops.log_softmax(logits), axis=-1)


def _direction(x: Tensor) -> Tensor:
    """Unit length, except near zero, where a new head starts and the slope would be infinite."""
    return x * ops.rsqrt(ops.maximum(ops.sum(x * x, axis=-1, keepdims=True), 0.01))


class Float32Loss(keras.losses.Loss):
    """A function as a loss that ignores Keras's global dtype policy."""

    def __init__(self, function: Callable[[Tensor, Tensor], Tensor]) -> None:
        super().__init__(name=function.__name__, dtype="float32")
        self.function = function

    def call(self, targets: Tensor, outputs: Tensor) -> Tensor:
        return self.function(targets, outputs)
