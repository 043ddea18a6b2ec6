"""Long runs of prediction: stored as they go, and spread over processes or machines."""

import math
import os
import pickle
import threading
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, Self

import pandas as pd

import kagkeras
from kagkeras.errors import MediaError
from kagkeras.media.checking import failures
from kagkeras.runtime.fingerprint import fingerprint
from kagkeras.runtime.readings import Key, Reading, ReadingStore
from kagkeras.settings import JOBS, NONE, PATH
from kagkeras.workers import spread, worker_count

# A file, and for each member of an ensemble the part of it to look at, or None for all of it.
Unit = tuple[str, tuple[Any, ...]]
Outcome = Reading | MediaError
Outcomes = Generator[Outcome, None, None]

ACTIVE: ContextVar["BatchRun | None"] = ContextVar("kagkeras_batch_run", default=None)
_TASKS_A_WORKER = 4
_MEMBERS: dict[str, Any] = {}
_UNPACKING = threading.Lock()


class BatchRun:
    """Inside its ``with`` block, a network looks at each file only once, ever.

    Every method that predicts keeps what the network made of each file in ``store`` as it goes,
    and takes from there what it has seen before. So a killed run goes on where it stopped, and
    another threshold or gallery costs no new pass. A file is read again if its size or time has
    changed, or the network or how it is run.

    Parameters
    ----------
    store : path or None
        An SQLite file, which is made if it isn't there. None keeps nothing after the block.
    n_jobs : int or None
        Worker processes, as in joblib, whose ``parallel_config`` may name a cluster.

    Attributes
    ----------
    failures : DataFrame
        ``path`` and ``reason`` of the files that could not be read.
    computed, reused : int
        How many readings came from the network, and how many from the store.

    Examples
    --------
    >>> with BatchRun("scores.sqlite") as run:  # doctest: +SKIP
    ...     labels = model.set_params(on_error="skip").predict("survey/")
    """

    def __init__(
        self, store: str | os.PathLike[str] | None = None, *, n_jobs: int | None = None
    ) -> None:
        (PATH | NONE).check("store", store)
        JOBS.check("n_jobs", n_jobs)
        self.store, self.n_jobs = store, n_jobs
        self.computed = self.reused = 0
        self._errors: list[MediaError] = []

    def __enter__(self) -> Self:
        self._store = ReadingStore(self.store)
        self._token = ACTIVE.set(self)
        return self

    def __exit__(self, *exception: object) -> None:
        ACTIVE.reset(self._token)
        self._store.close()

    @property
    def failures(self) -> pd.DataFrame:
        return failures(self._errors).drop_duplicates(ignore_index=True)

    def outcomes(
        self, members: Sequence[Any], units: Sequence[Unit], verbose: int
    ) -> Iterator[tuple[int, Outcome]]:
        """The number of each unit with its reading or error, in any order."""
        readers = [member._reader() for member in members]
        model = fingerprint([kagkeras.__version__, [[type(r).__name__, vars(r)] for r in readers]])
        wanted: dict[int, Key | None] = {}
        for row, unit in enumerate(units):
            key = Key.of(model, *unit)
            if (reading := key and self._store.get(key)) is None:
                wanted[row] = key
            else:
                self.reused += 1
                yield row, reading
        if not wanted:
            return
        with closing(self._fresh(readers, model, {r: units[r] for r in wanted}, verbose)) as fresh:
            for row, outcome in fresh:
                if isinstance(outcome, MediaError):
                    self._errors.append(outcome)
                else:
                    self.computed += 1
                    if key := wanted[row]:
                        self._store.put(key, outcome)
                yield row, outcome
        self._store.commit()

    def _fresh(self, readers: list[Any], model: str, units: dict[int, Unit], verbose: int) -> Any:
        workers, rows = worker_count(self.n_jobs), list(units)
        if workers == 1:
            with closing(readers[0]._read(readers, list(units.values()), verbose)) as outcomes:
                yield from zip(rows, outcomes, strict=True)
            return
        # As bytes, which Dask sends with each task. What it scatters dies with a worker.
        parcel = pickle.dumps(readers)
        size = min(readers[0]._files_a_task, math.ceil(len(rows) / workers / _TASKS_A_WORKER))
        tasks = (
            partial(_work, model, parcel, {row: units[row] for row in rows[start : start + size]})
            for start in range(0, len(rows), size)
        )
        for done in spread(tasks, self.n_jobs):
            yield from done


@contextmanager
def no_batch_run() -> Iterator[None]:
    """For a fit, whose half-trained networks aren't worth storing."""
    token = ACTIVE.set(None)
    try:
        yield
    finally:
        ACTIVE.reset(token)


def _work(model: str, parcel: bytes, units: dict[int, Unit]) -> list[tuple[int, Outcome]]:
    """A worker's task. It keeps the last model, so that it compiles only once."""
    with _UNPACKING:
        if model not in _MEMBERS:
            _MEMBERS.clear()
            _MEMBERS[model] = pickle.loads(parcel)
        readers = _MEMBERS[model]
    return list(zip(units, readers[0]._read(readers, list(units.values()), 0), strict=True))
