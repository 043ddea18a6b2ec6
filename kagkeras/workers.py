"""Spread tasks over joblib's workers, on this machine or on a cluster."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TypeVar

import joblib

from kagkeras import parallel

Result = TypeVar("Result")


def worker_count(n_jobs: int | None) -> int:
    return int(joblib.effective_n_jobs(n_jobs))


def spread(tasks: Iterable[Callable[[], Result]], n_jobs: int | None) -> Iterator[Result]:
    """Each task's result, as soon as it is done."""
    workers = worker_count(n_jobs)
    if workers == 1:
        yield from (task() for task in tasks)
        return
    backend = joblib.parallel.get_active_backend()[0]
    local = isinstance(backend, joblib.parallel.LokyBackend)
    share = max(1, parallel.cores() // workers) if local else None
    calls = (joblib.delayed(partial(_run, task, Path.cwd(), share))() for task in tasks)
    if backend.supports_return_generator:
        yield from joblib.Parallel(n_jobs, batch_size=1, return_as="generator_unordered")(calls)
        return
    with joblib.Parallel(n_jobs, batch_size=1) as pool:  # Ray's back end returns only lists
        while wave := list(itertools.islice(calls, 2 * workers)):
            yield from pool(wave)


def _run(task: Callable[[], Result], folder: Path, cores: int | None) -> Result:
    """In the caller's folder, which relative paths start from, and on its share of the cores."""
    if folder.is_dir():
        os.chdir(folder)
    with parallel.limited_to(cores):
        return task()
