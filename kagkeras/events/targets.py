"""What the network should say at each step of a labelled video."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kagkeras.errors import InputError
from kagkeras.events.labels import Labels, inside
from kagkeras.events.timeline import Timeline

_LEAST_SPREAD_STEPS, _SPREADS = 0.5, 4
_LATE_SECONDS = 0.5


@dataclass(frozen=True)
class LabelledVideo:
    """For each step: the frame it shows, a target for each class, and whether it was labelled."""

    path: str
    times: np.ndarray
    labels: Labels
    shown: np.ndarray
    targets: np.ndarray
    labelled: np.ndarray

    def between(self, start: float, end: float) -> "LabelledVideo":
        """The same video, as if only the time from ``start`` to ``end`` had been labelled."""
        times, classes, intervals = self.labels
        intervals = intervals[(intervals[:, 0] <= end) & (intervals[:, 1] >= start)].clip(
            start, end
        )
        kept = inside(times, intervals)
        labelled = self.labelled & inside(self.times[self.shown], np.array([[start, end]]))
        return replace(
            self, labels=Labels(times[kept], classes[kept], intervals), labelled=labelled
        )


def label_video(
    path: str,
    times: np.ndarray,
    labels: Labels,
    timeline: Timeline,
    tolerances: Sequence[Sequence[float]],
    soft: bool,
) -> LabelledVideo:
    """Soft targets are a Gaussian of half the median tolerance, around the event's frame.

    Hard ones are 1 within half the smallest tolerance of the event, and always at its frame.
    """
    refuse_late_labels(path, times, labels)
    shown = timeline.shown(times)
    steps, labelled = np.arange(len(shown)), inside(times[shown], labels.intervals)
    targets = np.zeros((len(shown), len(tolerances)), np.float32)
    kept = inside(labels.times, labels.intervals) & (labels.classes >= 0)
    for time, kind in zip(labels.times[kept], labels.classes[kept], strict=True):
        frame = round(float(np.interp(time, times, np.arange(len(times)))))
        # A still picture can stay on screen for seconds, and the next frame is then no stand-in.
        moment = times[frame] if times[frame] - time < _LATE_SECONDS else time
        centre = int(timeline.nearest_steps(moment))
        spread = step_spread(tolerances[kind], timeline.rate)
        near = steps[
            max(0, centre - round(_SPREADS * spread)) : centre + round(_SPREADS * spread) + 1
        ]
        if soft:
            values = np.exp(-0.5 * ((near - centre) / spread) ** 2)
        else:
            close = np.abs(times[shown[near]] - time) <= min(tolerances[kind]) / 2
            values = close | (near == centre)
        targets[near, kind] = np.maximum(targets[near, kind], values)
        labelled[centre] = True
    return LabelledVideo(path, times, labels, shown, targets, labelled)


def refuse_late_labels(path: str, times: np.ndarray, labels: Labels) -> None:
    end = times[-1] + max(_LATE_SECONDS, np.diff(times).max(initial=0))
    if late := [time for time in (*labels.times, *labels.intervals[:, 0]) if time > end]:
        raise InputError(
            f"Column 'time' has {late[0]:g} s for {path}, which ends at {times[-1]:.2f} s."
        )


def step_spread(tolerances: Sequence[float], rate: float) -> float:
    return max(_LEAST_SPREAD_STEPS, float(np.median(tolerances)) / 2 * rate)


def runs(mask: np.ndarray) -> np.ndarray:
    """The first position, and the one past the last, of each run of True."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
