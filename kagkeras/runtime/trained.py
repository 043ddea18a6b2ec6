"""A trained network, in whichever form is needed: Keras model, stored arrays or engine."""

from __future__ import annotations

import hashlib
import json
import threading
import zlib
from functools import cached_property, partial
from typing import Any

import numpy as np

from kagkeras.backend import keras, on_one_device
from kagkeras.nn.stored import config_of, rebuild
from kagkeras.runtime.engine import Engine, make_engine, remembered_engine

Stored = tuple[Any, list[np.ndarray]]


class Trained:
    """Made from a Keras model, or from a config and weights, which need no Keras until asked.

    A network ``from_file`` runs no stored code, and its compiled graph is kept between processes.
    """

    def __init__(
        self, model: keras.Model = None, stored: Stored | None = None, from_file: bool = False
    ) -> None:
        self._model, self._stored, self._from_file = model, stored, from_file
        self._lent = False
        self._engine: tuple[Any, Engine] | None = None
        self._digest = ""
        self._lock = threading.RLock()

    @property
    def model(self) -> keras.Model:
        """The Keras model, for our own use, which leaves it unchanged."""
        with self._lock:
            if self._model is None:
                self._model = on_one_device(partial(rebuild, *self.stored(), safe=self._from_file))
            return self._model

    def lend(self) -> keras.Model:
        """The Keras model, for a caller who may change it. Its weights are checked from now on."""
        model = self.model
        self._lent, self._stored = True, None
        return model

    def stored(self) -> Stored:
        return self._stored or (config_of(self._model), self.weights())

    @cached_property
    def layers(self) -> list[dict[str, Any]]:
        """The arguments of each layer."""
        return [layer["config"] for layer in self.stored()[0]["config"]["layers"]]

    def weights(self) -> list[np.ndarray]:
        return self._stored[1] if self._stored else list(map(np.asarray, self._model.get_weights()))

    def digest(self) -> str:
        """Of the weights."""
        if self._lent or not self._digest:
            digest = hashlib.sha256()
            for array in self.weights():
                digest.update(np.ravel(array).data)
            self._digest = digest.hexdigest()
        return self._digest

    def engine(
        self, precision: str, batch_size: int, shape: tuple[int, ...] | None = None
    ) -> Engine:
        """The compiled network. It is kept until these settings or any weight changes."""
        with self._lock:
            sums = (
                [zlib.crc32(np.ravel(array).data) for array in self.weights()] if self._lent else 0
            )
            options: dict[str, Any] = {
                "precision": precision,
                "batch_size": batch_size,
                "shape": shape,
            }
            if self._engine is None or self._engine[0] != (sums, options):
                if self._from_file and self._stored:
                    name = json.dumps([self._stored[0], self.digest()])
                    engine = remembered_engine(name, lambda: self.model, **options)
                else:
                    engine = make_engine(self.model, **options)
                self._engine = ((sums, options), engine)
            return self._engine[1]

    @property
    def checked(self) -> bool:
        """Whether it came from a model file as it is, and so is known to fit in one."""
        return self._from_file and self._stored is not None

    def __reduce__(self) -> tuple[Any, ...]:
        return Trained, (None, self.stored(), self.checked)
