"""What networks made of files, kept in an SQLite file as a batch run goes."""

import io
import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kagkeras.errors import StoreError
from kagkeras.paths import absolute, expanded

# The arrays that one pass over a file gave, for all members of an ensemble.
Reading = list[np.ndarray]

_APPLICATION_ID = 0x6B61676B
_COMMIT_SECONDS, _WAIT_SECONDS = 1.0, 60
_SCHEMA = """CREATE TABLE IF NOT EXISTS readings (
    model TEXT, file BLOB, part TEXT, size INTEGER, modified INTEGER, arrays BLOB,
    PRIMARY KEY (model, file, part))"""


class Key(NamedTuple):
    """A reading holds for as long as the model, and the file's size and time, stay the same."""

    model: str
    file: bytes
    part: str
    size: int
    modified: int

    @classmethod
    def of(cls, model: str, path: str, part: Any) -> "Key | None":
        """None for a file that isn't there."""
        try:
            file = absolute(path)
            status = os.stat(file)  # noqa: PTH116
        except (OSError, ValueError):
            return None
        return cls(model, os.fsencode(file), repr(part), status.st_size, status.st_mtime_ns)


class ReadingStore:
    """Several runs and models may share one. Without a path, it lasts until it is closed."""

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        self._path, self._waiting, self._committed = path, list[Any](), time.monotonic()
        self._lock, self._timer = threading.RLock(), threading.Timer(0, lambda: None)
        file = "" if path is None else expanded(path).absolute()
        with self._guarded():
            if isinstance(file, Path):
                file.parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(file, _WAIT_SECONDS, check_same_thread=False)
            run = self._database.execute
            if run("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
                if run("SELECT name FROM sqlite_master WHERE tbl_name != 'readings'").fetchone():
                    raise StoreError(f"{path} is another program's database. Give another name.")
                run(f"PRAGMA application_id = {_APPLICATION_ID}")
            run(_SCHEMA)

    def get(self, key: Key) -> Reading | None:
        query = (
            "SELECT arrays FROM readings WHERE (model, file, part, size, modified) = (?,?,?,?,?)"
        )
        with self._guarded():
            found = self._database.execute(query, key).fetchall()
            if not found:
                return None
            stream, arrays = io.BytesIO(found[0][0]), []
            while stream.tell() < len(found[0][0]):
                arrays.append(np.lib.format.read_array(stream, allow_pickle=False))
        return arrays

    def put(self, key: Key, reading: Reading) -> None:
        """It is on disk within a second, however long the next file takes."""
        stream = io.BytesIO()
        for array in reading:
            np.lib.format.write_array(stream, array, allow_pickle=False)
        with self._lock:
            self._waiting.append((*key, stream.getvalue()))
            if time.monotonic() - self._committed > _COMMIT_SECONDS:
                self.commit()
            elif len(self._waiting) == 1:
                self._timer = threading.Timer(_COMMIT_SECONDS, self._commit_quietly)
                self._timer.start()

    def commit(self) -> None:
        with self._guarded(), self._database:
            self._timer.cancel()
            if self._waiting:
                insert = "INSERT OR REPLACE INTO readings VALUES (?,?,?,?,?,?)"
                self._database.executemany(insert, self._waiting)
                self._database.commit()
            self._waiting, self._committed = [], time.monotonic()

    def close(self) -> None:
        try:
            self.commit()
        finally:
            self._database.close()

    def _commit_quietly(self) -> None:
        with suppress(StoreError):  # the next commit meets it again, and raises
            self.commit()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (sqlite3.OperationalError, OSError) as error:
            raise StoreError(
                f"The stored scores in {self._path} can't be used: {error}."
            ) from error
        except (sqlite3.Error, ValueError) as error:
            raise StoreError(
                f"{self._path} is damaged, or is no store of scores ({error}). Give another name, "
                "or delete it to start afresh."
            ) from error
