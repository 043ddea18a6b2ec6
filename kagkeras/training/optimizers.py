"""Build the optimiser of a run."""

from typing import Any

from kagkeras.backend import keras, ops
from kagkeras.training.methods import Schedule
from kagkeras.training.ranger import Ranger

OPTIMIZERS = {"adamw": keras.optimizers.AdamW, "adam": keras.optimizers.Adam, "ranger": Ranger}


class _Later(keras.optimizers.schedules.LearningRateSchedule):
    """A schedule, for a phase that begins after so many of its steps."""

    def __init__(self, whole: keras.optimizers.schedules.LearningRateSchedule, done: int) -> None:
        self._whole = whole
        self._done = done

    def __call__(self, step: Any) -> Any:
        return self._whole(step + self._done)

    def get_config(self) -> dict[str, Any]:
        return {"done": self._done}


def learning_rates(
    schedule: Schedule | None, peak: float, steps: int, around: tuple[int, int]
) -> _Later | None:
    """``around`` counts the batches of earlier and later phases that share the schedule."""
    return _Later(schedule.build(float(peak), steps + sum(around)), around[0]) if schedule else None


def start_afresh(optimizer: keras.Optimizer, learning_rate: float) -> None:
    """Make an optimiser whose state begins at zero as good as new."""
    for variable in getattr(optimizer, "inner_optimizer", optimizer).variables:
        variable.assign(ops.zeros(variable.shape, variable.dtype))
    optimizer.learning_rate = float(learning_rate)


def make_optimizer(
    variables: list[keras.Variable],
    *,
    steps: int,
    learning_rate: Any,
    weight_decay: float,
    accumulation_steps: int,
    ema: float,
    policy: str,
    kind: str = "adamw",
) -> keras.Optimizer:
    """A built optimiser for a run of ``steps`` batches. Adam has no weight decay.

    ``ema`` is the share of the run that the weight average remembers: a fixed decay would leave a
    short fit near its starting weights.
    """
    optimizer = OPTIMIZERS[kind](
        learning_rate,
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
