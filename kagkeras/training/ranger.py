"""Ranger: rectified Adam (Liu et al., 2020) inside Lookahead (Zhang et al., 2019)."""

import math
from typing import Any

from kagkeras.backend import keras, ops

_BETA_1, _BETA_2, _EPSILON = 0.95, 0.999, 1e-5
_LEAST_DEGREES = 5
_PERIOD, _SLOW_STEP = 6, 0.5


class Ranger(keras.optimizers.Optimizer):
    """With the constants of Less Wright's original. Slow weights start at the built values."""

    def build(self, variables: list[keras.Variable]) -> None:
        if self.built:
            return
        super().build(variables)
        self._moments = [
            [
                self.add_variable_from_reference(variable, name)
                for name in ("first", "second", "slow")
            ]
            for variable in variables
        ]
        for variable, (*_, slow) in zip(variables, self._moments, strict=True):
            slow.assign(variable.numpy())

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        # Private by its name, but the way that Keras documents for a custom optimizer.
        first, second, slow = self._moments[self._get_variable_index(variable)]
        step = ops.cast(self.iterations + 1, "float32")
        self.assign(first, _BETA_1 * first + (1 - _BETA_1) * gradient)
        self.assign(second, _BETA_2 * second + (1 - _BETA_2) * ops.square(gradient))
        # Spelled with expm1, since 1 - 0.999 ** step loses most of its digits in float32.
        seen, most = -ops.expm1(step * math.log(_BETA_2)), 2 / (1 - _BETA_2) - 1
        degrees = most - 2 * step * (1 - seen) / seen
        shrink = ops.relu(
            (degrees - 4) * (degrees - 2) * most / ((most - 4) * (most - 2) * degrees)
        )
        adaptive = ops.sqrt(shrink * seen) / (ops.sqrt(second) + _EPSILON)
        size = learning_rate * ops.where(degrees > _LEAST_DEGREES, adaptive, 1.0)
        fast = variable - size * first / (1 - ops.power(_BETA_1, step))
        due = ops.equal((self.iterations + 1) % _PERIOD, 0)
        followed = slow + ops.where(due, _SLOW_STEP, 0.0) * (fast - slow)
        self.assign(slow, followed)
        self.assign(variable, ops.where(due, followed, fast))
