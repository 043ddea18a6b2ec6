"""A column of dates, in any of the usual spellings."""

import datetime
import re

import pandas as pd

from kagkeras.errors import InputError
from kagkeras.tables.checking import is_blank

_TIME = r"(?:(?:,? +|T|_)(?P<time>\d\d?:\d.*|\d{6}Z?))?"
_YEAR, _NAME = r"(?P<year>\d{4}|\d\d)", r"(?P<month>[a-z]{3,9})\.?"
_DAY, _WEEKDAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?", r"(?:(?:mon|tue|wed|thu|fri|sat|sun)\w*,? )?"
_SPELLINGS = [
    re.compile(spelling + _TIME, re.IGNORECASE)
    for spelling in (
        r"(?P<year>\d{4})(?:[-/.:](?P<month>\d\d?)(?:[-/.:](?P<day>\d\d?))?)?",
        r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)",
        rf"{_WEEKDAY}{_DAY}[-/ ]?{_NAME},?[-/ ]?{_YEAR}",
        rf"{_WEEKDAY}{_NAME}[-/ ]{_DAY},?[-/ ]{_YEAR}",
        rf"{_NAME}[- ](?P<year>\d{{4}})",
        rf"(?P<first>\d\d?)(?P<mark>[-/.]) ?(?P<second>\d\d?)(?P=mark) ?{_YEAR}",
    )
]
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july", "august", "september"),
    *("october", "november", "december"),
)
_LAST_YEAR_OF_THIS_CENTURY = 68

Parts = dict[str, str]


def dates(table: pd.DataFrame, name: str) -> list[pd.Timestamp | None]:
    """The column as timestamps. A blank is None, and so is xeno-canto's unknown month.

    GBIF may give only a year or a month, or a range, of which the start is taken.
    """
    if name not in table:
        return [None] * len(table)
    texts = [
        "" if blank else " ".join(str(cell).split())
        for cell, blank in zip(table[name], is_blank(table[name]), strict=True)
    ]

    def row(text: str) -> str:
        return f"row {table.index[texts.index(text)]} has '{text}'"

    spelt = {text: _parts(text) for text in dict.fromkeys(texts) if text}
    numeric = {text: parts for text, parts in spelt.items() if "first" in parts}
    day_first, month_first = (
        [text for text, parts in numeric.items() if int(parts[day]) > 12 >= int(parts[month])]
        for day, month in (("first", "second"), ("second", "first"))
    )
    # 21-04-13 may begin with the year, unless the column has a day and a year that can't swap.
    short = [
        text for text, parts in numeric.items() if len(parts["year"]) == 2 and parts["mark"] == "-"
    ]
    if (
        day_first
        and len(short) == len(numeric)
        and all(int(numeric[t]["year"]) <= 31 for t in short)
    ):
        raise InputError(
            f"Column {name!r} doesn't show whether the day or the year comes first: "
            f"{row(short[0])}. Write dates like 2024-05-31."
        )
    if day_first and month_first:
        raise InputError(
            f"Column {name!r} mixes day-first and month-first dates: {row(day_first[0])}, and "
            f"{row(month_first[0])}. Write them like 2024-05-31."
        )
    for text, parts in numeric.items():
        pair = [parts["first"], parts["second"]]
        # Where dates are written with dots, the day comes first.
        settled = day_first or month_first or parts["mark"] == "." or int(pair[0]) == int(pair[1])
        if not settled and max(map(int, pair)) <= 12:
            raise InputError(
                f"Column {name!r} doesn't show whether the day or the month comes first: "
                f"{row(text)}. Write dates like 2024-05-31."
            )
        swap = month_first and (parts["mark"] != "." or "." in month_first[0].split()[0])
        parts["day"], parts["month"] = pair[::-1] if swap else pair
    parsed: dict[str, pd.Timestamp | None] = {"": None}
    for text, parts in spelt.items():
        try:
            parsed[text] = _timestamp(parts)
        except (KeyError, ValueError):
            raise InputError(
                f"Column {name!r} must hold dates like 2024-05-31; {row(text)}."
            ) from None
    return [parsed[text] for text in texts]


def has_time_of_day(table: pd.DataFrame, name: str) -> list[bool]:
    """Which dates also tell the time. Midnight does if it is typed, or other rows have times."""
    timed = any(date and date != date.normalize() for date in dates(table, name))
    cells = table.get(name, [None] * len(table))
    typed = {cell: "time" in _parts(" ".join(str(cell).split())) for cell in set(cells)}
    return [typed.get(cell, False) and (isinstance(cell, str) or timed) for cell in cells]


def in_iso_spelling(table: pd.DataFrame, name: str) -> list[str | None]:
    """The column's text, with each date that names its day written year first."""
    cells = zip(table[name], dates(table, name), has_time_of_day(table, name), strict=True)
    return [
        cell
        if date is None or re.match(r"\d{4}(-\d\d-\d\d|\W\d\d?$|$)|\D+\d{4}$", cell)
        else str(date if timed else date.date())
        for cell, date, timed in cells
    ]


def _parts(text: str) -> Parts:
    start = text.split("/")[0] if text[4:5] == "-" else text
    match = next(filter(None, (spelling.fullmatch(start) for spelling in _SPELLINGS)), None)
    return {key: value for key, value in match.groupdict().items() if value} if match else {}


def _timestamp(parts: Parts) -> pd.Timestamp | None:
    year, word = int(parts["year"]), parts.get("month", "0").lower()
    if len(parts["year"]) == 2:
        year += 2000 if year <= _LAST_YEAR_OF_THIS_CENTURY else 1900
    month = int(word) if word.isdigit() else [m.startswith(word) for m in _MONTHS].index(True) + 1
    if not year or not month:
        return None
    day = int(parts.get("day", 0)) or 15
    return pd.Timestamp(f"{datetime.date(year, month, day)} {parts.get('time', '')}")
