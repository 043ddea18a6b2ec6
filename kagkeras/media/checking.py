"""Go through many files, so that one message can name all the bad ones."""

import warnings
from collections.abc import Callable, Generator, Iterable, Sequence
from threading import Event
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from kagkeras.errors import MediaError, SkippedFilesWarning, UnreadableFilesError
from kagkeras.parallel import thread_map
from kagkeras.progress import progress

Content = TypeVar("Content")


def attempts(
    read: Callable[[Any], Content],
    items: Iterable[Any],
    stop: Event | None = None,
    workers: int | None = None,
) -> Generator[Content | MediaError, None, None]:
    """``read(item)``, or the error that it raised, for each item in order, read in threads."""

    def attempt(item: Any) -> Content | MediaError:
        try:
            return read(item)
        except MediaError as error:
            return MediaError(error.path, error.reason)  # without the frames, which hold pixels

    return thread_map(attempt, items, stop, workers)


def gather(
    outcomes: Iterable[tuple[int, Any]], total: int, title: str, *, on_error: str, verbose: int
) -> list[Any]:
    """Numbered outcomes, put in order.

    Errors among them raise one `UnreadableFilesError`, or one warning if ``on_error`` is
    ``"skip"``, or nothing if it is ``"ignore"``, which leaves them to a later pass.
    """
    ordered: list[Any] = [None] * total
    for row, outcome in progress(outcomes, total=total, title=title, verbose=verbose):
        ordered[row] = outcome
    errors = [outcome for outcome in ordered if isinstance(outcome, MediaError)]
    if errors and on_error != "ignore":
        error = UnreadableFilesError(errors, total)
        if on_error == "raise":
            raise error
        warnings.warn(f"{error.summary}\nThey were skipped.", SkippedFilesWarning, stacklevel=2)
    return ordered


def readable(outcomes: Sequence[Any]) -> np.ndarray:
    return np.array([not isinstance(outcome, MediaError) for outcome in outcomes], bool)


def failures(outcomes: Iterable[Any]) -> pd.DataFrame:
    """``path`` and ``reason`` of each error."""
    rows = [(error.path, error.reason) for error in outcomes if isinstance(error, MediaError)]
    return pd.DataFrame(rows, columns=["path", "reason"], dtype=object)
