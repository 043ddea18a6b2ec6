"""Writes that leave either the old content or the whole new one."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kagkeras.paths import expanded


@contextmanager
def replacing(target: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write a file or folder at; on success it takes the place of ``target``."""
    final = expanded(target).resolve()
    final.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".kagkeras-", dir=final.parent) as scratch:
        draft, previous = Path(scratch, "new"), Path(scratch, "old")
        yield draft
        if draft.is_file():
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
        elif final.is_dir():
            final.rename(previous)  # a rename can't replace a folder that holds something
        try:
            draft.replace(final)
        except BaseException:
            if previous.exists():
                previous.rename(final)
            raise
