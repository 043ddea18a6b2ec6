"""The model file: a zip archive of ``model.json`` and the arrays that it refers to."""

import io
import json
import os
import zipfile
from typing import Any

import numpy as np

import kagkeras
from kagkeras.atomic import replacing
from kagkeras.errors import ModelFileError
from kagkeras.paths import expanded
from kagkeras.runtime.codec import ClassFinder, decode, encode

FORMAT_VERSION = 1
_MANIFEST = "model.json"


def write(value: Any, path: str | os.PathLike[str]) -> None:
    """Store ``value`` atomically."""
    if expanded(path).is_dir():
        raise ModelFileError(f"{path} is a folder. Give a file name, such as model.kagkeras.")
    arrays: list[np.ndarray] = []
    manifest = {
        "format": "kagkeras",
        "format_version": FORMAT_VERSION,
        "written_by": kagkeras.__version__,
        "content": encode(value, arrays, "The model", []),
    }
    try:
        with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
            archive.writestr(_MANIFEST, json.dumps(manifest))
            for number, array in enumerate(arrays):
                with archive.open(f"arrays/{number}.npy", "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)
    except OSError as error:
        raise ModelFileError(f"{path} can't be written: {error}") from error


def read(path: str | os.PathLike[str], find_class: ClassFinder) -> Any:
    """What `write` stored. Every member is checked against its checksum."""
    try:
        file = expanded(path).open("rb")
    except OSError as error:
        raise ModelFileError(f"{path} can't be opened: {error.strerror}.") from error
    with file:
        try:
            if file.read(2) != b"PK":
                raise ModelFileError("it is not a kagkeras model file.")
            with zipfile.ZipFile(file) as archive:
                return _read_archive(archive, os.fstat(file.fileno()).st_size, find_class)
        except ModelFileError as error:
            raise ModelFileError(f"{path} can't be loaded: {error}") from error
        except Exception as error:  # damage can surface in zipfile, json, NumPy or Keras
            raise ModelFileError(
                f"{path} is damaged or incomplete ({type(error).__name__}: {error}). Copy it again."
            ) from error


def _read_archive(archive: zipfile.ZipFile, size: int, find_class: ClassFinder) -> Any:
    if _MANIFEST not in archive.namelist():
        raise ModelFileError(f"it is not a kagkeras model file: it has no {_MANIFEST}.")
    # Members are written uncompressed, so this refuses a zip bomb before anything is unpacked.
    if sum(member.file_size for member in archive.infolist()) > 20 * size:
        raise ModelFileError("it would unpack to more than 20 times its size.")
    manifest = json.loads(archive.read(_MANIFEST))
    if manifest.get("format") != "kagkeras":
        raise ModelFileError("it is not a kagkeras model file.")
    if manifest["format_version"] > FORMAT_VERSION:
        raise ModelFileError(
            f"it has format version {manifest['format_version']}, from the newer kagkeras "
            f"{manifest.get('written_by')}; this one reads up to {FORMAT_VERSION}. "
            "Upgrade kagkeras."
        )

    unread = set(archive.namelist())

    def array(number: int) -> np.ndarray:
        unread.remove(f"arrays/{number}.npy")  # each is used once, so the size bounds the memory
        return np.load(io.BytesIO(archive.read(f"arrays/{number}.npy")), allow_pickle=False)

    return decode(manifest["content"], array, find_class, [])
