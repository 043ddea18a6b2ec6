"""The metric of the DFL Bundesliga Data Shootout."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from kagkeras.errors import InputError, naming, some
from kagkeras.events.labels import Labels, event_classes, inside, label_table, labels_by_video
from kagkeras.settings import Rule, dict_of, instance, number
from kagkeras.tables.checking import as_table, class_numbers, column
from kagkeras.tables.values import numbers, seconds

Tolerances = Sequence[float] | Mapping[Any, Sequence[float]]
# One class's detections in one video: their times and scores.
Found = tuple[np.ndarray, np.ndarray]

DEFAULT_TOLERANCES = (0.15, 0.2, 0.25, 0.3, 0.35)
_LIST = Rule(
    "a list of seconds above 0",
    lambda v: (
        isinstance(v, list | tuple | np.ndarray)
        and len(v) > 0
        and all(map(number(0, ends="(]").accepts, v))
    ),
)
TOLERANCES = _LIST | dict_of(_LIST)


def event_average_precision(
    truth: pd.DataFrame, predictions: pd.DataFrame, tolerances: Tolerances = DEFAULT_TOLERANCES
) -> float:
    """Average precision, as the mean over tolerances and then over the classes in ``truth``.

    From the highest score down, a prediction takes the nearest free event of its class that is
    less than the tolerance away. One outside the labelled videos and intervals is dropped. A class
    with no predictions counts as 0.

    Parameters
    ----------
    truth : DataFrame
        ``path``, ``time`` and ``event``, perhaps with ``start``, ``end`` and ``none`` rows.
    predictions : DataFrame
        ``path``, ``time``, ``event`` and ``score``.
    tolerances : list of seconds, or a dict of such lists by class
        The key None serves the classes that aren't named.

    Examples
    --------
    >>> truth = pd.DataFrame({"path": "a.mp4", "time": [1.0, 5.0], "event": "kick"})
    >>> event_average_precision(truth, truth[:1].assign(time=1.1, score=0.9), [0.05, 0.2])
    0.25
    """
    TOLERANCES.check("tolerances", tolerances)
    for name, table in (("truth", truth), ("predictions", predictions)):
        instance(pd.DataFrame, "a DataFrame").check(name, table)
    with naming("truth"):
        truth = label_table(as_table(truth))
        classes = event_classes(truth)
        videos = labels_by_video(truth, classes)
    with naming("predictions"):
        found = _by_class_and_video(predictions, classes, videos)
    limits = tolerances_by_class(tolerances, classes)
    return float(
        np.mean([class_precision(videos, n, found[n], limits[n]) for n in range(len(classes))])
    )


def tolerances_by_class(tolerances: Tolerances, classes: np.ndarray) -> list[Sequence[float]]:
    if not isinstance(tolerances, Mapping):
        return [tolerances] * len(classes)
    missing = [name for name in classes.tolist() if name not in tolerances]
    if missing and None not in tolerances:
        raise InputError(f"tolerances has no entry for {some(map(repr, missing))}.")
    return [tolerances[None if name in missing else name] for name in classes.tolist()]


def class_precision(
    videos: Mapping[str, Labels], kind: int, found: Mapping[str, Found], limits: Sequence[float]
) -> float:
    """One class's average precision, as the mean over tolerances."""
    precisions = []
    for limit in limits:
        scores, hits, total = judge(videos, kind, found, limit)
        _, counts, right = cutoffs(scores, hits)
        precisions.append(np.sum(np.diff(right, prepend=0) * right / counts) / total)
    return float(np.mean(precisions))


def judge(
    videos: Mapping[str, Labels], kind: int, found: Mapping[str, Found], limit: float
) -> tuple[np.ndarray, np.ndarray, int]:
    """The scores of the detections that count, which of them hit, and the number of events."""
    scores, hits = [np.empty(0)], [np.empty(0, bool)]
    for path, (times, values) in found.items():
        labels = videos[path]
        counted = np.flatnonzero(inside(times, labels.intervals))
        order = counted[np.argsort(-values[counted], kind="stable")]
        scores.append(values[order])
        hits.append(_hits(times[order], labels.times[labels.classes == kind], limit))
    total = sum(int((labels.classes == kind).sum()) for labels in videos.values())
    return np.concatenate(scores), np.concatenate(hits), total


def cutoffs(scores: np.ndarray, hits: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each distinct score from the highest down, with the detections and hits that reach it."""
    order = np.argsort(-scores)
    lasts = np.flatnonzero(np.diff(scores[order], append=-np.inf))
    return scores[order][lasts], lasts + 1, hits[order].cumsum()[lasts]


def _hits(times: np.ndarray, events: np.ndarray, limit: float) -> np.ndarray:
    """Which detections, in this order, find a free event. ``events`` is sorted."""
    hits, free = np.zeros(len(times), bool), [-np.inf, *events.tolist(), np.inf]
    ends = np.array(free)
    after = np.searchsorted(ends, times)
    near = np.flatnonzero(np.minimum(ends[after] - times, times - ends[after - 1]) < limit)
    for index, time in zip(near.tolist(), times[near].tolist(), strict=True):
        place = bisect_left(free, time)
        place -= time - free[place - 1] <= free[place] - time
        if abs(free[place] - time) < limit:
            hits[index] = True
            del free[place]
    return hits


def _by_class_and_video(
    predictions: pd.DataFrame, classes: np.ndarray, videos: Mapping[str, Labels]
) -> list[dict[str, Found]]:
    found: list[dict[str, Found]] = [{} for _ in classes]
    if predictions.empty:
        return found
    table = as_table(predictions)
    if not table["path"].isin(list(videos)).any():
        raise InputError(
            f"no path, such as {table['path'].iloc[0]!r}, is among the truth's: {some(videos, 3)}."
        )
    kinds = class_numbers(column(table, "event"), classes, allow_new=True)
    column(table, "time"), column(table, "score")
    times, scores = seconds(table, "time", -np.inf), numbers(table, "score", -np.inf)
    for (kind, path), rows in table.groupby([kinds, table["path"].to_numpy()]).indices.items():
        if kind >= 0 and path in videos:
            found[kind][path] = times[rows], scores[rows]
    return found
