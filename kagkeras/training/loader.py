"""Samples to tf.data batches, decoded in parallel and never all in memory."""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, Protocol

import numpy as np

from kagkeras.backend import keras, tf
from kagkeras.parallel import cores
from kagkeras.runtime.engine import Engine

# From a batch's inputs, targets, epoch and generator to the batch that is trained on. It also gets
# the function that takes inputs through the trunk, and must apply it.
Mixer = Callable[..., tuple[np.ndarray, Any]]


class Samples(Protocol):
    """A job's training set. ``draw`` is called from several threads at once."""

    def __len__(self) -> int: ...

    def draw(self, index: int, rng: np.random.Generator) -> tuple[np.ndarray, Any]:
        """One input and its target: an array, or a dict or tuple of arrays."""


class Loader:
    """Numbered batches, each a function of the seed and its number alone.

    Training batches are cut from an endless run of shuffled passes, so each is full. With
    ``seed=None`` there is one pass, in order, for validation. Inputs go through ``trunk``, the
    frozen start of the network, if one is given.

    A training batch will be cut among ``devices``, and each of those shares into ``parts`` that are
    taken in turn. So each piece is mixed within itself. Every device gets all of a validation
    batch, since none can be given nothing.
    """

    def __init__(
        self,
        samples: Samples,
        batch_size: int,
        *,
        seed: int | None,
        trunk: Engine | None,
        mixer: Mixer | None = None,
        devices: int = 1,
        parts: int = 1,
    ) -> None:
        self._samples = samples
        self._devices, self._parts = devices, parts
        self._batch_size = -(-min(batch_size, len(samples)) // devices) * devices * parts
        self._seed = seed
        self._trunk = trunk
        self._mixer = mixer
        self._order = lru_cache(maxsize=4)(self._shuffled)
        self._failure: Exception | None = None
        self.steps = -(-len(samples) // self._batch_size)

    def dataset(self, first_epoch: int = 0, last_epoch: int = 1) -> tf.data.Dataset:
        """The batches of these epochs, the last excluded."""
        example = self.batch(0)
        parts = keras.tree.flatten(example)

        def load(number: tf.Tensor) -> Any:
            types = [tf.as_dtype(part.dtype) for part in parts]
            tensors = tf.numpy_function(self._flat_batch, [number], types)
            for tensor, part in zip(tensors, parts, strict=True):
                rows = None if self._seed is None else len(part)
                tensor.set_shape((rows, *part.shape[1:]))
            return keras.tree.pack_sequence_as(example, tensors)

        # The trunk spreads each batch over all cores by itself.
        workers = 2 if self._trunk else min(cores(), 16)
        options = tf.data.Options()
        options.autotune.enabled = False  # closing the dataset can wait a minute for the tuner
        options.threading.private_threadpool_size = workers + 1
        return (
            tf.data.Dataset.range(first_epoch * self.steps, last_epoch * self.steps)
            .map(tf.autograph.experimental.do_not_convert(load), workers, deterministic=True)
            .prefetch(2)
            .with_options(options)
        )

    def batch(self, number: int) -> tuple[np.ndarray, Any]:
        """The inputs and targets of one batch."""
        size = len(self._samples)
        positions = range(number * self._batch_size, (number + 1) * self._batch_size)
        if self._seed is None:
            draws = [(index, [0, index]) for index in positions if index < size] * self._devices
        else:
            cut = np.reshape(positions, (self._parts, self._devices, -1)).swapaxes(0, 1).ravel()
            draws = [(self._order(i // size)[i % size], [self._seed, 1, i]) for i in cut.tolist()]
        inputs, targets = zip(
            *(self._samples.draw(index, np.random.default_rng(key)) for index, key in draws),
            strict=True,
        )
        stacked = keras.tree.map_structure(lambda *parts: np.stack(parts), *targets)
        if self._mixer is None:
            return self._through_trunk(inputs), stacked
        rng = np.random.default_rng([self._seed or 0, 2, number])
        size, mixed = len(inputs) // (self._devices * self._parts), []
        for start in range(0, len(inputs), size):
            share = slice(start, start + size)
            own = keras.tree.map_structure(operator.itemgetter(share), stacked)
            mixed.append(
                self._mixer(inputs[share], own, number // self.steps, rng, self._through_trunk)
            )
        return keras.tree.map_structure(lambda *parts: np.concatenate(parts), *mixed)

    def _through_trunk(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        return np.stack(list(self._trunk.run(inputs)) if self._trunk else inputs)

    @contextmanager
    def own_errors(self) -> Iterator[None]:
        """Raise what ``draw`` raised, in place of TensorFlow's wrapping of it."""
        try:
            yield
        except tf.errors.OpError:
            if self._failure:
                raise self._failure from None
            raise

    def _flat_batch(self, number: np.int64) -> list[np.ndarray]:
        try:
            return list(keras.tree.flatten(self.batch(int(number))))
        except Exception as error:
            self._failure = error
            raise

    def _shuffled(self, turn: int) -> np.ndarray:
        return np.random.default_rng([self._seed or 0, 0, turn]).permutation(len(self._samples))
