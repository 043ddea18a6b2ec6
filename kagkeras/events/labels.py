"""Tables of events: what happens when, and which stretches of each video were labelled."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kagkeras.errors import InputError, some
from kagkeras.tables.checking import class_numbers, column, find_classes, with_labels
from kagkeras.tables.values import seconds

NONE, START, END = "none", "start", "end"
WHOLE = np.array([[0, np.inf]])


class Labels(NamedTuple):
    """One video's events, in order of time, and the start and end of each labelled stretch."""

    times: np.ndarray
    classes: np.ndarray
    intervals: np.ndarray


def label_table(table: pd.DataFrame, y: Any = None) -> pd.DataFrame:
    """The table with ``time`` in seconds, and one spelling of ``none``, ``start`` and ``end``."""
    table = with_labels(table.copy(deep=False), "event", y, NONE, START, END)
    timed = (table["event"] != NONE).to_numpy(bool)
    if timed.any():
        column(table[timed], "time")
    return table.assign(time=seconds(table, "time"))


def is_event(table: pd.DataFrame) -> np.ndarray:
    return ~table["event"].isin([NONE, START, END]).to_numpy()


def event_classes(table: pd.DataFrame) -> np.ndarray:
    if not is_event(table).any():
        raise InputError(f"Column 'event' names no event, only {NONE!r}, {START!r} or {END!r}.")
    return find_classes(table["event"][is_event(table)])


def labels_by_video(table: pd.DataFrame, classes: np.ndarray) -> dict[str, Labels]:
    """Each video's labels. An event of another class has the number -1."""
    events, numbers = is_event(table), np.full(len(table), -1)
    if events.any():
        numbers[events] = class_numbers(table["event"][events], classes, allow_new=True)
    times, names, videos = table["time"].to_numpy(), table["event"].to_numpy(object), {}
    for path, rows in table.groupby("path", sort=False).indices.items():
        rows = rows[np.argsort(times[rows], kind="stable")]
        starts, ends = (rows[names[rows] == word] for word in (START, END))
        _refuse_unpaired(table, path, starts, ends)
        intervals = np.c_[times[starts], times[ends]] if len(starts) else WHOLE
        videos[path] = Labels(times[rows[events[rows]]], numbers[rows[events[rows]]], intervals)
    return videos


def inside(times: np.ndarray, intervals: np.ndarray) -> np.ndarray:
    """Which times lie in an interval, ends included. Starts and ends must both be sorted."""
    begun = np.searchsorted(intervals[:, 0], times, side="right")
    return begun > np.searchsorted(intervals[:, 1], times, side="left")


def refuse_partly_seen(seen: pd.DataFrame, table: pd.DataFrame, classes: np.ndarray) -> None:
    """A stretch can't be scored on some of its events when ``fit`` took the rest."""
    taken = labels_by_video(seen, classes)
    for path, labels in labels_by_video(table, classes).items():
        if path in taken:
            left_out = taken[path].times[~np.isin(taken[path].times, labels.times)]
            if (covered := left_out[inside(left_out, labels.intervals)]).size:
                raise InputError(
                    f"fit saw an event at {covered[0]:g} s in {path}, and this table covers that "
                    "time without it. Split by file, for instance with cv=kagkeras.GroupedKFold()."
                )


def _refuse_unpaired(table: pd.DataFrame, path: str, starts: np.ndarray, ends: np.ndarray) -> None:
    times, paired = table["time"].to_numpy(), min(len(starts), len(ends))
    odd = [
        *ends[:paired][times[ends[:paired]] < times[starts[:paired]]],
        *starts[paired:],
        *ends[paired:],
    ]
    if odd:
        raise InputError(
            f"{path} has {len(starts)} {START!r} and {len(ends)} {END!r} rows, which don't pair up "
            f"(row {some(table.index[odd])}). Those two words mark the labelled stretches: give "
            "each start an end, and another name to an event of your own."
        )
