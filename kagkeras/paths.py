"""File names as users give them."""

import os
from collections.abc import Iterable
from pathlib import Path

File = str | os.PathLike[str]


def expanded(path: File) -> Path:
    """With a leading ``~`` as the home folder. A name such as ``~$lock.xlsx`` stays as it is."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def absolute(path: File) -> str:
    """Expanded and in full, without following links."""
    return os.path.abspath(os.path.expanduser(path))  # noqa: PTH100, PTH111


def common_folder(paths: Iterable[File]) -> str:
    """The deepest folder that all these files lie below."""
    folders = {Path(absolute(path)).parent for path in paths}
    return os.path.commonpath(folders) if folders else ""
