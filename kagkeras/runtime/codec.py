"""Turn an estimator's state into JSON and plain arrays, and back, with no pickle.

A JSON object here is always ``{kind: content}``. The kinds are part of the model file format.
"""

import datetime
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator

from kagkeras.backend import is_keras
from kagkeras.errors import ModelFileError
from kagkeras.nn.stored import config_of, rebuild
from kagkeras.runtime.trained import Stored, Trained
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
    return _is_network(value) or (isinstance(value, Settings) and bool(value.learned_state()))


def _is_network(value: Any) -> bool:
    return isinstance(value, Trained) or is_keras(value, "Model")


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
        case _ if _is_network(value) or is_keras(value, "losses.Loss"):
            config, weights = _stored(value, where)
            return {"keras": [config, each(weights)]}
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
            kind = find_class(name)
            state = {key: inner(fields[key]) for key in fields}
            for key, value in state.items():
                if isinstance(value, Trained) and not key.endswith("_"):  # a caller's backbone
                    state[key] = value.model
            return kind.from_state(state)
        case {"keras": [config, weights]}:
            if not weights:
                return rebuild(config, [])
            return Trained(stored=(config, inner(weights)), from_file=True)
        case dict():
            raise ValueError(f"unknown entry {list(data)}")
    return data


def _stored(value: Any, where: str) -> Stored:
    """Tried out now: finding at load time that it can't be rebuilt is too late."""
    if isinstance(value, Trained) and value.checked:
        return value.stored()
    try:
        network = Trained(value) if is_keras(value, "Model") else value
        config, weights = (
            network.stored() if isinstance(network, Trained) else (config_of(value), [])
        )
        rebuild(config, [])
    except Exception as error:
        raise ModelFileError(
            f"{where} can't be stored, since it could not be loaded again. {error}"
        ) from error
    return config, weights
