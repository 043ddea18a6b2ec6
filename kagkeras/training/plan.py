"""How one run of the loop trains."""

from collections.abc import Sequence
from dataclasses import dataclass

from kagkeras.backend import keras
from kagkeras.training.checkpoint import Checkpoint
from kagkeras.training.methods import SAM, Schedule


@dataclass(kw_only=True)
class Plan:
    """The estimator's training parameters, with nothing left at ``"auto"`` but ``precision``."""

    epochs: int
    batch_size: int
    learning_rate: float
    optimizer: str | SAM
    schedule: Schedule | None
    weight_decay: float
    accumulation_steps: int
    ema: float
    average_epochs: int
    precision: str
    callbacks: Sequence[keras.callbacks.Callback] | None
    verbose: int
    seed: int
    checkpoint: Checkpoint | None
    around: tuple[int, int]  # epochs of earlier and later phases that share the schedule
