"""The optimiser and its learning-rate schedule."""

from typing import ClassVar

from kagkeras.backend import keras
from kagkeras.settings import Rule, Settings, number


class WarmupCosine(Settings):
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
        """The Keras schedule. Its steps are batches, also under gradient accumulation."""
        rising = int(self.warmup * steps)
        return keras.optimizers.schedules.CosineDecay(
            peak * self.start if rising else peak,
            decay_steps=steps - rising,
            alpha=self.end,
            warmup_target=peak if rising else None,
            warmup_steps=rising,
        )


def make_optimizer(
    variables: list[keras.Variable],
    *,
    steps: int,
    learning_rate: float,
    schedule: WarmupCosine | None,
    weight_decay: float,
    accumulation_steps: int,
    ema: float,
    policy: str,
) -> keras.Optimizer:
    """A built AdamW for a run of ``steps`` batches.

    ``ema`` is the share of the run that the weight average remembers: a fixed decay would leave a
    short fit near its starting weights.
    """
    peak = float(learning_rate)
    optimizer = keras.optimizers.AdamW(
        schedule.build(peak, steps) if schedule else peak,
        weight_decay=float(weight_decay),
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
