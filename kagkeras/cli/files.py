"""The files that a command reads, and checks on the one that it will write."""

import os
import tempfile
import zipfile
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from kagkeras.errors import InputError, naming, some
from kagkeras.paths import File, absolute, expanded
from kagkeras.tables.cells import read_cells
from kagkeras.tables.checking import as_table, column, is_table
from kagkeras.tables.reading import read_table


def read_inputs(
    names: Sequence[str], estimator: Any, sheet: str | None = None, *, labelled: bool = False
) -> pd.DataFrame:
    """Files, folders and tables as one table. With several tables, a row's name has its file."""
    label = getattr(estimator, "_label_column", None)
    parts, files = dict[str, pd.DataFrame](), []
    for name in names:
        file = expanded(name)
        if is_table(name):
            parts[name] = read_table(name, sheet=sheet)
            with naming(name):
                column(parts[name], "path")
        elif name and file.is_dir():
            parts[name] = as_table(name, estimator._suffixes, label if labelled else None)
        elif not file.is_file() and (labelled or file.suffix.lower() not in estimator._suffixes):
            raise InputError(f"{name!r} is no file or folder.")
        elif labelled:
            raise InputError(f"{name} is no .csv, .tsv or .xlsx table, and no folder.")
        else:
            files.append(name)
    if files:
        parts["the files"] = as_table(files)
    if len(parts) > 1:
        for name, part in parts.items():
            part.index = [f"{row} of {name}" for row in part.index]
    table = pd.concat(parts.values())
    if table.empty:
        raise InputError(f"{some(names)} lists no file.")
    classes = vars(estimator).get("classes_")
    if label in table and classes is not None and classes.dtype.kind in "biuf":
        table[label] = table[label].map(lambda cell: _as_class(cell, classes.dtype.kind))
    return table


def _as_class(cell: Any, kind: str) -> Any:
    """A table holds only text, but a model that was fitted in Python may know numbers."""
    try:
        return {"true": True, "false": False}[cell.lower()] if kind == "b" else pd.to_numeric(cell)
    except (AttributeError, KeyError, ValueError):
        return cell


def check_output(name: File, inputs: Sequence[File], suffixes: Collection[str] | None) -> None:
    """Refuse now what would destroy an input, or fail after the work. None is for a folder."""
    target = expanded(name)
    if target.exists() and target.is_dir() != (suffixes is None):
        wrong, right = ("folder", "file") if target.is_dir() else ("file", "folder")
        raise InputError(f"{name} is a {wrong}. Give the name of a {right} to write.")
    if suffixes and target.suffix.lower() not in suffixes:
        raise InputError(f"{name} must end in {' or '.join(suffixes)}.")
    if suffixes is not None and any(_same(target, expanded(other)) for other in inputs):
        raise InputError(f"{name} is also an input, and would be lost. Give another name.")
    folder = next(p for p in target.absolute().parents if os.path.lexists(p))
    tempfile.TemporaryFile(dir=target if target.is_dir() else folder).close()


def _same(first: Path, second: Path) -> bool:
    both = first.exists() and second.exists()
    return first.samefile(second) if both else absolute(first) == absolute(second)


def refuse_to_replace_labels(name: str) -> None:
    """An earlier table of answers has an ``error`` column, and someone's labels don't."""
    try:
        names = set(read_cells(name, "path")) if expanded(name).is_file() else set()
    except InputError:
        return
    if "error" not in names and names & {"label", "individual", "event", "x_min"}:
        raise InputError(f"{name} is a table of labels, and would be lost. Give another name.")


def check_model_output(name: str) -> None:
    check_output(name, [], ())
    if (target := expanded(name)).exists() and target.stat().st_size:
        try:
            with zipfile.ZipFile(target) as archive:
                archive.getinfo("model.json")
        except (zipfile.BadZipFile, KeyError):
            raise InputError(
                f"{name} is not a model file, and would be lost. Give another name."
            ) from None
