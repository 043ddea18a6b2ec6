"""What a table says about each photo: the animal, its species, the side in view and the box."""

import re
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from kagkeras.errors import InputError, some
from kagkeras.media.images import Box
from kagkeras.tables.checking import (
    find_classes,
    is_blank,
    label_array,
    optional_column,
    refuse_two_labels,
)
from kagkeras.tables.values import numbers, refuse_thousands

NEW = "new_individual"
EDGES = ("x_min", "y_min", "x_max", "y_max")
GALLERY_COLUMNS = ("path", "individual", "species", "side", "group", *EDGES)
_SIDES = {"l": "left", "r": "right"}


def prefixed(prefix: str | None, name: str) -> str:
    """``fin`` and ``fin_`` both give ``fin_x_min``."""
    return f"{prefix.rstrip('_')}_{name}" if prefix else name


def box_columns(prefix: str | None) -> list[str]:
    return [prefixed(prefix, edge) for edge in EDGES]


def has_box_columns(table: pd.DataFrame, prefix: str | None) -> bool:
    """Whether the four columns are there. Some of them, or another spelling, is an error."""
    names = box_columns(prefix)
    alike = {re.sub(r"[\s_-]", "", name).lower() for name in names}
    found = [name for name in table if re.sub(r"[\s_-]", "", str(name)).lower() in alike]
    if found and any(list(table.columns).count(name) != 1 for name in names):
        raise InputError(
            f"A box needs one column each named {some(names)}; the table has {some(found)}."
        )
    return bool(found)


def read_boxes(table: pd.DataFrame, prefix: str | None) -> np.ndarray:
    """Each row's four edges, in pixels; NaN for a row that has no box."""
    has_box_columns(table, prefix)
    names = box_columns(prefix)
    for name in names:
        refuse_thousands(table, name)
    boxes = np.stack([numbers(table, name, -np.inf) for name in names], axis=1)
    blank = np.isnan(boxes)
    faults = {
        "is partly blank. Fill in all four edges, or none": blank.any(1) & ~blank.all(1),
        "has a maximum that isn't above its minimum. Give two corners, not a width and height": (
            boxes[:, 2:] <= boxes[:, :2]
        ).any(1),
        "is under 2 pixels across. Give pixels, not shares of the photo": (
            boxes[:, 2:] - boxes[:, :2] < 2
        ).all(1),
    }
    for fault, rows in faults.items():
        if rows.any():
            raise InputError(f"In row {some(table.index[rows])}, the box ({some(names)}) {fault}.")
    return boxes


def as_box(edges: np.ndarray) -> Box | None:
    return None if np.isnan(edges[0]) else (edges[0], edges[1], edges[2], edges[3])


def read_sides(table: pd.DataFrame) -> np.ndarray:
    """Each row's side in lower case, with L and R spelled out; empty where it is unknown."""
    words = [text.lower() for text in _texts(optional_column(table, "side"))]
    return np.array([_SIDES.get(word, word) for word in words], object)


def refuse_odd_sides(sides: pd.Series, known: set[str], *, allow_new: bool = False) -> None:
    """A misspelt side would match nothing. A new word is allowed only if it is unlike the known."""
    usual = known | (set(_SIDES.values()) if known & set(_SIDES.values()) else set())
    odd = [side for side in set(sides) - usual - {""} if known]
    odd = [side for side in odd if not allow_new or get_close_matches(side, usual, cutoff=0.75)]
    if odd:
        raise InputError(
            f"Column 'side' has {some(map(repr, sorted(odd)))} in row "
            f"{some(sides.index[sides.isin(odd)])}, but the gallery's sides are "
            f"{some(sorted(known))}."
        )


def read_species(table: pd.DataFrame) -> np.ndarray:
    """Each row's species as text; empty where it is unknown."""
    species = _texts(optional_column(table, "species"))
    find_classes(pd.Series(species, table.index, name="species", dtype=object))
    return species


def describe(table: pd.DataFrame, boxes: np.ndarray) -> pd.DataFrame:
    """The rows' ``path``, ``species``, ``side`` and box, in the gallery's spelling."""
    return table[["path"]].assign(
        species=pd.array(read_species(table), object),
        side=pd.array(read_sides(table), object),
        **dict(zip(EDGES, boxes.T, strict=True)),
    )


def named(rows: pd.DataFrame, table: pd.DataFrame, group_column: str) -> pd.DataFrame:
    """Described rows, with the names and groups from their labelled table."""
    groups = pd.array(_texts(optional_column(table, group_column)), object)
    return rows.assign(individual=label_array(table["individual"]), group=groups)[
        list(GALLERY_COLUMNS)
    ]


def refuse_two_names(table: pd.DataFrame, prefix: str | None) -> None:
    parts = table[["path"]].assign(**dict(zip(EDGES, read_boxes(table, prefix).T, strict=True)))
    refuse_two_labels(parts, table["individual"], "For two animals in one photo, give each a box.")


def refuse_unnamed(table: pd.DataFrame) -> None:
    unnamed = (table["individual"] == NEW).to_numpy(bool)
    if unnamed.any():
        raise InputError(
            f"Column 'individual' has {NEW!r} in row {some(table.index[unnamed])}. That word "
            "stands for any unknown animal: give each of these a name of its own, or drop the row."
        )


def _texts(cells: pd.Series) -> np.ndarray:
    pairs = zip(cells, is_blank(cells), strict=True)
    return np.array(["" if blank else _text(cell) for cell, blank in pairs], object)


def _text(cell: Any) -> str:
    """A blank cell turns a column of whole numbers into floats, which must not rename them."""
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell).strip()
