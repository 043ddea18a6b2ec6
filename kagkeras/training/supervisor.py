"""All that happens around the training steps."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from kagkeras.backend import keras
from kagkeras.errors import TrainingError
from kagkeras.progress import progress
from kagkeras.training.averaging import EpochAverage
from kagkeras.training.checkpoint import Log
from kagkeras.training.plan import Plan

Logs = dict[str, Any]


class Supervisor(keras.callbacks.Callback):
    """Everything that happens around the training steps, in a fixed order.

    The model being fitted may be only the unfrozen end of the network. The user's callbacks are
    shown the whole, and at the end of an epoch they and validation see the averaged weights.
    ``rates`` gives each step's learning rate, unless the optimiser sees to that itself.
    """

    def __init__(
        self,
        whole: keras.Model,
        trainer: keras.Model,
        optimizer: keras.Optimizer,
        plan: Plan,
        steps: int,
        validate: Callable[[], Logs],
        rates: Callable[[int], Any] | None,
    ) -> None:
        super().__init__()
        self._whole = whole
        self._optimizer = optimizer
        self._plan = plan
        self._validate = validate
        self._rates, self._steps = rates, steps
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
        self._set_rate(0)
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
        self._set_rate(batch + 1)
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

    def _set_rate(self, batches: int) -> None:
        if self._rates:
            self._optimizer.learning_rate = self._rates(len(self.log) * self._steps + batches)

    def _pass_on_stop(self) -> None:
        if self._whole.stop_training:
            self.model.stop_training = True

    def _diverged(self, what: str) -> TrainingError:
        return TrainingError(
            f"{what}, so training stopped. Lower learning_rate (now {self._plan.learning_rate}), "
            f'or set precision="float32" (now {self._plan.precision!r}).'
        )
