"""The four competitions' own tables, under our column names."""

import os
import re
from pathlib import Path

import numpy as np
import pandas as pd

from kagkeras.errors import InputError, some
from kagkeras.paths import File, expanded
from kagkeras.tables.cells import resolved
from kagkeras.tables.checking import as_table, column
from kagkeras.tables.values import numbers

# What a column of files may be called, and the folder in which a competition keeps those files.
FILE_COLUMNS = {
    "path": "",
    **dict.fromkeys(["file_path", "filepath", "file_name", "file"], ""),
    "filename": "train_short_audio",
    "image_id": "train_images",
    "image": "train_images",
    "video_id": "train",
    "row_id": "train_soundscapes",
}
BIRDCLEF_SECONDS = 5
_LABELS = {"individual_id": "individual", "primary_label": "label"}
# Happywhale's train.csv spells these species in two ways.
_MISSPELT = {"bottlenose_dolpin": "bottlenose_dolphin", "kiler_whale": "killer_whale"}
# BirdCLEF 2021 names a soundscape <id>_<site>_<date>, and its rows <id>_<site>_<end second>.
_BIRDCLEF_DATE = re.compile(r"(?<=\d_[A-Z]{3})_(\d{8})$")


def under_our_names(
    cells: pd.DataFrame, path: File, media: File | None = None, key: str = ""
) -> pd.DataFrame:
    """The table at ``path``, with absolute paths in a ``path`` column.

    ``media`` is the folder of its files. By default that is the table's own or, if the table has a
    competition's columns and that competition's folder lies beside it, that folder. ``key`` names
    the column of files, if the usual order shouldn't decide.
    """
    key = key or next(name for name in FILE_COLUMNS if name in cells)
    beside = expanded(path).parent
    if media is None:
        media = FILE_COLUMNS[key] if (beside / FILE_COLUMNS[key]).is_dir() else ""
    if {"row_id", "birds"} <= set(cells) and "label" not in cells:
        cells = birdclef_rows(cells)
    if key == "row_id":
        return cells.assign(path=birdclef_recordings(cells, beside.absolute() / media))
    names = cells[key]
    if key == "video_id":
        names = names.mask(
            ~names.str.contains(r"(?i)\.(?:mp4|m4v|mov|mkv|webm|avi)$"), names + ".mp4"
        )
    if media == FILE_COLUMNS["filename"] and "primary_label" in cells:
        names = cells["primary_label"] + "/" + names
    if media:
        names = names.map(lambda name: str(Path(media, name)), na_action="ignore")
    theirs = {old: new for old, new in _LABELS.items() if old in cells and new not in cells}
    if key == "path":
        return cells.assign(path=resolved(names, path), **{n: cells[o] for o, n in theirs.items()})
    table = cells.assign(**{key: resolved(names, path)}).rename(columns={key: "path", **theirs})
    return table.replace({"species": _MISSPELT}) if key == "image" else table


def birdclef_rows(cells: pd.DataFrame) -> pd.DataFrame:
    """``row_id`` and ``birds`` as ``start``, ``end`` and ``label``, with a row for each species."""
    ends = pd.DataFrame({"row_id": column(cells, "row_id").str.rsplit("_", n=1).str[-1]})
    end = numbers(ends, "row_id", 0)
    cells = cells.assign(start=np.maximum(0, end - BIRDCLEF_SECONDS), end=end)
    return cells.assign(label=column(cells, "birds").str.split()).explode("label")


def birdclef_recordings(cells: pd.DataFrame, folder: File) -> pd.Series:
    """The recording below ``folder`` that each ``row_id`` refers to."""
    from kagkeras.media.audio import SUFFIXES

    files = {birdclef_name(file): file for file in as_table(folder, SUFFIXES)["path"]}
    names = column(cells, "row_id").str.rsplit("_", n=1).str[0]
    if (lost := ~names.isin(files)).any():
        raise InputError(f"{os.fspath(folder)} has no recording for {some(names[lost].unique())}.")
    return names.map(files)


def birdclef_name(file: str) -> str:
    return _BIRDCLEF_DATE.sub("", Path(file).stem)
