"""The parameters that say how to optimise: learning-rate schedules, and SAM."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import ClassVar

from kagkeras.backend import keras
from kagkeras.settings import Rule, Settings, number, one_of, tuple_of

OPTIMIZER = one_of("adamw", "adam", "ranger")


class Schedule(Settings):
    """Base of learning-rate schedules."""

    def build(self, peak: float, steps: int) -> keras.optimizers.schedules.LearningRateSchedule:
        """The Keras schedule. Its steps are batches, also under gradient accumulation."""
        raise NotImplementedError


class StepDecay(Schedule):
    """Hold the rate level, and drop it in steps.

    Parameters
    ----------
    lengths : sequence of float
        How long each level lasts. They are scaled to fill the run.
    levels : sequence of float
        The rates, as shares of ``learning_rate``.
    """

    lengths: Sequence[float] = (11, 3, 2)
    levels: Sequence[float] = (1.0, 0.15, 0.03)

    def check_params(self, prefix: str = "") -> None:
        count = max(2, len(self.lengths)) if isinstance(self.lengths, list | tuple) else 2
        tuple_of(count, number(0, ends="(]")).check(f"{prefix}lengths", self.lengths)
        tuple_of(count, number(0)).check(f"{prefix}levels", self.levels)

    def build(self, peak: float, steps: int) -> keras.optimizers.schedules.LearningRateSchedule:
        ends = itertools.accumulate(self.lengths[:-1])
        return keras.optimizers.schedules.PiecewiseConstantDecay(
            [round(end / sum(self.lengths) * steps) - 1 for end in ends],
            [peak * level for level in self.levels],
        )


class WarmupCosine(Schedule):
    """Raise the rate in a straight line to ``learning_rate``, then lower it on a cosine.

    Parameters
    ----------
    warmup : float
        The share of the run spent rising.
    start, end : float
        The first and last rates, as shares of ``learning_rate``.
    """

    warmup: float = 0.125
    start: float = 0.02
    end: float = 0.01

    _rules: ClassVar[dict[str, Rule]] = {
        "warmup": number(0, 1, "[)"),
        "start": number(0, 1),
        "end": number(0, 1),
    }

    def build(self, peak: float, steps: int) -> keras.optimizers.schedules.LearningRateSchedule:
        rising = int(self.warmup * steps)
        return keras.optimizers.schedules.CosineDecay(
            peak * self.start if rising else peak,
            decay_steps=steps - rising,
            alpha=self.end,
            warmup_target=peak if rising else None,
            warmup_steps=rising,
        )


class SAM(Settings):
    """Sharpness-aware minimisation (Foret et al., 2021). Each step costs two.

    The gradient is taken ``radius`` uphill of the weights, and applied by the ``base`` optimiser.
    """

    radius: float = 0.05
    base: str = "adamw"

    _rules: ClassVar[dict[str, Rule]] = {
        "radius": number(0, ends="(]"),
        "base": OPTIMIZER,
    }
