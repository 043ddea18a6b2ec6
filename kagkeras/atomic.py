"""Writes that leave either the old content or the whole new one."""

import hashlib
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from kagkeras.errors import InputError

_LEDGER = ".kagkeras-written"


@contextmanager
def replacing(target: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write a file or folder at; on success it takes the place of ``target``."""
    final = Path(target).expanduser().resolve()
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


def write_own_files(folder: str | os.PathLike[str], texts: Mapping[Path, str]) -> list[Path]:
    """Write texts below a folder, replacing only files that this wrote and nobody has changed.

    A hidden file in the folder lists their checksums.
    """
    root = Path(folder).expanduser()
    ledger = root / _LEDGER
    contents = {root / name: text.encode(errors="backslashreplace") for name, text in texts.items()}
    ours = set(ledger.read_text().split()) if ledger.exists() else set()
    ours |= {hashlib.sha256(content).hexdigest() for content in contents.values()}
    for file in contents:
        if file.exists() and hashlib.sha256(file.read_bytes()).hexdigest() not in ours:
            raise InputError(f"{file} exists, and may hold someone's labels. Give a new folder.")
    for file, content in ({ledger: "\n".join(sorted(ours)).encode()} | contents).items():
        with replacing(file) as draft:
            draft.write_bytes(content)
    return list(contents)
