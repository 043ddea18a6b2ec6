"""Whether a species is to be expected at a place and time of year."""

import os
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from kagkeras.errors import InputError
from kagkeras.media.recorders import read_origin
from kagkeras.tables.checking import column
from kagkeras.tables.dates import dates, has_time_of_day
from kagkeras.tables.values import numbers

# A month away in season counts as this many degrees away in space.
DEGREES_PER_MONTH = 1.5
_BLOCK = 2**22


def whereabouts(paths: list[str], table: pd.DataFrame | None) -> pd.DataFrame:
    """``latitude``, ``longitude``, ``date`` and ``clock`` of each path, from the table or the file.

    ``clock`` is the time at which the recording starts, where a time of day is known.
    """
    stated: dict[str, dict[str, Any]] = defaultdict(dict)
    if table is not None:
        when = zip(dates(table, "date"), has_time_of_day(table, "date"), strict=True)
        files = {path: os.path.realpath(path) for path in set(table["path"])}
        for path, *place, (date, timed) in zip(table["path"], *_places(table), when, strict=True):
            if not np.isnan(place).any():
                stated[files[path]].setdefault("place", place)
            if date is not None:
                stated[files[path]].setdefault("date", (date, timed))
    rows = []
    for path in paths:
        known, origin = stated[os.path.realpath(path)], read_origin(path)
        date, timed = known.get("date", (origin.time, True))
        clock = date if timed else origin.time
        if clock and clock.date() != date.date():  # the table corrects the recorder's clock
            clock = None
        rows.append((*known.get("place", origin[1:]), date and str(date.date()), clock))
    found = pd.DataFrame(rows, paths, ["latitude", "longitude", "date", "clock"], object)
    return found.astype({"latitude": float, "longitude": float})


def range_distances(
    places: pd.DataFrame, occurrences: pd.DataFrame, *, season: bool = True, share: float = 0.06
) -> pd.DataFrame:
    """For each place and species, the degrees to the nearest ``share`` of the species' records.

    Both tables have ``latitude``, ``longitude`` and, with ``season``, ``date``; ``occurrences``
    also has ``label``. Distance is along the globe, and the year wraps. It is NaN where a place or
    date is missing, and records that lack one are left out.

    Examples
    --------
    >>> here = pd.DataFrame({"latitude": [0], "longitude": [179]})
    >>> seen = pd.DataFrame({"label": ["tern"], "latitude": [0], "longitude": [-179]})
    >>> round(range_distances(here, seen, season=False)["tern"].item())
    2
    """
    try:
        for name in ("latitude", "longitude", "date")[: 2 + season]:
            if name not in occurrences:
                column(occurrences, name)
        labels, records = column(occurrences, "label"), _coordinates(occurrences, season)
    except InputError as error:
        raise InputError(f"occurrences: {error}") from None
    usable = ~np.isnan(records).any(axis=1)
    sites, inverse = np.unique(_coordinates(places, season), axis=0, return_inverse=True)
    distances = {}
    for name, rows in labels[usable].groupby(labels[usable].to_numpy()).indices.items():
        own, rank = records[usable][rows], min(int(share * len(rows)), len(rows) - 1)
        blocks = np.array_split(sites, 1 + len(sites) * len(own) // _BLOCK)
        nearest = [np.partition(_apart(block, own), rank, axis=1)[:, rank] for block in blocks]
        distances[name] = np.concatenate(nearest)[inverse]
    return pd.DataFrame(distances, places.index)


def range_weights(distances: pd.DataFrame, full: float, none: float) -> pd.DataFrame:
    """1 up to ``full`` degrees, falling in a line to 0 at ``none``; 1 where nothing is known."""
    return ((none - distances) / (none - full)).clip(0, 1).fillna(1)


def apply_prior(scores: pd.DataFrame, weights: pd.DataFrame, floor: float = 0.05) -> pd.DataFrame:
    """Multiply scores by weights, which have a row for each path and a column for each species.

    At weight 0 a score keeps ``floor`` times its odds, so a clear call from a stray bird survives:
    with the default, 0.99 becomes 0.83 and 0.6 becomes 0.07.
    """
    paths = scores.index.get_level_values("path")
    weight = weights.reindex(index=paths, columns=scores.columns, fill_value=1).to_numpy(np.float32)
    p = scores.to_numpy()
    out_of_range = floor * p / np.maximum(floor * p + 1 - p, 1e-12)
    return pd.DataFrame(weight * p + (1 - weight) * out_of_range, scores.index, scores.columns)


def _places(table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    return numbers(table, "latitude", -90, 90), numbers(table, "longitude", -180, 360)


def _coordinates(table: pd.DataFrame, season: bool) -> np.ndarray:
    """A unit vector from the globe's centre, and the month as a number from 0 to 12."""
    latitude, longitude = np.radians(_places(table))
    months = np.zeros(len(table))
    if season:
        months[:] = [
            np.nan if d is None else d.day_of_year * 12 / 366 for d in dates(table, "date")
        ]
    ring = np.cos(latitude)
    return np.c_[ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude), months]


def _apart(sites: np.ndarray, records: np.ndarray) -> np.ndarray:
    space = np.degrees(np.arccos(np.clip(sites[:, :3] @ records[:, :3].T, -1, 1)))
    months = np.abs(sites[:, 3:] - records[:, 3])
    return np.hypot(space, DEGREES_PER_MONTH * np.minimum(months, 12 - months))
