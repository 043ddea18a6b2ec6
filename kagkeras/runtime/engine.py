"""One way to run a network, whichever library does the work."""

import itertools
import threading
import warnings
from collections.abc import Iterable, Iterator
from typing import Protocol

import numpy as np

from kagkeras.backend import accelerator, keras
from kagkeras.nn.models import copy_model
from kagkeras.nn.precision import keras_policy, set_policy
from kagkeras.runtime.openvino_engine import OpenVinoEngine


class Engine(Protocol):
    """A network with one input of fixed shape and one output. Threads may share it."""

    name: str

    def run(self, samples: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """The float32 output for each sample, in order. Samples are taken only as needed."""


def make_engine(model: keras.Model, *, precision: str, batch_size: int) -> Engine:
    """OpenVINO where it applies, and Keras otherwise."""
    return compile_for_cpu(model, precision) or KerasEngine(model, precision, batch_size)


def compile_for_cpu(model: keras.Model, precision: str) -> Engine | None:
    """The model's present weights in OpenVINO; None on a GPU, on JAX, or if it won't convert."""
    if keras.backend.backend() != "tensorflow" or accelerator():
        return None
    try:
        return OpenVinoEngine(model, precision)
    except Exception as error:  # the converter raises a different type for each kind of gap
        reason = str(error).strip().rpartition("\n")[2]
        warnings.warn(
            f"OpenVINO can't convert this network, so it runs in Keras, more slowly: {reason}",
            stacklevel=2,
        )
        return None


class KerasEngine:
    """Runs batches in Keras."""

    def __init__(self, model: keras.Model, precision: str, batch_size: int) -> None:
        policy = keras_policy(precision)
        self.name = f"Keras {policy}"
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
                outputs = self._model.predict_on_batch(padded)
            yield from np.asarray(outputs, np.float32)[: len(batch)]
