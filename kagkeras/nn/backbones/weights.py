"""Find and read timm's weights, in a folder or on Hugging Face."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import huggingface_hub
import numpy as np
import safetensors.numpy

from kagkeras.backend import keras
from kagkeras.errors import WeightsError

_CONFIG, _TENSORS = "config.json", "model.safetensors"
_FOLDER_ADVICE = f"pass a folder that holds timm's {_CONFIG} and {_TENSORS} as backbone="
_HUB_NAME = re.compile(r"(?:hf[_-]hub:)?(?:timm/)?(?P<architecture>\w+)(?:\.(?P<tag>\w+))?")
# The weights that timm itself picks for a name with no tag.
_DEFAULT_TAGS = {
    **{f"tf_efficientnet_b{size}": "ns_jft_in1k" for size in range(8)},
    "efficientnet_b0": "ra_in1k",
    "efficientnet_b1": "ra4_e3600_r240_in1k",
    "efficientnet_b2": "ra_in1k",
    "efficientnet_b3": "ra2_in1k",
    "efficientnet_b4": "ra2_in1k",
    "efficientnet_b5": "sw_in12k_ft_in1k",
}


@dataclass
class TimmWeights:
    """One set of weights, with the normalisation that it was trained with."""

    architecture: str
    mean: list[float]
    std: list[float]
    tensors: dict[str, np.ndarray]
    origin: str

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self.tensors:
            raise self._misfit(f"it has no tensor {name!r}")
        return self.tensors[name].astype(np.float32, copy=False)

    def fill(self, layer: keras.Layer, arrays: list[np.ndarray]) -> None:
        """Set all the weights of a built layer."""
        for weight, array in zip(layer.weights, arrays, strict=True):
            if tuple(weight.shape) != array.shape:
                raise self._misfit(f"{weight.path} needs shape {weight.shape}, not {array.shape}")
            weight.assign(array)

    def _misfit(self, why: str) -> WeightsError:
        return WeightsError(f"{self.origin} does not hold a {self.architecture}: {why}.")


def locate(source: str, check_architecture: Callable[[str], None]) -> TimmWeights:
    """The weights that a folder or a timm name stands for."""
    folder = Path(source).expanduser()
    name = _HUB_NAME.fullmatch(source)
    if folder.is_dir():
        return _read(folder / _CONFIG, folder / _TENSORS, check_architecture)
    if not name:
        raise WeightsError(
            f"backbone: {source!r} is not a folder. Give a timm name, or {_FOLDER_ADVICE}."
        )
    check_architecture(name["architecture"])
    tag = name["tag"] or _DEFAULT_TAGS.get(name["architecture"])
    if not tag:
        raise WeightsError(f"backbone: timm has no weights for {source!r}; {_FOLDER_ADVICE}.")
    repository = f"timm/{name['architecture']}.{tag}"
    return _read(_fetch(repository, _CONFIG), _fetch(repository, _TENSORS), check_architecture)


def _read(config: Path, tensors: Path, check_architecture: Callable[[str], None]) -> TimmWeights:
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
    check_architecture(weights.architecture)
    return weights


def _fetch(repository: str, filename: str) -> Path:
    """A file from the local cache, which is asked first so that later fits use no network."""
    cached = huggingface_hub.try_to_load_from_cache(repository, filename)
    if isinstance(cached, str):
        return Path(cached)
    try:
        with _no_hub_telemetry():
            return Path(huggingface_hub.hf_hub_download(repository, filename))
    except Exception as error:  # the hub client lets its HTTP library's errors through
        raise WeightsError(
            f"The weights {repository} can't be downloaded ({type(error).__name__}). Check the "
            f"name and the connection, or get them from https://huggingface.co/{repository} and "
            f"{_FOLDER_ADVICE}."
        ) from error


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
