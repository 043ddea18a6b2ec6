"""Find and read timm's weights, in a folder or on Hugging Face."""

import errno
import hashlib
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import huggingface_hub
import numpy as np
import safetensors.numpy

from kagkeras.errors import WeightsError
from kagkeras.paths import expanded

_CONFIG, _TENSORS = "config.json", "model.safetensors"
_FOLDER_ADVICE = f"pass a folder that holds timm's {_CONFIG} and {_TENSORS} as backbone="
_HUB_NAME = re.compile(r"(?:hf[_-]hub:)?(?:timm/)?(?P<architecture>\w+)(?:\.(?P<tag>\w+))?")


@dataclass
class TimmWeights:
    """One set of weights, with the normalisation that it was trained with."""

    architecture: str
    mean: list[float]
    std: list[float]
    tensors: dict[str, np.ndarray]
    origin: str

    def take(self, name: str, *shape: int) -> np.ndarray:
        """The tensor of this name, which must have this shape."""
        if name not in self.tensors:
            raise self._misfit(f"it has no tensor {name!r}")
        if self.tensors[name].shape != shape:
            raise self._misfit(f"{name} has shape {self.tensors[name].shape}, not {shape}")
        return self.tensors[name].astype(np.float32, copy=False)

    def _misfit(self, why: str) -> WeightsError:
        return WeightsError(f"{self.origin} does not hold a {self.architecture}: {why}.")


def locate(source: str, default_tag: Callable[[str], str]) -> TimmWeights:
    """The weights that a folder or a timm name stands for.

    ``default_tag`` names an architecture's usual weights, and raises if it is unknown.
    """
    folder = expanded(source)
    name = _HUB_NAME.fullmatch(source)
    if folder.is_dir():
        return _read(folder / _CONFIG, folder / _TENSORS, default_tag)
    if not name:
        raise WeightsError(
            f"backbone: {source!r} is not a folder. Give a timm name, or {_FOLDER_ADVICE}."
        )
    usual = default_tag(name["architecture"])
    tag = name["tag"] or usual
    if not tag:
        raise WeightsError(f"backbone: timm has no weights for {source!r}; {_FOLDER_ADVICE}.")
    repository = f"timm/{name['architecture']}.{tag}"
    files = _fetch(repository, _CONFIG), _fetch(repository, _TENSORS)
    try:
        return _read(*files, default_tag)
    except WeightsError:  # the cached copy is damaged
        return _read(
            _download(repository, _CONFIG, True), _download(repository, _TENSORS, True), default_tag
        )


def _read(config: Path, tensors: Path, default_tag: Callable[[str], str]) -> TimmWeights:
    try:
        settings = json.loads(config.read_bytes())
        preprocessing = settings["pretrained_cfg"]
        weights = TimmWeights(
            settings["architecture"],
            preprocessing["mean"],
            preprocessing["std"],
            safetensors.numpy.load_file(tensors),
            str(tensors),
        )
    except (OSError, ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
        raise WeightsError(
            f"backbone: the weights in {config.parent} can't be read "
            f"({type(error).__name__}: {error}); {_FOLDER_ADVICE}."
        ) from error
    default_tag(weights.architecture)
    return weights


def _fetch(repository: str, filename: str) -> Path:
    """A file from the local cache, which is asked first so that later fits use no network."""
    cached = huggingface_hub.try_to_load_from_cache(repository, filename)
    if isinstance(cached, str):
        return Path(cached)
    file = _download(repository, filename, False)
    # The client checks only the size. It names a large file by its SHA-256.
    if len(name := file.resolve().name) == 64:
        with file.open("rb") as stream:
            if hashlib.file_digest(stream, "sha256").hexdigest() != name:
                return _download(repository, filename, True)
    return file


def _download(repository: str, filename: str, again: bool) -> Path:
    try:
        with _no_hub_telemetry():
            return Path(huggingface_hub.hf_hub_download(repository, filename, force_download=again))
    except Exception as error:  # the hub client lets its HTTP library's errors through
        raise WeightsError(
            f"The weights {repository} can't be downloaded{' again' * again}: {_cause(error)}, or "
            f"get them from https://huggingface.co/{repository} and {_FOLDER_ADVICE}."
        ) from error


def _cause(error: BaseException) -> str:
    responses = (getattr(each, "response", None) for each in (error, error.__cause__))
    statuses = {getattr(response, "status_code", None) for response in responses}
    if huggingface_hub.constants.HF_HUB_OFFLINE:
        return "HF_HUB_OFFLINE is set, and the cache has no whole copy. Unset it"
    if 429 in statuses:
        return "the hub is limiting requests. Wait, or set HF_TOKEN"
    if isinstance(error, OSError) and error.errno in (errno.EACCES, errno.EROFS, errno.ENOSPC):
        cache = huggingface_hub.constants.HF_HUB_CACHE
        return f"the cache {cache} can't be written ({error.strerror}). Set HF_HOME"
    return f"{type(error).__name__}. Check the name and the connection"


@contextmanager
def _no_hub_telemetry() -> Iterator[None]:
    """Keep the client from making an extra request and from describing this machine's tools."""
    constants = huggingface_hub.constants
    before = constants.HF_HUB_DISABLE_TELEMETRY
    constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        yield
    finally:
        constants.HF_HUB_DISABLE_TELEMETRY = before
