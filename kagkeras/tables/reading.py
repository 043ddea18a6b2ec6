"""Read a label table as people save it."""

import csv
import io
import os
import re
from collections import Counter
from pathlib import Path
from typing import Literal

import pandas as pd

from kagkeras.errors import InputError, naming, some

_SEPARATORS = ",;\t"
_TITLE_ROWS = 50

Row = tuple[int, list[str]]


def read_table(path: str | os.PathLike[str]) -> pd.DataFrame:
    """Read a UTF-8 table of files and labels, separated by commas, semicolons or tabs.

    The header is the first row that has a ``path`` column. Column names are put in lower case,
    with underscores for spaces. Paths are resolved against the table's folder. Every cell stays
    text, without the spaces around it, so that the labels ``007`` and ``NA`` survive; an empty
    cell is missing. The index is the row number that a spreadsheet shows.

    Examples
    --------
    >>> train = read_table("leaves/train.csv")  # doctest: +SKIP
    """
    table = read_cells(path, "path")
    return table.assign(path=resolved(table["path"], path))


def read_cells(path: str | os.PathLike[str], key: str, *, quoted: bool = True) -> pd.DataFrame:
    """The cells, as text, below the first row that has a column named ``key``.

    Unless the format is ``quoted``, a quotation mark never joins cells or rows.
    """
    text = read_text(path)
    with naming(path):
        return _frame(*_split(text, key, quoted))


def read_text(path: str | os.PathLike[str]) -> str:
    try:
        return Path(path).expanduser().read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error


def resolved(paths: pd.Series, table_path: str | os.PathLike[str]) -> pd.Series:
    """Paths that are relative to a table's folder, made absolute."""
    folder = Path(table_path).expanduser().absolute().parent
    return paths.map(
        lambda cell: str(folder / os.path.expanduser(cell.replace("\\", "/"))),  # noqa: PTH111
        na_action="ignore",
    )


def bare(cell: str) -> str:
    """A cell without its outer spaces, or the pair of quotes that R or a spreadsheet put on it."""
    return re.sub(r'^"(.*)"$', r"\1", cell.strip())


def column_name(cell: str) -> str:
    return re.sub(r"\s+", "_", cell.strip().lower())


def _split(text: str, key: str, quoted: bool) -> tuple[list[str], list[Row]]:
    """The column names, and the numbered rows below them that hold anything."""
    lines = io.StringIO(text).readlines()
    for start, line in enumerate(lines[:_TITLE_ROWS]):
        for separator in _SEPARATORS:
            names = [column_name(cell.strip().strip('"')) for cell in line.split(separator)]
            if key in names:
                header, *rows = _rows(lines[start:], separator, start + 1, quoted)
                return [column_name(cell) for cell in header[1]], rows
    first = next((line.strip() for line in lines if line.strip()), "")
    raise InputError(f"no header row with a {key!r} column. The file begins {first[:80]!r}.")


def _rows(lines: list[str], separator: str, number: int, quoted: bool) -> list[Row]:
    rows = []
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(
        lines, delimiter=separator, skipinitialspace=True, strict=True, quoting=quoting
    )
    try:
        for cells in reader:
            cells = [cell.strip() if quoted else bare(cell) for cell in cells]
            if any(cells):
                rows.append((number, cells))
            number += 1
    except csv.Error as error:
        raise InputError(f"row {number} is malformed ({error}). Check its quotes.") from None
    return rows


def _frame(names: list[str], rows: list[Row]) -> pd.DataFrame:
    repeated = [name for name, count in Counter(names).items() if name and count > 1]
    if repeated:
        raise InputError(f"the header has more than one column named {some(map(repr, repeated))}.")
    width = max(i for i, name in enumerate(names) if name) + 1
    spilled = [number for number, cells in rows if any(cells[width:])]
    if spilled:
        raise InputError(
            f"more cells than the header has names in row {some(spilled)}. "
            "Put quotes around a value that holds the separator."
        )
    columns = {
        name: [cells[i] or None if i < len(cells) else None for _, cells in rows]
        for i, name in enumerate(names)
        if name
    }
    index = pd.Index([number for number, _ in rows], name="row", dtype=int)
    return pd.DataFrame(columns, index=index, dtype="str")
