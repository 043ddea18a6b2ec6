"""A digest of parameters, tables and networks that is the same in every process."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator

from kagkeras.backend import is_keras
from kagkeras.runtime.trained import Trained
from kagkeras.settings import Settings


def fingerprint(value: Any) -> str:
    digest = hashlib.sha256()
    for part in _parts(value):
        digest.update(part if isinstance(part, bytes) else repr(part).encode())
    return digest.hexdigest()[:20]


def _parts(value: Any) -> Iterator[Any]:
    match value:
        case list() | tuple():
            for item in value:
                yield from _parts(item)
        case dict():
            yield from _parts(sorted(value.items()))
        case pd.DataFrame():
            yield value.to_csv(index="path" not in value)
            yield [
                path.is_file() and path.stat().st_size for path in map(Path, value.get("path", ()))
            ]
        case Settings():
            yield from _parts([type(value).__name__, value.get_params(deep=False)])
            yield from _parts(vars(value).get("model_"))
        case FrozenEstimator():
            yield from _parts(value.estimator)
        case pd.Series() | np.ndarray():
            yield value.tolist()
        case Trained():
            yield value.digest()
        case _ if is_keras(value, "Model"):
            yield Trained(value).digest()
        case _ if is_keras(value, "losses.Loss"):
            yield from _parts([type(value).__name__, value.get_config()])
        case np.random.RandomState():
            yield "RandomState"
        case _:
            yield value
