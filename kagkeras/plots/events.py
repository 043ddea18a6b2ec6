"""Figures for `kagkeras.FrameEventDetector`."""

import os
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from kagkeras.errors import InputError
from kagkeras.events.formats import checked
from kagkeras.events.labels import is_event, label_table
from kagkeras.media.video import pictures_at
from kagkeras.paths import absolute
from kagkeras.plots.drawing import BLUE, GREEN, ORANGE, Figure, grid, new_figure, plain

_MOST_POINTS, _MOST_CLASSES = 1500, 20


def timeline(
    scores: pd.DataFrame,
    found: pd.DataFrame | None = None,
    truth: pd.DataFrame | None = None,
    path: str | os.PathLike[str] | None = None,
) -> Figure:
    """One video's scores for each class, with the events that were found and the true ones.

    ``path`` picks the video; by default it is the first of the score table.
    """
    paths = scores.index.get_level_values("path")
    path = next(iter(paths), "") if path is None else os.fspath(path)
    own = scores[paths.isin([p for p in paths.unique() if absolute(p) == absolute(path)])].iloc[
        :, :_MOST_CLASSES
    ]
    if own.empty:
        raise InputError(f"The scores have no row for {path!r}.")
    starts = np.arange(0, len(own), -(-len(own) // _MOST_POINTS))  # by maximum, so no peak is lost
    times = own.index.get_level_values("time")[starts]
    values = np.maximum.reduceat(own.to_numpy(), starts)
    figure = new_figure(10, 1.2 + 0.45 * own.shape[1])
    axes = figure.subplots()
    for lane, track in enumerate(values.T):
        axes.fill_between(times, -lane, 0.8 * track - lane, color=BLUE, alpha=0.6, lw=0.6)
    lanes = pd.Index(own.columns.map(str))
    for table, label, marker, colour, lift in (
        (truth, "true", "^", GREEN, -0.05),
        (found, "found", "v", ORANGE, 0.8),
    ):
        rows = [] if table is None else table[table["path"].map(absolute) == absolute(path)]
        if len(rows) and len(rows := pd.DataFrame(rows).dropna(subset="event")):
            rows = label_table(rows)
            rows = rows[is_event(rows) & rows["event"].map(str).isin(lanes).to_numpy()]
            heights = lift - lanes.get_indexer(rows["event"].map(str))
            axes.plot(rows["time"], heights, marker, color=colour, label=label, ms=6)
    axes.set_yticks(0.35 - np.arange(len(lanes)), map(plain, lanes))
    axes.set(xlabel="seconds", ylim=(0.8 - len(lanes), 1), title=plain(Path(path).name, 80))
    axes.spines[["top", "right"]].set_visible(False)
    if axes.lines:
        figure.legend(loc="outside right upper", frameon=False)
    return figure


def event_frames(events: pd.DataFrame, step: float = 0.1, count: int = 6) -> Figure:
    """For the first events of a table, the frame at each, and two on either side ``step`` apart."""
    rows = checked(events[is_event(events)][:count])
    frames, cells = cache(partial(pictures_at, height=240)), []
    for path, time, name in rows[["path", "time", "event"]].itertuples(index=False):
        times = times_around(time, step)
        for place, moment in enumerate(times):
            title = f"{plain(name, 18)}, " * (place == 2) + f"{moment:.2f} s"
            cells.append((partial(lambda p, t, n: frames(p, t)[n], path, times, place), title))
    return grid(cells, 5)


def times_around(time: float, step: float) -> tuple[float, ...]:
    return tuple(round(max(0.0, time + step * offset), 4) for offset in range(-2, 3))
