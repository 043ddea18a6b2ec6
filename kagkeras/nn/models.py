"""Walk and copy Keras models without touching global state."""

from __future__ import annotations

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from kagkeras.backend import keras

_RANDOM_LOCK = threading.RLock()


def all_layers(model: keras.Model) -> list[keras.Layer]:
    """Every layer inside the model, down through nested models and custom blocks."""
    found: dict[int, keras.Layer] = {id(model): model}

    def visit(value: Any) -> None:
        if isinstance(value, list | tuple | dict):
            for item in value.values() if isinstance(value, dict) else value:
                visit(item)
        elif isinstance(value, keras.Layer) and id(value) not in found:
            found[id(value)] = value
            visit(value.layers if isinstance(value, keras.Model) else vars(value))

    visit(model.layers)
    return [layer for layer in found.values() if not isinstance(layer, keras.Model)]


def fill_weights(model: keras.Model, arrays: list[np.ndarray]) -> None:
    """Set the weights, and refresh layers such as ``Normalization`` that keep a copy of theirs."""
    model.set_weights(arrays)
    for layer in all_layers(model):
        if isinstance(layer, keras.layers.Normalization):
            layer.finalize_state()


@contextmanager
def private_seeds(seed: int) -> Iterator[None]:
    """Seed the layers made inside. Keras draws missing seeds from Python's global generator."""
    with _RANDOM_LOCK:
        state = random.getstate()
        random.seed(seed)
        try:
            yield
        finally:
            random.setstate(state)


def copy_model(
    model: keras.Model, *, seed: int = 0, input_shape: tuple[Any, ...] | None = None
) -> keras.Model:
    """A copy with its own weights. ``input_shape`` builds a model that has no graph of its own."""

    def copy_layer(layer: keras.Layer) -> keras.Layer:
        if isinstance(layer, keras.layers.Lambda):  # holds code and no state
            return layer
        return type(layer).from_config(layer.get_config())

    with private_seeds(seed):
        if isinstance(model, keras.Sequential | keras.Function):
            copy = keras.models.clone_model(model, clone_function=copy_layer, recursive=True)
        else:
            copy = copy_layer(model)
        if not copy.built and input_shape:
            copy(np.zeros([side or 1 for side in input_shape], "float32"))
    if model.built:
        fill_weights(copy, [np.asarray(array) for array in model.get_weights()])
        for source, target in zip(model.weights, copy.weights, strict=True):
            target.trainable = source.trainable
    return copy
