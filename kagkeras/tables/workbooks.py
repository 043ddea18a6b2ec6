"""Excel workbooks, as rows of text."""

import datetime
import os
import re
import warnings
import zipfile
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from kagkeras.errors import InputError, some
from kagkeras.paths import expanded

MAX_BYTES, MAX_CELLS = 200_000_000, 20_000_000
_MOST_ROWS = 2**20

Row = tuple[int, list[str]]


def read_sheets(path: str | os.PathLike[str], only: str | None) -> dict[str, list[Row]]:
    """The numbered rows that hold anything, for the sheet named ``only`` or each visible one."""
    import openpyxl

    try:
        with expanded(path).open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # about styles and drop-down lists
            if sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > MAX_BYTES:
                raise InputError(
                    f"{path} unpacks to more than a table may be: {MAX_BYTES // 10**6} MB."
                )
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
                if only is not None and only not in book.sheetnames:
                    names = some(map(repr, book.sheetnames))
                    raise InputError(f"{path} has no sheet {only!r}, only {names}.")
                cells = [0]
                return {
                    sheet.title: _rows(sheet, path, cells)
                    for sheet in book.worksheets
                    if (sheet.sheet_state == "visible" if only is None else sheet.title == only)
                }
    except InputError:
        raise
    except Exception as error:  # damage can surface in zipfile, the XML parser or openpyxl
        reason = getattr(error, "strerror", None) or "it is damaged, locked or not a workbook"
        raise InputError(f"{path} can't be read: {reason}.") from error


def write_sheet(path: Path, rows: Sequence[Iterable[Any]]) -> None:
    """Text goes into cells that are marked as text, so none of it is a formula or a number."""
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    if len(rows) > _MOST_ROWS:
        raise InputError(f"A workbook holds {_MOST_ROWS:,} rows, not {len(rows):,}. Use .csv.")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()

    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", value))
        text.data_type, text.number_format, text.quotePrefix = "s", "@", True
        return text

    for row in rows:
        sheet.append([cell(value) for value in row])
    book.save(path)


def _rows(sheet: Any, path: str | os.PathLike[str], count: list[int]) -> list[Row]:
    """``count`` holds the cells of the whole workbook so far."""
    sheet.reset_dimensions()  # some programs state them wrongly
    rows = []
    for number, cells in enumerate(sheet.iter_rows(), 1):
        count[0] += len(cells) + 1
        if count[0] > MAX_CELLS:
            raise InputError(f"{path} has more cells than a table may: {MAX_CELLS:,}.")
        texts = ["" if cell.value is None else _text(cell) for cell in cells]
        if any(texts):
            rows.append((number, texts))
    return rows


def _text(cell: Any) -> str:
    """What was typed, as far as the value and its format tell. Nothing is rounded."""
    match value := cell.value:
        case bool():
            return str(value).upper()
        case int() | float() if re.fullmatch("00+", cell.number_format) and not value % 1:
            return f"{int(value):0{len(cell.number_format)}}"
        case float():
            return f"{value:.15g}"
        case datetime.datetime() if value.time() == datetime.time() and ":" not in (
            cell.number_format
        ):
            return value.date().isoformat()
        case datetime.time() if "s" not in cell.number_format.lower() and not value.second:
            return f"{value.hour}:{value.minute:02}"  # Excel takes a typed 1:15 for hours
        case datetime.timedelta():
            minutes, seconds = divmod(value.total_seconds(), 60)
            return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
    return str(value).strip()
