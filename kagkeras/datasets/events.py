"""Drawn videos of a ball that bounces around a court."""

import os

import cv2
import numpy as np
import pandas as pd

from kagkeras.datasets.drawing import mottled
from kagkeras.datasets.files import new_paths
from kagkeras.media.images import resize
from kagkeras.media.video_writing import write_video
from kagkeras.settings import integer, number

_RATE, _HEIGHT, _WIDTH, _RADIUS = 25, 96, 128, 5
_FLOOR, _WALL = _HEIGHT - 12, 10


def make_bounces(
    folder: str | os.PathLike[str],
    n_videos: int = 16,
    seconds: float = 5.0,
    *,
    random_state: int | None = None,
) -> pd.DataFrame:
    """Draw a ball that hits the ``floor`` and the ``wall``, and save it as MP4 at 25 frames/s.

    Parameters
    ----------
    folder : path
        Made if need be. A file that is already there is never overwritten.
    n_videos : int
    seconds : float
        The length of each.
    random_state : int or None

    Returns
    -------
    DataFrame with ``path``, ``time`` and ``event``.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     sorted(set(make_bounces(folder, 1, random_state=0)["event"]))
    ['floor', 'wall']
    """
    integer(1).check("n_videos", n_videos)
    number(2).check("seconds", seconds)
    rng, rows = np.random.default_rng(random_state), []
    times = np.arange(round(seconds * _RATE)) / _RATE
    for path in new_paths(folder, "bounces_{:04}.mp4", n_videos):
        # Each phase passes a whole number at a hit.
        hops, crossings = (
            rng.random() + times / rng.uniform(*span) for span in ((0.7, 1.3), (1.1, 2))
        )
        y = _FLOOR - _RADIUS - rng.uniform(40, 70) * 4 * (hops % 1) * (1 - hops % 1)
        x = _WALL + _RADIUS + (_WIDTH - 2 * (_WALL + _RADIUS)) * np.abs(crossings % 2 - 1)
        court = resize(
            mottled(np.array([70, 120, 70]) + rng.normal(0, 15, 3), 15, rng), _HEIGHT, _WIDTH
        )
        cv2.rectangle(court, (_WALL, -5), (_WIDTH - _WALL, _FLOOR), (150, 150, 140), 1)
        balls = np.rint(np.c_[x, y]).astype(int).tolist()
        pictures = (cv2.circle(court.copy(), ball, _RADIUS, (250, 240, 200), -1) for ball in balls)
        write_video(path, zip(times, pictures, strict=True))
        for name, phase in (("floor", hops), ("wall", crossings)):
            hits = np.interp(np.arange(np.ceil(phase[0]), phase[-1]), phase, times)
            rows += [(path, time, name) for time in hits.round(3)]
    return pd.DataFrame(sorted(rows), columns=["path", "time", "event"])
