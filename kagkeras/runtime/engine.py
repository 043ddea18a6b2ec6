"""One way to run a network, whichever library does the work."""

from __future__ import annotations

import itertools
import json
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Protocol

import numpy as np

import kagkeras
from kagkeras.backend import keras, on_one_device, tensorflow_on_cpu
from kagkeras.nn.models import copy_model
from kagkeras.nn.precision import keras_policy, set_policy
from kagkeras.runtime import graph_cache
from kagkeras.runtime.openvino_engine import OpenVinoEngine, compile_settings

Shape = tuple[int, ...]


class Engine(Protocol):
    """A network with one input and one output. Shapes are one sample's. Threads may share it."""

    name: str
    input_shape: Shape
    output_shape: Shape

    def run(self, samples: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """The float32 output for each sample, in order. Samples are taken only as needed."""


def make_engine(
    model: keras.Model, *, precision: str, batch_size: int, shape: Shape | None = None
) -> Engine:
    """OpenVINO where it applies, and Keras otherwise. ``shape`` fixes an input that varies."""
    return compile_for_cpu(model, precision, shape) or on_one_device(
        partial(KerasEngine, model, precision, batch_size, shape)
    )


def remembered_engine(
    name: str,
    build: Callable[[], keras.Model],
    *,
    precision: str,
    batch_size: int,
    shape: Shape | None = None,
) -> Engine:
    """`make_engine`, unless a process has compiled the network of this ``name`` before."""
    make = partial(make_engine, precision=precision, batch_size=batch_size, shape=shape)
    if not tensorflow_on_cpu():
        return make(build())
    key = json.dumps([name, shape, kagkeras.__version__, compile_settings(precision)])
    if graph := graph_cache.fetch(key):
        with suppress(RuntimeError):  # OpenVINO checks that it suits this processor
            return OpenVinoEngine(graph, precision)
    engine = make(build())
    if isinstance(engine, OpenVinoEngine):
        graph_cache.keep(key, engine.graph())
    return engine


def compile_for_cpu(
    model: keras.Model, precision: str, shape: Shape | None = None
) -> Engine | None:
    """The model's present weights in OpenVINO; None on a GPU, on JAX, or if it won't convert."""
    if not tensorflow_on_cpu():
        return None
    try:
        return on_one_device(partial(OpenVinoEngine, model, precision, shape))
    except Exception as error:  # the converter raises a different type for each kind of gap
        reason = str(error).strip().rpartition("\n")[2]
        warnings.warn(
            f"OpenVINO can't convert this network, so it runs in Keras, more slowly: {reason}",
            stacklevel=2,
        )
        return None


class KerasEngine:
    """Runs batches in Keras."""

    def __init__(
        self, model: keras.Model, precision: str, batch_size: int, shape: Shape | None = None
    ) -> None:
        policy = keras_policy(precision)
        self.name = f"Keras {policy}"
        self.input_shape = shape or model.input_shape[1:]
        self.output_shape = (
            model.compute_output_shape((1, *shape)) if shape else model.output_shape
        )[1:]
        self._batch_size = batch_size
        self._model = copy_model(model)
        self._lock = threading.Lock()
        set_policy(self._model, policy)

    def run(self, samples: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        stream = iter(samples)
        while batch := list(itertools.islice(stream, self._batch_size)):
            # Each new batch size is compiled anew, so only powers of two are let through.
            size = min(self._batch_size, 1 << (len(batch) - 1).bit_length())
            padded = np.stack(batch + batch[-1:] * (size - len(batch)))
            with self._lock:  # on JAX, a call uses up the state that another would read
                outputs = on_one_device(partial(self._model.predict_on_batch, padded))
            yield from np.asarray(outputs, np.float32)[: len(batch)]
