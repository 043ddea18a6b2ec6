"""Synthetic bird song over wind and hiss."""

import os
import wave

import numpy as np
import pandas as pd

from kagkeras.datasets.files import new_paths
from kagkeras.settings import integer, number

# Each species' note: pitch at its start and end in hertz, seconds, and notes to a call.
_SONGS = {
    "descender": (6500, 3500, 0.25, 3),
    "hooter": (650, 550, 0.35, 2),
    "riser": (1800, 3600, 0.18, 4),
    "triller": (4800, 5200, 0.04, 14),
}
_SECONDS_PER_CALL = 4.0


def make_birdsong(
    folder: str | os.PathLike[str],
    n_recordings: int = 60,
    *,
    seconds: float = 10.0,
    rate: int = 32_000,
    random_state: int | None = None,
) -> pd.DataFrame:
    """Write WAV files that each hold one of four species, or only noise, and label them whole.

    Returns a DataFrame with ``path`` and ``label``. No existing file is overwritten.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     sorted(make_birdsong(folder, 5, seconds=2)["label"])
    ['descender', 'hooter', 'nocall', 'riser', 'triller']
    """
    integer(1).check("n_recordings", n_recordings)
    rng = np.random.default_rng(random_state)
    names = [[*_SONGS, "nocall"][i % (len(_SONGS) + 1)] for i in range(n_recordings)]
    paths = new_paths(folder, "song_{:05}.wav", n_recordings)
    for path, name in zip(paths, names, strict=True):
        slots = (
            np.arange(0, max(seconds - 2, 0.1), _SECONDS_PER_CALL)
            if name in _SONGS
            else np.zeros(0)
        )
        _record(path, [(slot + rng.uniform(0, 0.5), name) for slot in slots], seconds, rate, rng)
    return pd.DataFrame({"path": paths, "label": names})


def make_soundscape(
    folder: str | os.PathLike[str],
    seconds: float = 120.0,
    *,
    rate: int = 32_000,
    random_state: int | None = None,
) -> pd.DataFrame:
    """Write one WAV file in which the species of `make_birdsong` sing in turns, with pauses.

    Returns ``path``, ``start``, ``end`` and ``label`` for every call, so the labels are exhaustive.
    """
    rng = np.random.default_rng(random_state)
    (path,) = new_paths(folder, "soundscape_{:03}.wav", 1)
    calls = []
    for turn, begin in enumerate(range(0, int(seconds) - 2, 30)):
        slots = np.arange(begin, min(begin + 15, seconds - 2), _SECONDS_PER_CALL)
        calls += [(slot + rng.uniform(0, 0.5), list(_SONGS)[turn % len(_SONGS)]) for slot in slots]
    rows = _record(path, calls, seconds, rate, rng)
    return pd.DataFrame([(path, *row) for row in rows], columns=["path", "start", "end", "label"])


def _record(
    path: str, calls: list[tuple[float, str]], seconds: float, rate: int, rng: np.random.Generator
) -> list[tuple[float, float, str]]:
    """Write the calls, each a time and a species, and return their spans."""
    number(2).check("seconds", seconds)
    integer(16_000).check("rate", rate)
    size = round(seconds * rate)
    wind = np.interp(
        np.arange(size) / 40, np.arange(size // 40 + 2), rng.normal(size=size // 40 + 2)
    )
    sound = rng.uniform(0.005, 0.02) * rng.normal(size=size) + rng.uniform(0.005, 0.04) * wind
    spans = []
    for start, name in calls:
        first, last, length, count = _SONGS[name]
        samples = round(length * rng.uniform(0.85, 1.15) * rate)
        pitch = np.geomspace(first, last, samples) * rng.uniform(0.92, 1.08)
        note = np.sin(2 * np.pi * np.cumsum(pitch) / rate) * np.hanning(samples)
        call = np.tile(np.pad(note, (0, samples // 2)), count) * rng.uniform(0.04, 0.3)
        place = sound[round(start * rate) :][: len(call)]
        place += call[: len(place)]
        spans.append((round(start, 3), round(start + len(place) / rate, 3), name))
    with wave.open(path, "wb") as file:
        file.setparams((1, 2, rate, size, "NONE", ""))
        file.writeframes((sound.clip(-1, 1) * 32767).astype("<i2").tobytes())
    return spans
