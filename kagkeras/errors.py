"""The errors that kagkeras raises for problems a user can fix."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

__all__ = [
    "InputError",
    "KagkerasError",
    "MediaError",
    "ModelFileError",
    "SkippedFilesWarning",
    "StoreError",
    "TrainingError",
    "UnreadableFilesError",
    "WeightsError",
]


class KagkerasError(Exception):
    """Base of the errors below. The message says what to fix."""


class InputError(KagkerasError, ValueError):
    """A table, label or parameter is wrong."""


class MediaError(InputError):
    """One file can't be read."""

    def __init__(self, path: str, reason: str) -> None:
        super().__init__(path, reason)
        self.path = path
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.path} ({self.reason})"


class UnreadableFilesError(InputError):
    """Some of the input's files can't be read. ``failures`` holds one `MediaError` for each."""

    def __init__(self, failures: Sequence[MediaError], total: int) -> None:
        super().__init__(failures, total)
        self.failures = list(failures)
        self.total = total

    @property
    def summary(self) -> str:
        """The count, and each file with its reason."""
        count = f"{len(self.failures)} of {self.total} files in column 'path' can't be read:"
        return "\n  ".join([count, *map(str, self.failures)])

    def __str__(self) -> str:
        return f'{self.summary}\nFix them, or pass on_error="skip".'


class WeightsError(KagkerasError, OSError):
    """A backbone's pretrained weights can't be had, or don't fit its architecture."""


class ModelFileError(KagkerasError, ValueError):
    """A model file can't be written or read."""


class StoreError(KagkerasError, OSError):
    """A batch run's stored scores can't be read or written."""


class SkippedFilesWarning(UserWarning):
    """Files could not be read, and ``on_error="skip"`` left them out."""


class TrainingError(KagkerasError, ArithmeticError):
    """Training diverged."""


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put a file's or parameter's name before the message of an `InputError` raised inside."""
    try:
        yield
    except (MediaError, UnreadableFilesError):
        raise
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def some(items: Iterable[object], limit: int = 10) -> str:
    """The first few items, for a message."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - limit} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + rest
