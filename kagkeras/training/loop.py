"""Train a network: the one loop behind every estimator."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from kagkeras.backend import keras, replicas
from kagkeras.errors import InputError
from kagkeras.nn.precision import computing_in, keras_policy
from kagkeras.runtime.engine import Engine, compile_for_cpu
from kagkeras.training.loader import Loader, Mixer, Samples
from kagkeras.training.methods import SAM
from kagkeras.training.optimizers import learning_rates, make_optimizer, start_afresh
from kagkeras.training.plan import Plan
from kagkeras.training.step import Relabel, Trainer
from kagkeras.training.supervisor import Logs, Supervisor


class _Step(NamedTuple):
    trainer: Trainer
    trunk: Engine | None
    trainable: list[int]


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
    step
        Kept by `train`. Its later calls may change only the rate, the schedule and what is frozen.
    """

    model: keras.Model
    logits: Any
    loss: Any
    loss_weights: Any = None
    metrics: Any = None
    frozen: keras.KerasTensor | None = None
    mixer: Mixer | None = None
    relabel: Callable[[keras.KerasTensor], Relabel] | None = None
    step: _Step | None = None


def train(
    network: Network, samples: Samples, validation: Samples | None, plan: Plan
) -> pd.DataFrame:
    """Train ``network.model`` in place, and return a row of losses and metrics for each epoch."""
    # Keras can't accumulate gradients across devices, so there each step takes all the batches.
    parts = plan.accumulation_steps if replicas() > 1 else 1
    model, policy, step = network.model, keras_policy(plan.precision), _step(network, plan, parts)
    options: dict[str, Any] = {"trunk": step.trunk, "devices": replicas()}
    loader = Loader(
        samples, plan.batch_size, seed=plan.seed, mixer=network.mixer, parts=parts, **options
    )
    steps, trainer = plan.epochs * loader.steps, step.trainer
    if plan.accumulation_steps > steps * parts:
        raise InputError(
            f"accumulation_steps={plan.accumulation_steps} is more than the {steps} batches of "
            "this fit, so no weight would change. Lower it, or raise epochs."
        )
    around = (plan.around[0] * loader.steps, plan.around[1] * loader.steps)
    rates = learning_rates(plan.schedule, plan.learning_rate, steps, around)
    # Set from outside, the rate is no part of the traced step. JAX can't be given it mid-epoch.
    inside = keras.backend.backend() == "jax"
    with ExitStack() as stack:
        stack.enter_context(computing_in(model, policy))
        stack.enter_context(loader.own_errors())
        if trainer.compiled:
            start_afresh(trainer.optimizer, plan.learning_rate)
        else:
            optimizer = make_optimizer(
                trainer.trainable_variables,
                steps=steps,
                learning_rate=rates if inside and rates else float(plan.learning_rate),
                weight_decay=plan.weight_decay,
                accumulation_steps=plan.accumulation_steps // parts,
                ema=plan.ema,
                policy=policy,
                kind=_base_optimizer(plan),
            )
            trainer.compile(
                optimizer,
                network.loss,
                network.loss_weights,
                network.metrics,
                auto_scale_loss=False,
            )
        validate: Callable[[], Logs] = dict
        if validation is not None:
            held_out = Loader(validation, plan.batch_size, seed=None, **options)
            stack.enter_context(held_out.own_errors())
            validate = _validator(trainer, held_out)
        supervisor = Supervisor(
            model,
            trainer,
            trainer.optimizer,
            plan,
            loader.steps,
            validate,
            None if inside else rates,
        )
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


def _step(network: Network, plan: Plan, parts: int) -> _Step:
    """Tracing a step takes seconds, so a later phase of a fit uses the earlier one's if it can."""
    trainable = [id(variable) for variable in network.model.trainable_variables]
    # These three keep something of their run: its length, its first weights, or its schedule.
    own = plan.ema or _base_optimizer(plan) == "ranger" or keras.backend.backend() == "jax"
    if network.step and network.step.trainable == trainable and not own:
        return network.step
    start, trunk = network.model.input, None
    if network.frozen is not None:
        trunk = compile_for_cpu(keras.Model(start, network.frozen), plan.precision)
    start, method = network.frozen if trunk else start, _method(plan)
    trainer = Trainer(start, network.logits)
    trainer.prepare(
        network.relabel(start) if network.relabel else None,
        method.radius if isinstance(method, SAM) else 0.0,
        parts,
    )
    network.step = _Step(trainer, trunk, trainable)
    return network.step


def _method(plan: Plan) -> str | SAM:
    return SAM() if plan.optimizer == "sam" else plan.optimizer


def _base_optimizer(plan: Plan) -> str:
    return method.base if isinstance(method := _method(plan), SAM) else method


def _validator(trainer: keras.Model, loader: Loader) -> Callable[[], Logs]:
    dataset = loader.dataset()

    def validate() -> Logs:
        results = trainer.evaluate(dataset, verbose=0, return_dict=True)
        return {f"val_{name}": value for name, value in results.items()}

    return validate
