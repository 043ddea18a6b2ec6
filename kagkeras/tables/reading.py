"""Read a label table as people save it."""

import os
import re
from contextlib import suppress

import pandas as pd

from kagkeras.errors import InputError, naming
from kagkeras.tables.cells import read_cells
from kagkeras.tables.competitions import FILE_COLUMNS, under_our_names
from kagkeras.tables.dates import in_iso_spelling
from kagkeras.tables.values import refuse_thousands

_NUMERIC = re.compile(r"start|end|time|score|latitude|longitude|(.+_)?([xy]_m(in|ax)|confidence)")


def read_table(path: str | os.PathLike[str], *, sheet: str | None = None) -> pd.DataFrame:
    """Read a table of files and labels: an ``.xlsx`` workbook, or UTF-8 text.

    The header is the first row that has a ``path`` column, or a competition's name for it. Column
    names are put in lower case, with underscores for spaces. Paths are resolved against the
    table's folder. Every cell stays text, without the spaces around it, so that the labels ``007``
    and ``NA`` survive; an empty cell is missing. Times, places and boxes get decimal points, and
    dates are written year first. The index is the row number that a spreadsheet shows.

    Examples
    --------
    >>> train = read_table("leaves/train.csv")  # doctest: +SKIP
    """
    cells = read_cells(path, *FILE_COLUMNS, sheet=sheet)
    with naming(path):
        for name in filter(_NUMERIC.fullmatch, cells.columns):
            with suppress(InputError):  # it is raised again by a job that uses the column
                refuse_thousands(cells, name)
                cells[name] = cells[name].str.replace(r"^(-?[\d:]+),(\d+)$", r"\1.\2", regex=True)
        table = under_our_names(cells, path)
        if "date" in table:
            try:
                table["date"] = pd.array(in_iso_spelling(table, "date"), "str")
            except InputError:
                if _lists_recordings(table):  # no other job reads dates
                    raise
    return table


def read_any_table(path: str | os.PathLike[str]) -> pd.DataFrame:
    """A table that lists files, or one that has only labels, such as occurrence records."""
    cells = read_cells(path, *FILE_COLUMNS, "label")
    return cells if set(cells).isdisjoint(FILE_COLUMNS) else read_table(path)


def _lists_recordings(table: pd.DataFrame) -> bool:
    from kagkeras.media.audio import SUFFIXES

    return bool(
        table["path"].astype("str").str.lower().str.endswith(tuple(SUFFIXES), na=False).any()
    )
