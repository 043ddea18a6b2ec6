"""The parameters that every trained model takes, with what each may be."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import field
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np

from kagkeras.backend import is_keras, keras
from kagkeras.nn.precision import PRECISIONS
from kagkeras.settings import (
    AUTO,
    FLAG,
    NONE,
    PATH,
    Rule,
    Settings,
    instance,
    integer,
    keras_instance,
    list_of,
    number,
    one_of,
)
from kagkeras.training.methods import OPTIMIZER, SAM, Schedule, WarmupCosine

if TYPE_CHECKING:
    from kagkeras.nn.backbones import Source


class SharedParameters(Settings):
    """What is set in the same way for every job.

    Parameters
    ----------
    backbone : str, path or keras.Model
        A timm name, a folder of timm weights, or a model that takes RGB from 0 to 255.
    epochs : int or "auto"
        Passes over the data. ``"auto"`` gives a small data set more.
    batch_size : int
    learning_rate : float or "auto"
        The highest rate. ``"auto"`` is the job's usual one, lowered for ConvNeXt and ViT.
    optimizer : {"adamw", "adam", "ranger", "sam"} or SAM
    schedule : WarmupCosine, StepDecay or None
        None keeps the rate constant, and lets callbacks change it.
    weight_decay : float
    frozen_stages : int or "auto"
        Leading stages of the backbone that aren't trained.
    freeze_batch_norm : bool
        Keep the pretrained statistics.
    freeze_depthwise : bool
        Keep the depthwise convolutions, which hold few weights but are slow to train on a CPU.
    accumulation_steps : int
        Batches whose gradients are averaged for each update.
    ema : float
        The share of the run that a moving average of the weights remembers; 0 turns it off.
    average_epochs : int
        Above 1, the weights end as the mean of those after the best so many epochs, by validation
        loss, or after the last ones if nothing is validated.
    precision : {"auto", "float32", "mixed_bfloat16", "mixed_float16"}
    callbacks : list of keras.callbacks.Callback or None
    devices : list of str, "all" or None
        Train on several GPUs at once, such as ``["GPU:0", "GPU:1"]``. They share each batch.
    checkpoint_dir : path or None
        Where an unfinished fit keeps its last epoch, to resume when it is run again.
    group_column : str
        Rows that share a value here are never parted when data is held out.
    on_error : {"raise", "skip"}
        What to do about files that can't be read.
    random_state : int, RandomState or None
    verbose : int
        0 hides the progress bars.
    """

    backbone: Source = "tf_efficientnet_b0.ns_jft_in1k"
    epochs: int | Literal["auto"] = "auto"
    batch_size: int = 16
    learning_rate: float | Literal["auto"] = "auto"
    optimizer: str | SAM = "adamw"
    schedule: Schedule | None = field(default_factory=WarmupCosine)
    weight_decay: float = 0.01
    frozen_stages: int | Literal["auto"] = "auto"
    freeze_batch_norm: bool = True
    freeze_depthwise: bool = True
    accumulation_steps: int = 1
    ema: float = 0.0
    average_epochs: int = 1
    precision: str = "auto"
    callbacks: Sequence[keras.callbacks.Callback] | None = None
    devices: Sequence[str] | Literal["all"] | None = None
    checkpoint_dir: str | os.PathLike[str] | None = None
    group_column: str = "group"
    on_error: Literal["raise", "skip"] = "raise"
    random_state: int | np.random.RandomState | None = None
    verbose: int = 1

    _rules: ClassVar[dict[str, Rule]] = {
        "backbone": instance((str, os.PathLike), "a timm name, folder")
        | keras_instance("Model", "Keras model"),
        "epochs": integer(1) | AUTO,
        "batch_size": integer(1),
        "learning_rate": number(0, ends="(]") | AUTO,
        "optimizer": OPTIMIZER | one_of("sam") | instance(SAM, "a SAM"),
        "schedule": instance(Schedule, "a WarmupCosine, a StepDecay") | NONE,
        "weight_decay": number(0),
        "frozen_stages": integer(0) | AUTO,
        "freeze_batch_norm": FLAG,
        "freeze_depthwise": FLAG,
        "accumulation_steps": integer(1),
        "ema": number(0, 0.5),
        "average_epochs": integer(1),
        "precision": one_of(*PRECISIONS),
        "callbacks": Rule(
            "a list of Keras callbacks",
            lambda v: (
                isinstance(v, list | tuple) and all(is_keras(c, "callbacks.Callback") for c in v)
            ),
        )
        | NONE,
        "devices": list_of(str, "device names") | one_of("all") | NONE,
        "checkpoint_dir": PATH | NONE,
        "group_column": instance(str, "a column name"),
        "on_error": one_of("raise", "skip"),
        "random_state": integer(0, 2**32 - 1)
        | instance(np.random.RandomState, "a RandomState")
        | NONE,
        "verbose": integer(0) | FLAG,
    }
