"""Scores for each frame to a list of events."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd

from kagkeras.errors import InputError, some
from kagkeras.events.labels import Labels, label_table, labels_by_video
from kagkeras.events.metric import (
    DEFAULT_TOLERANCES,
    Found,
    Tolerances,
    class_precision,
    cutoffs,
    judge,
    tolerances_by_class,
)
from kagkeras.events.timeline import frame_rate
from kagkeras.postprocessing import Postprocessor
from kagkeras.settings import AUTO, Rule, dict_of, integer, number

Track = tuple[np.ndarray, np.ndarray]

# What holds where nothing was learned. Widths are seconds.
_THRESHOLD, _IGNORE_SECONDS = 0.5, 0.5
_WINDOW_SECONDS = (0, 0.08, 0.16, 0.24, 0.36, 0.5)
_IGNORE_FACTORS = (0.25, 0.5, 1, 2, 4)
# Another setting must find this many more events' worth of precision than the plain one.
_LEAST_GAIN = 0.5
_EVENTS_FOR_OWN_THRESHOLD = 20


class PeakPicker(Postprocessor):
    """Smooth each class's scores, and take the highest frames in turn as its events.

    Each value may be one number, or a dict by class. Widths count frames at ``frame_rate``, and
    cover the same seconds in a video of any other rate.

    Parameters
    ----------
    window_size : int, dict or "auto"
        The length of a centred moving average.
    ignore_width : int, dict or "auto"
        How far to each side a peak suppresses others of its class.
    threshold : float, dict or "auto"
        The least score of an event. ``"auto"`` gives the best F1 on held-out videos.
    frame_rate : float or "auto"
        ``"auto"`` is the rate that the detector was trained at.

    Examples
    --------
    >>> index = pd.MultiIndex.from_product([["a.mp4"], [0, 0.04, 0.08]], names=["path", "time"])
    >>> PeakPicker().apply(pd.DataFrame({"kick": [0.6, 0.9, 0.1]}, index))
        path  time event  score
    0  a.mp4  0.04  kick    0.9
    """

    window_size: int | dict[Any, int] | Literal["auto"] = "auto"
    ignore_width: int | dict[Any, int] | Literal["auto"] = "auto"
    threshold: float | dict[Any, float] | Literal["auto"] = "auto"
    frame_rate: float | Literal["auto"] = "auto"

    _rules: ClassVar[dict[str, Rule]] = {
        "window_size": integer(1) | dict_of(integer(1)) | AUTO,
        "ignore_width": integer(0) | dict_of(integer(0)) | AUTO,
        "threshold": number(0, 1) | dict_of(number(0, 1)) | AUTO,
        "frame_rate": number(0, ends="(]") | AUTO,
    }

    def apply(self, scores: pd.DataFrame, table: pd.DataFrame | None = None) -> pd.DataFrame:
        """``path``, ``time``, ``event`` and ``score``. A skipped video has one blank row."""
        return self._events(scores, thresholded=True)

    def peaks(self, scores: pd.DataFrame) -> pd.DataFrame:
        """As `apply`, with every peak however low, for a metric that ranks them."""
        return self._events(scores, thresholded=False)

    def learn(
        self, scores: pd.DataFrame, table: pd.DataFrame, tolerances: Tolerances = DEFAULT_TOLERANCES
    ) -> dict[str, Any]:
        """Widths with the best average precision, then thresholds with the best F1."""
        videos = labels_by_video(label_table(table), scores.columns.to_numpy())
        return self.learn_from(scores, videos, tolerances, {})

    def learn_from(
        self,
        scores: pd.DataFrame,
        videos: Mapping[str, Labels],
        tolerances: Tolerances,
        earlier: dict[str, Any],
    ) -> dict[str, Any]:
        """`learn`, from each video's labels. Widths leave the ``earlier`` ones only for a gain."""
        classes = scores.columns.to_numpy()
        self.check_classes(classes)
        tracks = {path: track for path, track in _tracks(scores) if track and path in videos}
        videos = {path: videos[path] for path in tracks}
        rate, judged = self._rate(tracks), {}
        learned: dict[str, Any] = {"window_size": {}, "ignore_width": {}}
        limits = tolerances_by_class(tolerances, classes)
        for kind, name in enumerate(classes.tolist()):
            own = {path: (times, values[:, kind]) for path, (times, values) in tracks.items()}
            before = self.filled(earlier)
            plain = (
                before._of("window_size", name, 1),
                before._of(
                    "ignore_width", name, plain_ignore_width(videos, kind, limits[kind], rate)
                ),
            )
            window, ignore = self._search(plain, own, videos, kind, limits[kind], rate)
            learned["window_size"][name], learned["ignore_width"][name] = window, ignore
            found = {path: pick(*track, window, ignore, rate) for path, track in own.items()}
            judged[name] = judge(videos, kind, found, float(np.median(limits[kind])))
        pooled = [np.hstack(part) for part in zip(*judged.values(), strict=True)]
        if not pooled[2].sum():
            raise InputError(f"The table has no event of the classes {some(classes.tolist())}.")
        shared = best_threshold(pooled[0], pooled[1], pooled[2].sum())
        learned["threshold"] = {
            name: best_threshold(*own) if own[2] >= _EVENTS_FOR_OWN_THRESHOLD else shared
            for name, own in judged.items()
        }
        return learned

    def _search(
        self,
        plain: tuple[int, int],
        tracks: Mapping[str, Track],
        videos: Mapping[str, Labels],
        kind: int,
        limits: Sequence[float],
        rate: float,
    ) -> tuple[int, int]:
        events = sum(int((labels.classes == kind).sum()) for labels in videos.values())
        if not events:
            return plain
        windows, ignores = [plain[0]], [plain[1]]
        if AUTO.accepts(self.window_size):
            windows = sorted(
                {2 * round(seconds * rate / 2) + 1 for seconds in _WINDOW_SECONDS} | {plain[0]}
            )
        if AUTO.accepts(self.ignore_width):
            ignores = sorted({max(1, round(plain[1] * factor)) for factor in _IGNORE_FACTORS})

        def precision(widths: tuple[int, int]) -> float:
            found = {path: pick(*track, *widths, rate) for path, track in tracks.items()}
            return (
                class_precision(videos, kind, found, limits)
                - (widths != plain) * _LEAST_GAIN / events
            )

        return max(itertools.product(windows, ignores), key=precision)

    def _events(self, scores: pd.DataFrame, *, thresholded: bool) -> pd.DataFrame:
        classes = scores.columns.to_numpy()
        self.check_classes(classes)
        tracks, rows = dict(_tracks(scores)), []
        rate = self._rate({path: track for path, track in tracks.items() if track})
        for path, track in tracks.items():
            found: list[tuple[Any, ...]] = [] if track else [(path, np.nan, None, np.nan)]
            for kind, name in enumerate(classes.tolist() if track else []):
                times, values = pick(
                    track[0],
                    track[1][:, kind],
                    self._of("window_size", name, 1),
                    self._of("ignore_width", name, round(_IGNORE_SECONDS * rate)),
                    rate,
                    self._of("threshold", name, _THRESHOLD) if thresholded else -np.inf,
                )
                found += [
                    (path, t, name, v) for t, v in zip(times.tolist(), values.tolist(), strict=True)
                ]
            rows += sorted(found, key=lambda row: row[1])
        table = pd.DataFrame(rows, columns=["path", "time", "event", "score"], dtype=object)
        return table.astype({"time": float, "score": float})

    def _of(self, parameter: str, name: Any, otherwise: Any) -> Any:
        value = getattr(self, parameter)
        return value[name] if isinstance(value, dict) else otherwise if value == "auto" else value

    def _rate(self, tracks: Mapping[str, Track]) -> float:
        if self.frame_rate != "auto":
            return self.frame_rate
        return frame_rate(next((times for times, _ in tracks.values()), np.empty(0)))


def pick(
    times: np.ndarray,
    scores: np.ndarray,
    window: int,
    ignore: int,
    rate: float,
    least: float = -np.inf,
) -> Found:
    """The times and smoothed scores of the peaks that reach ``least``, in order of time."""

    def reach(before: int, after: int) -> list[np.ndarray]:
        edges = (times - (before + 0.45) / rate, times + (after + 0.45) / rate)
        return [np.searchsorted(times, edge) for edge in edges]

    smooth = scores.astype(float)
    if window > 1:
        (first, end), sums = reach(window // 2, (window - 1) // 2), np.r_[0, smooth.cumsum()]
        smooth = ((sums[end] - sums[first]) / (end - first)).round(9)
    high = np.flatnonzero(smooth >= least)
    order = high[np.lexsort((-scores[high], -smooth[high]))].tolist()
    (first, end), taken, kept = reach(ignore, ignore), np.zeros(len(times), bool), []
    for frame in order:
        if not taken[frame]:
            kept.append(frame)
            taken[first[frame] : end[frame]] = True
    kept.sort()
    return times[kept], smooth[kept]


def plain_ignore_width(
    videos: Mapping[str, Labels], kind: int, limits: Sequence[float], rate: float
) -> int:
    """Twice the largest tolerance, but no more than half the gap between close events."""
    gaps = np.hstack(
        [[], *(np.diff(np.unique(v.times[v.classes == kind])) for v in videos.values())]
    )
    close = np.quantile(gaps, 0.05) if len(gaps) else np.inf
    return max(1, round(min(2 * max(limits), close / 2) * rate))


def best_threshold(scores: np.ndarray, hits: np.ndarray, events: int) -> float:
    """The threshold with the best F1, halfway to the next score down."""
    if not hits.any():
        return _THRESHOLD
    levels, counts, right = cutoffs(scores, hits)
    best = int(np.argmax(right / (counts + events)))
    return float(np.r_[levels, 0][best : best + 2].mean().clip(0, 1))


def _tracks(scores: pd.DataFrame) -> Iterator[tuple[str, Any]]:
    """Each video's times and scores, in order of time; None for one that was skipped."""
    if list(scores.index.names) != ["path", "time"]:
        raise InputError(
            f"scores must be indexed by path and time; got {list(scores.index.names)}."
        )
    times, values = scores.index.get_level_values("time").to_numpy(float), scores.to_numpy()
    for path, rows in scores.groupby(level="path", sort=False).indices.items():
        rows = rows[np.argsort(times[rows], kind="stable")]
        yield path, None if np.isnan(values[rows]).any() else (times[rows], values[rows])
