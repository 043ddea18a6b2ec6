"""The cells of a text table or workbook, below its header row."""

import csv
import io
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

import pandas as pd

from kagkeras.errors import InputError, naming, some
from kagkeras.tables.formulas import unescaped
from kagkeras.tables.workbooks import MAX_BYTES, Row, read_sheets

File = str | os.PathLike[str]

_SEPARATORS = ",;\t"
_TITLE_ROWS = 50


def read_cells(
    path: File, *keys: str, quoted: bool = True, sheet: str | None = None
) -> pd.DataFrame:
    """The cells, as text, below the first row that has one of the ``keys`` as a column's name.

    An earlier key wins, wherever it is. Unless the format is ``quoted``, a quotation mark never
    joins cells or rows.
    """
    suffix = Path(path).suffix.lower()
    if suffix in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path} can't be read. Save it as .xlsx or as 'CSV UTF-8'.")
    content = read_sheets(path, sheet) if suffix == ".xlsx" else read_text(path)
    with naming(path):
        header, *rows = (
            _from_text(content, keys, quoted)
            if isinstance(content, str)
            else _from_sheets(content, keys)
        )
        return _frame([column_name(cell) for cell in header[1]], rows)


def read_text(path: File) -> str:
    try:
        file = Path(path).expanduser()
        if file.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than a table may be: {MAX_BYTES // 10**6} MB.")
        return file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error


def resolved(paths: pd.Series, table_path: File) -> pd.Series:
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
    return re.sub(r"\s+", "_", unescaped(cell.strip()).lower())


def _from_text(text: str, keys: Sequence[str], quoted: bool) -> list[Row]:
    """The numbered rows that hold anything, from the header on."""
    lines = io.StringIO(text).readlines()
    for key in keys:
        for start, line in enumerate(lines[:_TITLE_ROWS]):
            for separator in _SEPARATORS:
                if key in (column_name(cell.strip().strip('"')) for cell in line.split(separator)):
                    return _rows(lines[start:], separator, start + 1, quoted)
    raise _no_header(keys, lines)


def _from_sheets(sheets: dict[str, list[Row]], keys: Sequence[str]) -> list[Row]:
    for key in keys:
        found = {}
        for name, rows in sheets.items():
            headers = (
                i for i, row in enumerate(rows[:_TITLE_ROWS]) if key in map(column_name, row[1])
            )
            if (start := next(headers, None)) is not None:
                found[name] = rows[start:]
        if len(found) > 1:
            raise InputError(
                f"the sheets {some(map(repr, found))} each hold a table. Name one with sheet=, or "
                "save it on its own."
            )
        if found:
            return found.popitem()[1]
    raise _no_header(keys, (",".join(cells) for rows in sheets.values() for _, cells in rows))


def _no_header(keys: Sequence[str], lines: Iterable[str]) -> InputError:
    first = next((line.strip() for line in lines if line.strip()), "")
    return InputError(f"no header row with a {keys[0]!r} column. The file begins {first[:80]!r}.")


def _rows(lines: list[str], separator: str, number: int, quoted: bool) -> list[Row]:
    rows = []
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(
        lines, delimiter=separator, skipinitialspace=True, strict=True, quoting=quoting
    )
    try:
        for cells in reader:
            cells = [unescaped(cell.strip() if quoted else bare(cell)) for cell in cells]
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
            f"more cells than the header has names in row {some(spilled)}. Name the column, or "
            "put quotes around a value that holds the separator."
        )
    columns = {
        name: [cells[i] or None if i < len(cells) else None for _, cells in rows]
        for i, name in enumerate(names)
        if name
    }
    index = pd.Index([number for number, _ in rows], name="row", dtype=int)
    return pd.DataFrame(columns, index=index, dtype="str")
