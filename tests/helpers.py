"""Tiny networks, easy data and fresh processes."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import kagkeras
from kagkeras.backend import keras

ROOT = Path(__file__).parents[1]
TINTS = {"blight": (170, 90, 60), "healthy": (70, 160, 70), "mosaic": (90, 90, 170)}
B0 = "tf_efficientnet_b0.ns_jft_in1k"


def tinted_photos(folder, count, seed=0, shape=(24, 24)):
    """Noise around one colour for each class, which any network can learn in a few steps."""
    rng = np.random.default_rng(seed)
    folder.mkdir(parents=True, exist_ok=True)
    labels = [list(TINTS)[i % 3] for i in range(count)]
    paths = [str(folder / f"{seed}_{i:03}.png") for i in range(count)]
    for path, label in zip(paths, labels, strict=True):
        pixels = TINTS[label] + rng.normal(0, 10, 3) + rng.normal(0, 25, (*shape, 3))
        Image.fromarray(pixels.clip(0, 255).astype("uint8")).save(path)
    return pd.DataFrame({"path": paths, "label": labels})


def tiny_backbone(*extra):
    def conv(filters, seed):
        start = keras.initializers.HeNormal(seed)
        return keras.layers.Conv2D(filters, 3, 2, activation="relu", kernel_initializer=start)

    scale = keras.layers.Rescaling(1 / 64, -2)
    return keras.Sequential([keras.Input((None, None, 3)), scale, conv(8, 1), conv(16, 2), *extra])


def tiny_classifier(**params):
    small = {"image_size": 16, "epochs": 3, "batch_size": 8, "learning_rate": 1e-2}
    fixed = {"precision": "float32", "random_state": 0, "verbose": 0}
    params = {**small, **fixed, **params}
    return kagkeras.NoisyLeafClassifier(backbone=params.pop("backbone", tiny_backbone()), **params)


def same_weights(first, second):
    pairs = zip(first.get_weights(), second.get_weights(), strict=True)
    return all(np.array_equal(a, b) for a, b in pairs)


def run_python(code, *args, env=None, check=True):
    """Run code in a new interpreter. A value of None in ``env`` unsets the variable."""
    merged = {k: v for k, v in {**os.environ, **(env or {})}.items() if v is not None}
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, args)]
    result = subprocess.run(command, capture_output=True, text=True, env=merged, cwd=ROOT)
    assert not check or result.returncode == 0, result.stderr[-3000:]
    return result
