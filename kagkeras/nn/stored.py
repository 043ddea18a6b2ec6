"""Keras models and losses as configs and arrays, and back."""

import copy
import json
import pkgutil
from importlib import import_module
from typing import Any

import numpy as np

import kagkeras.nn
from kagkeras.backend import keras
from kagkeras.errors import ModelFileError
from kagkeras.nn.models import fill_weights, private_seeds


def config_of(value: Any) -> Any:
    config = json.loads(json.dumps(keras.saving.serialize_keras_object(value)))
    config.pop("compile_config", None)
    return config


def rebuild(config: Any, weights: list[np.ndarray], *, safe: bool = True) -> Any:
    """The model or loss. If ``safe``, a config that holds code is refused."""
    for module in pkgutil.iter_modules(kagkeras.nn.__path__):
        if not module.ispkg:  # each registers its layers
            import_module(f"kagkeras.nn.{module.name}")
    try:
        with private_seeds(0):
            # Keras empties the config that it is given.
            rebuilt = keras.saving.deserialize_keras_object(copy.deepcopy(config), safe_mode=safe)
    except Exception as error:
        cause: BaseException = error
        while cause.__context__:
            cause = cause.__context__
        raise ModelFileError(
            "Keras can't rebuild it without running stored code. Custom layers and losses must be "
            "imported and decorated with keras.saving.register_keras_serializable(), and a Python "
            f"lambda can't be used. Keras said: {str(cause)[:200]}"
        ) from error
    if weights:
        fill_weights(rebuilt, weights)
    return rebuilt
