"""Columns of numbers and dates, which may arrive as text."""

import datetime
import re

import numpy as np
import pandas as pd

from kagkeras.errors import InputError
from kagkeras.tables.checking import is_blank

_CLOCK = re.compile(r"(\d+)(?::([0-5]?\d))?:([0-5]?\d(?:\.\d*)?)")
_ISO_DATE = re.compile(r"(\d{4})(?:[-/](\d\d?)(?:[-/](\d\d?)([T ].+)?)?)?")


def numbers(table: pd.DataFrame, name: str, low: float, high: float = np.inf) -> np.ndarray:
    """The column as floats. A blank cell, or every cell of an absent column, is NaN."""
    if name not in table:
        return np.full(len(table), np.nan)
    cells = table[name]
    if not pd.api.types.is_numeric_dtype(cells):
        cells = cells.astype(object).map(lambda cell: str(cell).replace(",", "."))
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


def dates(table: pd.DataFrame, name: str) -> list[pd.Timestamp | None]:
    """The column as timestamps. A blank is None, and so is xeno-canto's unknown month."""
    if name not in table:
        return [None] * len(table)
    texts = [
        "" if blank else str(cell).strip()
        for cell, blank in zip(table[name], is_blank(table[name]), strict=True)
    ]
    parsed, wrong = {}, set()
    for text in set(texts):
        try:
            parsed[text] = _date(text)
        except ValueError:
            wrong.add(text)
    _refuse(table, name, np.array([text in wrong for text in texts], bool), "dates like 2024-05-31")
    return [parsed[text] for text in texts]


def has_time_of_day(table: pd.DataFrame, name: str) -> list[bool]:
    """Which dates also tell the time. Midnight does if it is typed, or other rows have times."""
    timed = any(date and date != date.normalize() for date in dates(table, name))
    cells = table.get(name, [None] * len(table))
    return [":" in str(cell) and (isinstance(cell, str) or timed) for cell in cells]


def _date(text: str) -> pd.Timestamp | None:
    """GBIF may give only a year or a month, or a range, of which the start is taken."""
    if not text:
        return None
    if re.fullmatch(r"\d{8}", text):
        text = f"{text[:4]}-{text[4:6]}-{text[6:]}"
    match = _ISO_DATE.fullmatch(text.split("/")[0] if text[4:5] == "-" else text)
    if not match:
        raise ValueError(text)
    year, month, day = (int(part or 0) for part in match.groups()[:3])
    if not year or not month:
        return None
    return pd.Timestamp(f"{year:04}-{month:02}-{day or 15:02}{match[4] or ''}")


def _refuse(table: pd.DataFrame, name: str, wrong: np.ndarray, expected: str) -> None:
    if wrong.any():
        first = int(wrong.argmax())
        raise InputError(
            f"Column {name!r} must hold {expected}; row {table.index[first]} has "
            f"'{table[name].iloc[first]}'."
        )
