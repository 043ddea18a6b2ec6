"""Train a network: the one loop behind every estimator."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from kagkeras.backend import keras, replicas
from kagkeras.errors import InputError, TrainingError
from kagkeras.nn.precision import computing_in, keras_policy
from kagkeras.progress import progress
from kagkeras.runtime.engine import compile_for_cpu
from kagkeras.training.averaging import EpochAverage
from kagkeras.training.checkpoint import Checkpoint, Log
from kagkeras.training.loader import Loader, Mixer, Samples
from kagkeras.training.methods import SAM, Schedule
from kagkeras.training.optimizers import make_optimizer
from kagkeras.training.step import Relabel, Trainer

Logs = dict[str, Any]


@dataclass(kw_only=True)
class Network:
    """A job's network, and how to train it.

    Attributes
    ----------
    model
        The whole network, as prediction uses it.
    logits
        The tensor, or dict of tensors, that ``loss`` and ``metrics`` read. Layers that only
        training needs may lie between the model and these.
    frozen
        The output of its frozen start, if it has one. On a CPU that part runs in the fast engine.
    mixer, relabel
        Change each training batch in the loader, and its targets within the training step.
        ``relabel`` is first given the tensor that batches are fed to.
    """

    model: keras.Model
    logits: Any
    loss: Any
    loss_weights: Any = None
    metrics: Any = None
    frozen: keras.KerasTensor | None = None
    mixer: Mixer | None = None
    relabel: Callable[[keras.KerasTensor], Relabel] | None = None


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


def train(
    network: Network, samples: Samples, validation: Samples | None, plan: Plan
) -> pd.DataFrame:
    """Train ``network.model`` in place, and return a row of losses and metrics for each epoch."""
    model, start, trunk = network.model, network.model.input, None
    if network.frozen is not None:
        trunk = compile_for_cpu(keras.Model(start, network.frozen), plan.precision)
    method = SAM() if plan.optimizer == "sam" else plan.optimizer
    start = network.frozen if trunk else start
    trainer = Trainer(start, network.logits)
    # Keras can't accumulate gradients across devices, so there each step takes all the batches.
    parts = plan.accumulation_steps if replicas() > 1 else 1
    trainer.prepare(
        network.relabel(start) if network.relabel else None,
        method.radius if isinstance(method, SAM) else 0.0,
        parts,
    )
    loader = Loader(
        samples,
        plan.batch_size,
        seed=plan.seed,
        trunk=trunk,
        mixer=network.mixer,
        devices=replicas(),
        parts=parts,
    )
    steps = plan.epochs * loader.steps
    if plan.accumulation_steps > steps * parts:
        raise InputError(
            f"accumulation_steps={plan.accumulation_steps} is more than the {steps} batches of "
            "this fit, so no weight would change. Lower it, or raise epochs."
        )
    policy = keras_policy(plan.precision)
    optimizer = make_optimizer(
        trainer.trainable_variables,
        steps=steps,
        learning_rate=plan.learning_rate,
        schedule=plan.schedule,
        weight_decay=plan.weight_decay,
        accumulation_steps=plan.accumulation_steps // parts,
        ema=plan.ema,
        policy=policy,
        kind=method.base if isinstance(method, SAM) else method,
        around=(plan.around[0] * loader.steps, plan.around[1] * loader.steps),
    )
    with ExitStack() as stack:
        stack.enter_context(computing_in(model, policy))
        stack.enter_context(loader.own_errors())
        trainer.compile(
            optimizer, network.loss, network.loss_weights, network.metrics, auto_scale_loss=False
        )
        validate: Callable[[], Logs] = dict
        if validation is not None:
            held_out = Loader(
                validation, plan.batch_size, seed=None, trunk=trunk, devices=replicas()
            )
            stack.enter_context(held_out.own_errors())
            validate = _validator(trainer, held_out)
        supervisor = _Supervisor(model, trainer, optimizer, plan, loader.steps, validate)
        stack.callback(supervisor.close)
        done = len(supervisor.log)
        trainer.fit(
            loader.dataset(done, plan.epochs + 1),
            initial_epoch=done,
            epochs=plan.epochs,
            steps_per_epoch=loader.steps,
            callbacks=[supervisor],
            shuffle=False,
            verbose=0,
        )
    return pd.DataFrame(supervisor.log)


def _validator(trainer: keras.Model, loader: Loader) -> Callable[[], Logs]:
    dataset = loader.dataset()

    def validate() -> Logs:
        results = trainer.evaluate(dataset, verbose=0, return_dict=True)
        return {f"val_{name}": value for name, value in results.items()}

    return validate


class _Supervisor(keras.callbacks.Callback):
    """Everything that happens around the training steps, in a fixed order.

    The model being fitted may be only the unfrozen end of the network. The user's callbacks are
    shown the whole, and at the end of an epoch they and validation see the averaged weights.
    """

    def __init__(
        self,
        whole: keras.Model,
        trainer: keras.Model,
        optimizer: keras.Optimizer,
        plan: Plan,
        steps: int,
        validate: Callable[[], Logs],
    ) -> None:
        super().__init__()
        self._whole = whole
        self._optimizer = optimizer
        self._plan = plan
        self._validate = validate
        variables = [*whole.variables, *trainer.variables, *optimizer.variables]
        self._state = list({id(variable): variable for variable in variables}.values())
        self._unaveraged: list[np.ndarray] = []
        self.log: Log = plan.checkpoint.restore(self._state) if plan.checkpoint else []
        self._average = EpochAverage([*whole.weights, *trainer.weights], plan.average_epochs)
        if plan.checkpoint and self.log:
            self._average.restore(self.log, partial(plan.checkpoint.values, len(self._state)))
        whole.optimizer, whole.stop_training = optimizer, False
        self._users = keras.callbacks.CallbackList(
            list(plan.callbacks or []), model=whole, epochs=plan.epochs, steps=steps, verbose=0
        )
        self._bar = progress(
            None,
            total=plan.epochs * steps,
            initial=len(self.log) * steps,
            title="Resuming" if self.log else "Training",
            verbose=plan.verbose,
        )

    def close(self) -> None:
        self._bar.close()
        del self._whole.optimizer
        vars(self._whole).pop("state_sync", None)

    def on_train_begin(self, logs: Logs | None = None) -> None:
        if hasattr(self.model, "state_sync"):  # on JAX the trainer holds the weights mid-epoch
            self._whole.state_sync = self.model.state_sync
        self._users.on_train_begin(logs)

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        for variable, value in zip(self.model.trainable_variables, self._unaveraged, strict=False):
            variable.assign(value)
        self._users.on_epoch_begin(epoch, logs)

    def on_train_batch_begin(self, batch: int, logs: Logs | None = None) -> None:
        self._users.on_train_batch_begin(batch, logs)

    def on_train_batch_end(self, batch: int, logs: Logs) -> None:
        loss, epoch = float(logs["loss"]), len(self.log) + 1
        if not math.isfinite(loss):
            raise self._diverged(f"The loss became {loss} in epoch {epoch}, batch {batch + 1}")
        self._bar.set_postfix_str(f"epoch {epoch}, loss {loss:.3f}", refresh=False)
        self._bar.update()
        self._users.on_train_batch_end(batch, logs)
        self._pass_on_stop()

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        trainable = self.model.trainable_variables
        values = [variable.numpy() for variable in trainable]
        if not all(np.isfinite(value).all() for value in self.model.get_weights()):
            raise self._diverged(f"The weights became NaN in epoch {epoch + 1}")
        state = [variable.numpy() for variable in self._state] if self._plan.checkpoint else []
        if self._plan.ema:
            self._unaveraged = values
            self._optimizer.finalize_variable_values(trainable)
            for variable in trainable:  # on JAX it shares the average's buffer, and would use it up
                variable.assign(variable.numpy())
        logs = {**logs, **self._validate(), "learning_rate": self._optimizer.learning_rate}
        self.log.append({name: float(np.array(value)) for name, value in logs.items()})
        self._average.add(self.log)
        if self._plan.checkpoint:
            self._plan.checkpoint.save(self._plan.seed, state + self._average.arrays(), self.log)
        self._users.on_epoch_end(epoch, dict(self.log[-1]))
        self._pass_on_stop()

    def on_train_end(self, logs: Logs | None = None) -> None:
        self._average.apply()
        self._users.on_train_end(dict(self.log[-1]))

    def _pass_on_stop(self) -> None:
        if self._whole.stop_training:
            self.model.stop_training = True

    def _diverged(self, what: str) -> TrainingError:
        return TrainingError(
            f"{what}, so training stopped. Lower learning_rate (now {self._plan.learning_rate}), "
            f'or set precision="float32" (now {self._plan.precision!r}).'
        )
