"""Go through many files, so that one message can name all the bad ones."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from threading import Event
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from kagkeras.errors import MediaError, UnreadableFilesError
from kagkeras.parallel import thread_map
from kagkeras.progress import progress

Content = TypeVar("Content")


class FilePass(Generic[Content]):
    """Iterate over ``read(path)`` for the files that can be read, in order, reading in threads.

    At the end, failures raise one `UnreadableFilesError`, or one warning if ``on_error`` is
    ``"skip"``, or nothing if it is ``"ignore"``, which leaves them to a later pass.
    ``readable`` and ``skipped`` then say which rows they were.
    """

    def __init__(
        self,
        paths: Sequence[Any],
        read: Callable[[Any], Content],
        *,
        on_error: str,
        title: str,
        verbose: int,
        stop: Event | None = None,
        workers: int | None = None,
    ) -> None:
        self._paths = paths
        self._read = read
        self._on_error = on_error
        self._title = title
        self._verbose = verbose
        self._stop = stop
        self._workers = workers
        self._failures: dict[int, MediaError] = {}

    def __iter__(self) -> Iterator[Content]:
        total = len(self._paths)
        results = thread_map(self._attempt, self._paths, self._stop, self._workers)
        for row, result in enumerate(
            progress(results, total=total, title=self._title, verbose=self._verbose)
        ):
            if isinstance(result, MediaError):
                self._failures[row] = result
            elif self._on_error != "raise" or not self._failures:
                yield result
        if self._failures and self._on_error != "ignore":
            error = UnreadableFilesError(list(self._failures.values()), total)
            if self._on_error == "raise":
                raise error
            warnings.warn(f"{error.summary}\nThey were skipped.", stacklevel=2)

    def by_row(self) -> list[Content | None]:
        """Read all the files. A skipped one gives None."""
        found = iter(list(self))
        return [next(found) if readable else None for readable in self.readable]

    def _attempt(self, path: Any) -> Content | MediaError:
        try:
            return self._read(path)
        except MediaError as error:
            return MediaError(error.path, error.reason)  # without the frames, which hold pixels

    @property
    def readable(self) -> np.ndarray:
        """For each path, whether it was read."""
        mask = np.ones(len(self._paths), bool)
        mask[list(self._failures)] = False
        return mask

    @property
    def skipped(self) -> pd.DataFrame:
        """``path`` and ``reason`` of each failure."""
        rows = [(error.path, error.reason) for error in self._failures.values()]
        return pd.DataFrame(rows, columns=["path", "reason"], dtype=object)
