"""Turn an estimator's state into JSON and plain arrays, and back, with no pickle.

A JSON object here is always ``{kind: content}``. The kinds are part of the model file format.
"""

import copy
import datetime
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator

from kagkeras.backend import keras
from kagkeras.errors import ModelFileError
from kagkeras.nn.models import fill_weights, private_seeds
from kagkeras.settings import Settings

ClassFinder = Callable[[str], type[Settings]]


def class_name(cls: type) -> str:
    """Our own classes go by their public name, so that moving a module breaks no file."""
    ours = cls.__module__.startswith("kagkeras.")
    return cls.__name__ if ours else f"{cls.__module__}.{cls.__qualname__}"


def encode(value: Any, arrays: list[np.ndarray], where: str, seen: list[Any]) -> Any:
    """``value`` as JSON data. Numeric arrays are appended to ``arrays`` and referred to.

    Networks and fitted estimators are noted in ``seen``, and stored once however often they occur.
    """
    if not _is_shared(value):
        return _encode(value, arrays, where, seen)
    for number, earlier in enumerate(seen):
        if earlier is value:
            return {"again": number}
    data = _encode(value, arrays, where, seen)
    seen.append(value)
    return data


def _is_shared(value: Any) -> bool:
    return isinstance(value, keras.Model) or (
        isinstance(value, Settings) and bool(value.learned_state())
    )


def _encode(value: Any, arrays: list[np.ndarray], where: str, seen: list[Any]) -> Any:
    def each(items: Any) -> list[Any]:
        return [encode(item, arrays, where, seen) for item in items]

    match value:
        case np.generic() if value.dtype.kind in "biufU":
            return value.item()
        case None | bool() | int() | float() | str():
            return value
        case os.PathLike():
            return {"path": os.fspath(value)}
        case list():
            return each(value)
        case tuple():
            return {"tuple": each(value)}
        case set():
            return {"set": each(sorted(value, key=str))}
        case _ if value is pd.NA or value is pd.NaT:
            return None
        case datetime.date():
            return {"time": value.isoformat()}
        case dict():
            return {"dict": [each(pair) for pair in value.items()]}
        case np.ndarray() if value.dtype != object:
            arrays.append(value)
            return {"array": len(arrays) - 1}
        case np.ndarray() if value.ndim == 1:
            return {"objects": each(value)}
        case pd.Index() if value.nlevels == 1:
            return {"index": each([value.to_numpy(), str(value.dtype), value.name])}
        case pd.Series():
            return {"series": each([value.to_numpy(), str(value.dtype), value.name, value.index])}
        case pd.DataFrame():
            columns = [column.reset_index(drop=True) for _, column in value.items()]
            return {"table": each([columns, value.index])}
        case np.random.RandomState():
            return {"random_state": encode(value.get_state(), arrays, where, seen)}
        case FrozenEstimator():
            return {"frozen": encode(value.estimator, arrays, where, seen)}
        case Settings():
            state = value.stored_state()
            fields = {name: encode(state[name], arrays, name, seen) for name in state}
            return {"settings": [class_name(type(value)), fields]}
        case keras.Model() | keras.losses.Loss():
            weights = value.get_weights() if isinstance(value, keras.Model) else []
            return {"keras": [_keras_config(value, where), each(map(np.asarray, weights))]}
    raise ModelFileError(f"{where} holds a {type(value).__name__}, which a model file can't store.")


def decode(
    data: Any, array: Callable[[int], np.ndarray], find_class: ClassFinder, seen: list[Any]
) -> Any:
    """The value that `encode` was given."""
    if isinstance(data, dict) and "again" in data:
        return seen[data["again"]]
    value = _decode(data, array, find_class, seen)
    if _is_shared(value):
        seen.append(value)
    return value


def _decode(
    data: Any, array: Callable[[int], np.ndarray], find_class: ClassFinder, seen: list[Any]
) -> Any:
    def inner(part: Any) -> Any:
        return decode(part, array, find_class, seen)

    match data:
        case list():
            return [inner(item) for item in data]
        case {"path": text}:
            return Path(text)
        case {"tuple": items}:
            return tuple(inner(items))
        case {"time": text}:
            return pd.Timestamp(text)
        case {"set": items}:
            return set(inner(items))
        case {"dict": pairs}:
            return dict(inner(pairs))
        case {"array": number}:
            return array(number)
        case {"objects": items}:
            return np.fromiter(inner(items), object, len(items))
        case {"index": [values, dtype, name]}:
            return pd.Index(inner(values), dtype=dtype, name=inner(name))
        case {"series": [values, dtype, name, index]}:
            return pd.Series(inner(values), inner(index), dtype=dtype, name=inner(name))
        case {"table": [columns, index]}:
            named = {column.name: column for column in inner(columns)}
            return pd.DataFrame(named).set_axis(inner(index))
        case {"random_state": state}:
            generator = np.random.RandomState(0)
            generator.set_state(inner(state))
            return generator
        case {"frozen": estimator}:
            return FrozenEstimator(inner(estimator))
        case {"settings": [name, fields]}:
            return find_class(name).from_state({key: inner(fields[key]) for key in fields})
        case {"keras": [config, weights]}:
            rebuilt = _rebuild(config)
            if weights:
                fill_weights(rebuilt, inner(weights))
            return rebuilt
        case dict():
            raise ValueError(f"unknown entry {list(data)}")
    return data


def _keras_config(value: Any, where: str) -> Any:
    """The config, tried out now: finding at load time that it can't be rebuilt is too late."""
    try:
        config = json.loads(json.dumps(keras.saving.serialize_keras_object(value)))
        config.pop("compile_config", None)
        _rebuild(config)
    except Exception as error:
        raise ModelFileError(
            f"{where} can't be stored, since it could not be loaded again. {error}"
        ) from error
    return config


def _rebuild(config: Any) -> Any:
    try:
        with private_seeds(0):
            # Keras empties the config that it is given.
            return keras.saving.deserialize_keras_object(copy.deepcopy(config), safe_mode=True)
    except Exception as error:
        cause: BaseException = error
        while cause.__context__:
            cause = cause.__context__
        raise ModelFileError(
            "Keras can't rebuild it without running stored code. Custom layers and losses must be "
            "imported and decorated with keras.saving.register_keras_serializable(), and a Python "
            f"lambda can't be used. Keras said: {str(cause)[:200]}"
        ) from error
