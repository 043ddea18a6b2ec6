"""Columns of numbers and times, which may arrive as text."""

import datetime
import re

import numpy as np
import pandas as pd

from kagkeras.errors import InputError
from kagkeras.tables.checking import is_blank

_CLOCK = re.compile(r"(\d+)(?::([0-5]?\d))?:([0-5]?\d(?:\.\d*)?)")


def numbers(table: pd.DataFrame, name: str, low: float, high: float = np.inf) -> np.ndarray:
    """The column as floats. A blank cell, or every cell of an absent column, is NaN."""
    if name not in table:
        return np.full(len(table), np.nan)
    cells = table[name]
    if not pd.api.types.is_numeric_dtype(cells):
        cells = cells.astype(object).map(
            lambda cell: str(cell).replace(",", ".").replace("\u2212", "-")
        )
    values = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
    wrong = ~is_blank(table[name]) & ~(np.isfinite(values) & (low <= values) & (values <= high))
    span = f" of at least {low}" if high == np.inf else f" from {low} to {high}"
    _refuse(table, name, wrong, "numbers" + span * (low > -np.inf))
    return values


def seconds(table: pd.DataFrame, name: str, low: float = 0) -> np.ndarray:
    """As `numbers`, but a time may also be typed as ``mm:ss.f`` or ``hh:mm:ss.f``."""
    if name not in table or pd.api.types.is_numeric_dtype(table[name]):
        return numbers(table, name, low)
    refuse_thousands(table, name)
    values = np.array([_seconds(cell) for cell in table[name]], float)
    wrong = ~is_blank(table[name]) & ~(np.isfinite(values) & (values >= low))
    _refuse(table, name, wrong, "times like 75.4, 1:15.4 or 0:01:15.4")
    return values


def refuse_thousands(table: pd.DataFrame, name: str) -> None:
    """Beside numbers with no comma, 1,202 may be 1202, unless another comma is plainly decimal."""
    if name not in table or pd.api.types.is_numeric_dtype(table[name]):
        return
    texts = pd.Series([str(cell).strip() for cell in table[name]], dtype=object)
    doubtful = texts.str.fullmatch(r"[1-9]\d{0,2},\d{3}").to_numpy(bool)
    if texts.str.fullmatch(r"[1-9][\d.]*").any() and not texts[~doubtful].str.contains(",").any():
        _refuse(table, name, doubtful, "numbers whose comma can't be taken for a thousands mark")


def _seconds(cell: object) -> float:
    if isinstance(cell, datetime.timedelta):
        return cell.total_seconds()
    text = str(cell).strip().replace(",", ".")
    if clock := _CLOCK.fullmatch(text):
        hours, minutes = (clock[1], clock[2]) if clock[2] else (0, clock[1])
        return int(hours) * 3600 + int(minutes) * 60 + float(clock[3])
    try:
        return float(text)
    except ValueError:
        return np.nan


def _refuse(table: pd.DataFrame, name: str, wrong: np.ndarray, expected: str) -> None:
    if wrong.any():
        first = int(wrong.argmax())
        raise InputError(
            f"Column {name!r} must hold {expected}; row {table.index[first]} has "
            f"'{table[name].iloc[first]}'."
        )
