"""Animals and boxes that a tiny network can learn."""

import itertools

import numpy as np
import pandas as pd
from PIL import Image

import kagkeras
from kagkeras.backend import keras
from tests.helpers import tiny_backbone

BOX = ["x_min", "y_min", "x_max", "y_max"]
FIXED = {"precision": "float32", "random_state": 0, "verbose": 0}
_GRID = np.array([c for c in itertools.product((40, 128, 216), repeat=3) if len(set(c)) > 1])
COATS = np.delete(_GRID[np.random.default_rng(0).permutation(len(_GRID))], 13, axis=0)


def coat(animal, shape, rng):
    pixels = COATS[animal] + rng.normal(0, 3, 3) + rng.normal(0, 10, (*shape, 3))
    return pixels.clip(0, 255).astype("uint8")


def tinted_animals(folder, count, seed=0, animals=3):
    """Each animal is one colour."""
    rng = np.random.default_rng(seed)
    folder.mkdir(parents=True, exist_ok=True)
    paths = [str(folder / f"{seed}_{i:03}.png") for i in range(count)]
    for i, path in enumerate(paths):
        Image.fromarray(coat(i % animals, (24, 24), rng)).save(path)
    return pd.DataFrame({"path": paths, "individual": [f"a{i % animals:02}" for i in range(count)]})


def white_squares(folder, count, seed=0):
    """One of three animals, as a bright patch somewhere in a dark photo that is wider than tall."""
    rng, rows = np.random.default_rng(seed), []
    folder.mkdir(parents=True, exist_ok=True)
    for i in range(count):
        pixels = rng.integers(0, 20, (48, 96, 3), dtype="uint8")
        width, height = rng.integers(30, 40), rng.integers(16, 22)
        x, y = rng.integers(96 - width), rng.integers(48 - height)
        pixels[y : y + height, x : x + width] = coat(i % 3, (height, width), rng)
        rows.append(
            (str(folder / f"{seed}_{i:03}.png"), f"a{i % 3:02}", x, y, x + width, y + height)
        )
        Image.fromarray(pixels).save(rows[-1][0])
    return pd.DataFrame(rows, columns=["path", "individual", *BOX])


def tiny_matcher(**params):
    small = {"image_size": 16, "epochs": 3, "batch_size": 8, "learning_rate": 1e-2}
    small |= {"backbone": tiny_backbone(), "dimensions": 16, "augment": None, "dropout": 0.0}
    return kagkeras.IndividualMatcher(**small | FIXED | params)


def tiny_cropper(**params):
    small = {"backbone": padded_backbone(), "image_size": 32, "epochs": 20, "learning_rate": 1e-2}
    return kagkeras.BoxCropper(**small | FIXED | params)


def padded_backbone():
    def conv(filters, stride, seed):
        start = keras.initializers.HeNormal(seed)
        return keras.layers.Conv2D(
            filters, 5, stride, "same", activation="relu", kernel_initializer=start
        )

    scale = keras.layers.Rescaling(1 / 128)
    return keras.Sequential([keras.Input((None, None, 3)), scale, conv(8, 2, 1), conv(16, 2, 2)])
