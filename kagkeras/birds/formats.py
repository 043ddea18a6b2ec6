"""Raven selection tables, Audacity label tracks and BirdCLEF tables."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PureWindowsPath

import numpy as np
import pandas as pd

from kagkeras.birds.labels import NOCALL
from kagkeras.birds.timeline import ROW_SECONDS
from kagkeras.errors import InputError, naming, some
from kagkeras.ledger import write_results
from kagkeras.media.audio import SUFFIXES
from kagkeras.paths import File, absolute, common_folder, expanded
from kagkeras.tables.cells import bare, column_name, read_cells, read_text, resolved
from kagkeras.tables.checking import column
from kagkeras.tables.competitions import birdclef_name, birdclef_recordings, birdclef_rows
from kagkeras.tables.formulas import escaped, unescaped
from kagkeras.tables.values import numbers
from kagkeras.tables.writing import write_submission

_RAVEN_LABELS = ("species", "species_code", "label", "annotation", "common_name", "class")
_RAVEN_IDENTITY = ["selection", "begin_time_(s)", "begin_path", "begin_file", *_RAVEN_LABELS]
_RAVEN_HEADER = [
    *("Selection", "View", "Channel", "Begin Time (s)", "End Time (s)", "Low Freq (Hz)"),
    *("High Freq (Hz)", "Species", "Score", "Begin Path", "File Offset (s)"),
]


def read_raven(path: File, audio: File | None = None, *, label: str | None = None) -> pd.DataFrame:
    """A Raven selection table as ``path``, ``start``, ``end`` and ``label``.

    The recording is ``audio``, or the one that the table names, or the one beside it with the same
    name. ``label`` names the column of species, if it isn't a usual one.
    """
    cells = read_cells(path, "begin_time_(s)", quoted=False)
    with naming(path):
        if "view" in cells and "selection" in cells:  # a selection is listed once for each view
            cells = cells.drop_duplicates(cells.columns.intersection(_RAVEN_IDENTITY))
        usual = next((name for name in _RAVEN_LABELS if name in cells), "species")
        labels = column(cells, column_name(label or usual))
        start, end = (_times(cells, f"{edge}_time_(s)") for edge in ("begin", "end"))
        named = next((cells[name] for name in ("begin_path", "begin_file") if name in cells), None)
        if named is not None and "file_offset_(s)" in cells:
            offset = _times(cells, "file_offset_(s)")
            start, end = offset, offset + end - start
        elif named is not None and named.nunique() > 1:
            raise InputError("it spans several recordings, so it needs Raven's File Offset (s).")
        if audio is not None and named is not None and named.nunique() > 1:
            raise InputError("it spans several recordings, so audio= can't be one of them.")
        paths = _recording(path, audio)
        if audio is None and named is not None:
            paths = column(cells, str(named.name)).map(lambda name: _found(path, name))
            if paths.nunique() < named.nunique():
                raise InputError(
                    "it has recordings of one name in several folders. Put those beside it."
                )
    return pd.DataFrame({"path": paths, "start": start, "end": end, "label": labels})


def read_audacity(path: File, audio: File | None = None) -> pd.DataFrame:
    """An Audacity label track as ``path``, ``start``, ``end`` and ``label``.

    The recording is ``audio``, or the one beside the track with the same name.
    """
    rows = {
        number: [*(unescaped(bare(cell)) for cell in line.split("\t", 2)), "", ""][:3]
        for number, line in enumerate(read_text(path).split("\n"), 1)
        if line.strip() and not line.startswith("\\")  # such a line holds frequencies
    }
    cells = pd.DataFrame(list(rows.values()), pd.Index(rows, name="row"), ["start", "end", "label"])
    with naming(path):
        times = {edge: _times(cells, edge) for edge in ("start", "end")}
        labels = column(cells, "label")
    return pd.DataFrame({"path": _recording(path, audio), **times, "label": labels})


def read_birdclef(path: File, audio: File | None = None) -> pd.DataFrame:
    """A table of ``row_id`` and ``birds`` as a label table, with a row for each species.

    ``audio`` is the folder of recordings, and is needed unless the table has a ``path`` column.
    Other columns are kept.
    """
    cells = read_cells(path, "row_id")
    with naming(path):
        cells = birdclef_rows(cells)
        if audio is None and "path" in cells:
            cells["path"] = resolved(cells["path"], path)
        else:
            cells["path"] = birdclef_recordings(
                cells, Path(path).parent if audio is None else audio
            )
    return cells.drop(columns="birds")


def write_raven(
    detections: pd.DataFrame,
    folder: File,
    *,
    recordings: Iterable[File] = (),
    root: File | None = None,
    channel: int | None = None,
) -> list[Path]:
    """Write a selection table for each recording that has detections, and return their paths.

    Any other ``recordings`` get an empty table. The folders below ``root``, by default the one that
    all recordings share, are mirrored. ``channel`` is the detector's, counted from 0.
    """

    def lines(rows: pd.DataFrame) -> Iterator[list[object]]:
        yield list(_RAVEN_HEADER)
        for number, row in enumerate(rows.itertuples(), 1):
            box = [f"{row.start:.6f}", f"{row.end:.6f}", 0, 16000]
            score, recording = f"{getattr(row, 'score', 1):.4f}", Path(row.path).absolute()
            yield [
                number,
                "Spectrogram 1",
                (channel or 0) + 1,
                *box,
                row.label,
                score,
                recording,
                box[0],
            ]

    return _write_each(detections, recordings, root, folder, ".Table.1.selections.txt", lines)


def write_audacity(
    detections: pd.DataFrame,
    folder: File,
    *,
    recordings: Iterable[File] = (),
    root: File | None = None,
) -> list[Path]:
    """Write a label track for each recording that has detections, and return their paths.

    Any other ``recordings`` get an empty track. ``root`` is as for `write_raven`.
    """

    def lines(rows: pd.DataFrame) -> Iterator[list[object]]:
        for row in rows.itertuples():
            yield [f"{row.start:.6f}", f"{row.end:.6f}", row.label]

    return _write_each(detections, recordings, root, folder, ".labels.txt", lines)


def write_birdclef(detections: pd.DataFrame, scores: pd.DataFrame, path: File) -> None:
    """Write ``row_id`` and ``birds`` for every row of the score table, with ``nocall`` for none."""
    _check(detections)
    spaced = [name for name in detections["label"].unique() if len(str(name).split()) != 1]
    if spaced:
        raise InputError(f"BirdCLEF tables part species by spaces, so can't hold {some(spaced)}.")
    birds: dict[tuple[str, int], list[str]] = {
        (file, round(start / ROW_SECONDS)): [] for file, start, _ in scores.index
    }
    for row in detections.itertuples():
        for number in range(int(row.start // ROW_SECONDS), int(np.ceil(row.end / ROW_SECONDS))):
            if (row.path, number) not in birds:
                raise InputError(f"The scores have no row for {row.path} at {row.start:g} s.")
            birds[row.path, number].append(str(row.label))
    names = [f"{birdclef_name(file)}_{(number + 1) * ROW_SECONDS}" for file, number in birds]
    table = pd.DataFrame(
        {"row_id": names, "birds": [" ".join(b) or NOCALL for b in birds.values()]}
    )
    if (twice := table["row_id"].duplicated()).any():
        raise InputError(
            f"Two recordings would both have the row {table['row_id'][twice].iloc[0]}."
        )
    write_submission(table, path)


def _write_each(
    detections: pd.DataFrame,
    recordings: Iterable[File],
    root: File | None,
    folder: File,
    ending: str,
    lines: Callable[[pd.DataFrame], Iterator[list[object]]],
) -> list[Path]:
    """Recorders repeat file names, so the recordings' own folders are mirrored below ``folder``."""
    _check(detections)
    named = {
        **dict.fromkeys(recordings, detections[:0]),
        **dict(iter(detections.groupby("path", sort=False))),
    }
    files = {Path(absolute(name)): rows for name, rows in named.items()}
    root = Path(absolute(common_folder(files) if root is None else root))
    if outside := [file for file in files if root not in file.parents]:
        raise InputError(f"root: {some(outside)} is not below {root}.")
    texts: dict[Path, tuple[Path, str]] = {}
    for file, rows in files.items():
        target = Path(file.parent.relative_to(root), file.stem + ending)
        if target in texts:  # the same name with another extension
            target = target.with_name(file.name + ending)
        cells = [[escaped(str(cell)) for cell in line] for line in lines(rows)]
        broken = [cell for line in cells for cell in line if re.search(r"[\t\r\n]", cell)]
        if broken:
            raise InputError(f"{broken[0]!r} holds a tab or line break, which this format can't.")
        texts[target] = file, "".join("\t".join(line) + "\n" for line in cells)
    return write_results(folder, texts)


def _check(detections: pd.DataFrame) -> None:
    if "label" in detections and (skipped := detections["label"].isna()).any():
        raise InputError(
            f"{some(detections['path'][skipped])} could not be read, and this format would show "
            "that as silence. Drop those rows first."
        )
    for name in ("path", "start", "end", "label"):
        column(detections, name)


def _times(cells: pd.DataFrame, name: str) -> np.ndarray:
    column(cells, name)
    return numbers(cells, name, 0)


def _recording(labels: File, audio: File | None) -> str:
    """``audio``, or the recording whose name begins the label file's; if none does, a guess."""
    if audio is not None:
        return os.fspath(audio)
    file = expanded(labels).absolute()
    beside = [
        other
        for other in sorted(file.parent.iterdir())
        if other.suffix.lower() in SUFFIXES and file.name.startswith(f"{other.stem}.")
    ]
    guess = file.with_name(f"{file.name.split('.')[0]}.wav")
    return str(max(beside, key=lambda other: len(other.stem), default=guess))


def _found(labels: File, name: str) -> str:
    """Raven's path is from the machine that made the table; the file may now be beside it."""
    folder = expanded(labels).absolute().parent
    parts = PureWindowsPath(name).parts
    places = [folder / name, *(folder.joinpath(*parts[i:]) for i in range(1, len(parts)))]
    return str(next((place for place in places if place.is_file()), places[-1]))
