"""What turns a window of sound into the network's input: a front end, or a pretrained embedder."""

from __future__ import annotations

import hashlib
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from kagkeras.backend import quietly, tf
from kagkeras.birds import front_end
from kagkeras.birds.front_end import FrontEnd
from kagkeras.errors import InputError, KagkerasError, WeightsError
from kagkeras.parallel import cores
from kagkeras.paths import expanded
from kagkeras.runtime.engine import make_engine, remembered_engine

# A model file doesn't state its sample rate, but its input length gives it away.
_RATES = {144_000: 48_000, 160_000: 32_000}


@dataclass(frozen=True)
class Ear:
    """Hears windows of ``seconds`` at ``rate``.

    ``hear`` maps a stream of them to inputs. ``traceable`` gives the same as a TensorFlow function
    of a batch, with the object that owns its variables.
    """

    rate: int
    seconds: int
    hear: Callable[[Iterable[np.ndarray]], Iterator[np.ndarray]]
    traceable: Callable[[], tuple[Callable[[tf.Tensor], tf.Tensor], Any]]


def spectrogram_ear(settings: FrontEnd) -> Ear:
    """The front end, compiled apart from the network: in bfloat16 it is badly wrong."""
    kind: type = type(settings)
    return _spectrogram_ear(kind, tuple(settings.get_params().items()))


@lru_cache(maxsize=8)
def _spectrogram_ear(kind: type, params: tuple[tuple[str, Any], ...]) -> Ear:
    settings = kind(**dict(params))
    if kind.__module__ == front_end.__name__:
        name = repr([kind.__name__, "from_power", params])
        engine = remembered_engine(name, settings.from_power, precision="float32", batch_size=8)
    else:  # a user's own, whose code may have changed
        engine = make_engine(settings.from_power(), precision="float32", batch_size=8)

    def hear(windows: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        return engine.run(map(settings.power_spectrum, windows))

    return Ear(front_end.RATE, front_end.SECONDS, hear, lambda: (settings.model(), None))


def is_embedder(backbone: Any) -> bool:
    """Whether ``backbone`` is the path of a TFLite model or of a SavedModel."""
    if not isinstance(backbone, str | os.PathLike):
        return False
    path = expanded(backbone)
    return path.suffix.lower() == ".tflite" or (path / "saved_model.pb").is_file()


def embedder_hash(path: Path) -> str:
    """SHA-256 over the model's files. It is worked out again only if one was touched."""
    files = (
        [path]
        if not path.is_dir()
        else [path / "saved_model.pb", *sorted(path.glob("variables/*"))]
    )
    try:
        return _hash(tuple((file, file.stat().st_mtime_ns, file.stat().st_size) for file in files))
    except OSError as error:
        raise WeightsError(
            f"backbone: the embedder {path} can't be read ({error.strerror}). If it has moved, "
            "call set_params(backbone=...) with its new path."
        ) from error


@lru_cache(maxsize=8)
def _hash(files: tuple[tuple[Path, int, int], ...]) -> str:
    digest = hashlib.sha256()
    for file, *_ in files:
        with file.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()


@lru_cache(maxsize=2)
def embedder_ear(path: Path, digest: str) -> Ear:
    """BirdNET from a TFLite file, or Perch from a SavedModel. ``digest`` keys the cache."""
    try:
        return _saved_model_ear(path) if path.is_dir() else _tflite_ear(path)
    except KagkerasError:
        raise
    except Exception as error:  # the loaders raise many types on a file that isn't theirs
        raise WeightsError(f"backbone: {path} can't be loaded as an embedder: {error}") from error


def _timing(path: Path, samples: int) -> tuple[int, int]:
    if samples not in _RATES:
        raise InputError(
            f"backbone: {path} takes {samples} samples, so it is neither BirdNET (3 s at 48 kHz) "
            "nor Perch (5 s at 32 kHz)."
        )
    return _RATES[samples], samples // _RATES[samples]


def _tflite_ear(path: Path) -> Ear:
    try:
        from ai_edge_litert.interpreter import Interpreter
        from ai_edge_litert.schema_py_generated import Model
    except ImportError as error:
        raise WeightsError("A TFLite embedder needs LiteRT: pip install ai-edge-litert") from error
    # The embedding is what BirdNET's last layer reads. In memory, make that the model's output.
    content = bytearray(path.read_bytes())
    if content[4:8] != b"TFL3":
        raise ValueError("it is not a TFLite file")
    graph = Model.GetRootAs(content).Subgraphs(0)
    embedding = graph.Operators(graph.OperatorsLength() - 1).Inputs(0)
    graph.OutputsAsNumpy()[0] = embedding
    with quietly():
        interpreter = Interpreter(model_content=bytes(content), num_threads=cores())
        interpreter.allocate_tensors()
    source, lock = interpreter.get_input_details()[0], threading.Lock()

    def embed(window: np.ndarray) -> np.ndarray:
        with lock:
            interpreter.set_tensor(source["index"], window[None])
            interpreter.invoke()
            return interpreter.get_tensor(embedding).ravel()

    def refuse() -> Any:
        raise KagkerasError(
            f"The embedder {path.name} is a TFLite model, which can't go into a SavedModel. "
            "Use save, or fit on a SavedModel embedder or a timm backbone."
        )

    return Ear(
        *_timing(path, int(source["shape"][-1])), lambda windows: map(embed, windows), refuse
    )


def _saved_model_ear(path: Path) -> Ear:
    loaded = tf.saved_model.load(str(path))
    serve = loaded.signatures["serving_default"]
    ((name, source),) = serve.structured_input_signature[1].items()
    # Early versions of Perch return the logits and the embedding unnamed.
    output = next(
        (key for key in ("embedding", "output_1") if key in serve.structured_outputs), None
    )
    if output is None:
        raise InputError(f"backbone: {path} has no output named 'embedding'.")

    def embed(batch: tf.Tensor) -> tf.Tensor:
        return serve(**{name: batch})[output]

    def hear(windows: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        return (embed(tf.constant(window[None])).numpy()[0] for window in windows)

    return Ear(*_timing(path, source.shape[-1]), hear, lambda: (embed, loaded))
