"""The cells of a text table or workbook, below its header row."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from kagkeras.errors import InputError, naming, some
from kagkeras.paths import File, expanded
from kagkeras.tables.formulas import unescaped
from kagkeras.tables.workbooks import MAX_BYTES, MAX_CELLS, Row, read_sheets

_SEPARATORS = ",;\t"
_TITLE_ROWS, _LONGEST_HEADER = 50, 100_000
_FILE_NAME = re.compile(r"\.(jpe?g|png|tiff?|webp|bmp|wav|flac|ogg|mp[34]|m4a|mov|mkv|avi)$")


def read_cells(
    path: File, *keys: str, quoted: bool = True, sheet: str | None = None
) -> pd.DataFrame:
    """The cells, as text, below the first row that has one of the ``keys`` as a column's name.

    The first key wins, wherever it is. Unless the format is ``quoted``, a quotation mark never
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
        file = expanded(path)
        if file.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than a table may be: {MAX_BYTES // 10**6} MB.")
        return file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error


def resolved(paths: pd.Series, table_path: File) -> pd.Series:
    """Paths that are relative to a table's folder, made absolute."""
    folder = expanded(table_path).absolute().parent
    return paths.map(
        lambda cell: str(folder / expanded(cell.replace("\\", "/"))),
        na_action="ignore",
    )


def bare(cell: str) -> str:
    """A cell without its outer spaces, or the pair of quotes that R or a spreadsheet put on it."""
    return re.sub(r'^"(.*)"$', r"\1", cell.strip())


def column_name(cell: str) -> str:
    return re.sub(r"\s+", "_", unescaped(cell.strip()).lower())


def _from_text(text: str, keys: Sequence[str], quoted: bool) -> list[Row]:
    """The numbered rows that hold anything, from the header on."""
    if text.count("\n") + max(map(text.count, _SEPARATORS)) > MAX_CELLS:
        raise _too_many_cells()
    lines = io.StringIO(text).readlines()
    candidates = [
        ((start, separator), [bare(cell) for cell in _split(line, separator)])
        for start, line in enumerate(lines[:_TITLE_ROWS])
        for separator in _SEPARATORS
    ]
    if (found := _header(candidates, keys)) is None:
        raise _no_header(keys, lines)
    return _rows(lines[found[0] :], found[1], found[0] + 1, quoted)


def _split(line: str, separator: str) -> list[str]:
    return next(
        csv.reader([line[:_LONGEST_HEADER]], delimiter=separator, skipinitialspace=True), []
    )


def _from_sheets(sheets: dict[str, list[Row]], keys: Sequence[str]) -> list[Row]:
    for wanted in (keys[:1], keys):
        starts = {
            name: _header([(i, row[1]) for i, row in enumerate(rows[:_TITLE_ROWS])], wanted)
            for name, rows in sheets.items()
        }
        found = {name: sheets[name][start:] for name, start in starts.items() if start is not None}
        if len(found) > 1:
            raise InputError(
                f"the sheets {some(map(repr, found))} each hold a table. Name one with sheet=, or "
                "save it on its own."
            )
        if found:
            return found.popitem()[1]
    raise _no_header(keys, (",".join(cells) for rows in sheets.values() for _, cells in rows))


def _header(candidates: Sequence[tuple[Any, list[str]]], keys: Sequence[str]) -> Any:
    """Where the header is. A row that names a file is data, and one of one cell may be a title."""
    ranks = {}
    for place, cells in candidates:
        names = set(map(column_name, cells)) - {""}
        if not names.isdisjoint(keys) and not any(map(_FILE_NAME.search, names)):
            other, torn = keys[0] not in names, any('"' in name for name in names)
            ranks[place] = (other, other and len(names) == 1, torn)
    return min(ranks, key=ranks.__getitem__, default=None)


def _too_many_cells() -> InputError:
    return InputError(f"it has more cells than a table may: {MAX_CELLS:,}.")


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
    if width * len(rows) > MAX_CELLS:
        raise _too_many_cells()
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
