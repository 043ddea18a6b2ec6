"""Easy recordings, and a tiny detector for them."""

import numpy as np
import pandas as pd
import soundfile

import kagkeras
from kagkeras.backend import keras

RATE = 16_000


def sound(kind, seconds, rng):
    """Hiss, with level pips for a whistler or clicks for a clicker."""
    t = np.arange(round(seconds * RATE)) / RATE
    signal = rng.normal(0, 0.003, len(t))
    if kind == "whistler":
        pitches = np.geomspace(400, 6000, 12) * rng.uniform(0.9, 1.1)
        pips = np.sin(np.pi * np.minimum(t % 1.0 / 0.4, 1)) ** 0.5
        signal += 0.03 * pips * sum(np.sin(2 * np.pi * f * t) for f in pitches)
    if kind == "clicker":
        signal += (t % rng.uniform(0.2, 0.3) < 0.01) * rng.normal(0, 0.3, len(t))
    return signal.clip(-1, 1)


def record(path, parts, seed=0):
    """A file made of (kind, seconds) parts."""
    rng = np.random.default_rng(seed)
    soundfile.write(path, np.concatenate([sound(*part, rng) for part in parts]), RATE)
    return str(path)


def easy_recordings(folder, count, seed=0, seconds=5):
    folder.mkdir(parents=True, exist_ok=True)
    labels = [("clicker", "whistler", "nocall")[i % 3] for i in range(count)]
    paths = [
        record(folder / f"{seed}_{i:03}.wav", [(label, seconds)], [seed, i])
        for i, label in enumerate(labels)
    ]
    return pd.DataFrame({"path": paths, "label": labels})


def tiny_sound_backbone():
    start = keras.initializers.HeNormal(1)
    return keras.Sequential(
        [
            keras.Input((None, None, 3)),
            keras.layers.Rescaling(1 / 24, -2),
            keras.layers.Conv2D(12, 5, 4, "same", activation="relu", kernel_initializer=start),
            keras.layers.MaxPooling2D(4, padding="same"),
            keras.layers.AveragePooling2D(2, padding="same"),
        ]
    )


def tiny_detector(**params):
    small = {"epochs": 3, "batch_size": 8, "learning_rate": 1e-2, "mixing": 0.1}
    fixed = {"precision": "float32", "random_state": 0, "verbose": 0}
    return kagkeras.BirdCallDetector(
        **{"backbone": tiny_sound_backbone(), **small, **fixed, **params}
    )


def score_table(values, classes, paths=("a.wav",)):
    """Rows of five seconds, shared equally among the paths."""
    rows = len(values) // len(paths)
    index = [(path, 5.0 * i, 5.0 * i + 5) for path in paths for i in range(rows)]
    return pd.DataFrame(
        values, pd.MultiIndex.from_tuples(index, names=["path", "start", "end"]), classes
    )
