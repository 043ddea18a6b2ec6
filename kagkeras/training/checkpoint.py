"""What a killed fit needs in order to go on."""

from __future__ import annotations

import json
import os
import zipfile
from pathlib import Path

import numpy as np

from kagkeras.atomic import replacing
from kagkeras.backend import keras
from kagkeras.errors import InputError
from kagkeras.paths import expanded

Log = list[dict[str, float]]


class Checkpoint:
    """The seed, variables and log of one fit, after its last whole epoch.

    The file is named by ``fingerprint``, a digest of the data and parameters. So fits can share a
    folder, and none resumes from another's state.
    """

    def __init__(self, folder: str | os.PathLike[str], fingerprint: str) -> None:
        self._fingerprint = fingerprint
        self._file = expanded(folder) / f"fit-{fingerprint}.npz"
        try:
            self._file.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"checkpoint_dir {folder} can't be made: {error.strerror}.") from error

    def of_phase(self, phase: int) -> Checkpoint:
        """The checkpoint of a later run of the loop in the same fit. Phase 0 is this one."""
        return Checkpoint(self._file.parent, f"{self._fingerprint}-{phase}") if phase else self

    def beside(self, name: str) -> Path:
        """A file that belongs to this fit, and is removed with it."""
        return self._file.with_name(f"{self._file.stem}-{name}")

    def seed(self) -> int | None:
        """The seed that the fit began with, if it has begun."""
        return int(self._read(["seed"])[0]) if self._file.exists() else None

    def save(self, seed: int, values: list[np.ndarray], log: Log) -> None:
        with replacing(self._file) as draft, draft.open("wb") as file:
            np.savez(file, *values, seed=seed, log=json.dumps(log))

    def restore(self, variables: list[keras.Variable]) -> Log:
        """Set the variables, and return the log of the epochs that are done."""
        if not self._file.exists():
            return []
        for variable, value in zip(variables, self.values(0, len(variables)), strict=True):
            variable.assign(value)
        return list(json.loads(str(self._read(["log"])[0])))

    def values(self, first: int, count: int) -> list[np.ndarray]:
        """Some of the arrays that were saved."""
        return self._read([f"arr_{i}" for i in range(first, first + count)])

    def remove(self) -> None:
        for file in self._file.parent.glob(f"{self._file.stem}*"):
            file.unlink(missing_ok=True)

    def _read(self, names: list[str]) -> list[np.ndarray]:
        try:
            with self._file.open("rb") as file, np.load(file, allow_pickle=False) as stored:
                return [stored[name] for name in names]
        except (zipfile.BadZipFile, ValueError, KeyError, EOFError) as error:
            raise InputError(
                f"The checkpoint {self._file} is damaged. Delete it to start afresh."
            ) from error
