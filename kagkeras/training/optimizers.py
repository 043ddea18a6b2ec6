"""The optimiser and its learning-rate schedule."""

import itertools
from collections.abc import Sequence
from typing import Any, ClassVar

from kagkeras.backend import keras
from kagkeras.settings import Rule, Settings, number, one_of, tuple_of
from kagkeras.training.ranger import Ranger

OPTIMIZERS = {"adamw": keras.optimizers.AdamW, "adam": keras.optimizers.Adam, "ranger": Ranger}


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
        "base": one_of(*OPTIMIZERS),
    }


class _Later(keras.optimizers.schedules.LearningRateSchedule):
    """A schedule, for a phase that begins after so many of its steps."""

    def __init__(self, whole: keras.optimizers.schedules.LearningRateSchedule, done: int) -> None:
        self._whole = whole
        self._done = done

    def __call__(self, step: Any) -> Any:
        return self._whole(step + self._done)

    def get_config(self) -> dict[str, Any]:
        return {"done": self._done}


def make_optimizer(
    variables: list[keras.Variable],
    *,
    steps: int,
    learning_rate: float,
    schedule: Schedule | None,
    weight_decay: float,
    accumulation_steps: int,
    ema: float,
    policy: str,
    kind: str = "adamw",
    around: tuple[int, int] = (0, 0),
) -> keras.Optimizer:
    """A built optimiser for a run of ``steps`` batches. Adam has no weight decay.

    ``around`` counts the batches of earlier and later phases that share the schedule.
    ``ema`` is the share of the run that the weight average remembers: a fixed decay would leave a
    short fit near its starting weights.
    """
    peak = float(learning_rate)
    rate = schedule.build(peak, steps + sum(around)) if schedule else peak
    optimizer = OPTIMIZERS[kind](
        _Later(rate, around[0]) if schedule and around[0] else rate,
        weight_decay=None if kind == "adam" else float(weight_decay),
        gradient_accumulation_steps=int(accumulation_steps) if accumulation_steps > 1 else None,
        use_ema=ema > 0,
        ema_momentum=1 - 1 / max(1.0, float(ema) * steps),
    )
    biases_and_scales = [variable for variable in variables if len(variable.shape) < 2]
    optimizer.exclude_from_weight_decay(var_list=biases_and_scales)
    if policy == "mixed_float16":
        optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
    optimizer.build(variables)
    return optimizer
