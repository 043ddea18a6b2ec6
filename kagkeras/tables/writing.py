"""Write a table that a spreadsheet shows as it is, and that `read_table` reads back."""

import csv
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from kagkeras.atomic import replacing
from kagkeras.paths import expanded
from kagkeras.tables.formulas import escaped
from kagkeras.tables.workbooks import write_sheet


def write_table(table: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write a CSV file, or by its name a ``.tsv`` or ``.xlsx``, atomically and without the index.

    Text that begins like a formula stays text. Files in the ``path`` column that lie below the
    table's folder are named relative to it, and others in full.

    Examples
    --------
    >>> write_table(model.label_issues_, "doubtful.xlsx")  # doctest: +SKIP
    """
    if "path" in table:
        folder = os.path.join(expanded(path).absolute().parent, "")  # noqa: PTH118
        table = table.assign(path=[_from(folder, file) for file in table["path"]])
    suffix = Path(path).suffix.lower()
    with replacing(path) as draft:
        if suffix == ".xlsx":
            write_sheet(draft, list(plain_rows(table)))
        else:  # without the byte order mark, Excel garbles accents
            with draft.open("w", encoding="utf-8-sig", newline="") as file:
                write_text(table, file, "\t" if suffix == ".tsv" else ",")


def write_submission(table: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write a competition's table: plain CSV, atomically."""
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        write_text(table, file)


def write_text(table: pd.DataFrame, file: TextIO, separator: str = ",") -> None:
    csv.writer(file, delimiter=separator, lineterminator="\n").writerows(
        [escaped(cell) if isinstance(cell, str) else cell for cell in row]
        for row in plain_rows(table)
    )


def _from(folder: str, file: Any) -> str | None:
    if pd.isna(file):
        return None
    full = str(expanded(file).absolute())
    return full if full.startswith(f"{folder}~") else full.removeprefix(folder)


def plain_rows(table: pd.DataFrame) -> Iterator[list[Any]]:
    """The header, then each row, with only None, numbers and text in them."""
    yield [_cell(str(name)) for name in table.columns]
    for row in zip(
        *(
            values.to_numpy(None if values.dtype.kind == "f" else object)
            for _, values in table.items()
        ),
        strict=True,
    ):
        yield [_cell(value) for value in row]


def _cell(value: Any) -> Any:
    """None, a number or text. A file name that isn't Unicode shows its odd bytes as codes."""
    if isinstance(value, str):
        return re.sub(r"\r\n?", "\n", value).encode(errors="backslashreplace").decode()
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return None
    if isinstance(value, float | np.floating):  # by its text, or 0.1 in float32 grows more digits
        return float(str(value))
    if isinstance(value, int | np.integer | np.bool_):
        return value if isinstance(value, int) else value.item()
    return _cell(str(value))
