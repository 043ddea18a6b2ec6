"""Drawn photos of spotted fish, each with a pattern of its own."""

import os

import cv2
import numpy as np
import pandas as pd
from PIL import Image

from kagkeras.datasets.drawing import CANVAS, mottled
from kagkeras.datasets.files import new_paths
from kagkeras.settings import integer

_BODIES = {"amber_grouper": (205, 160, 80), "silver_trout": (185, 190, 195)}
_BOX = ["x_min", "y_min", "x_max", "y_max"]


def make_individuals(
    folder: str | os.PathLike[str],
    n_animals: int = 30,
    photos_each: int = 8,
    *,
    random_state: int | None = None,
) -> pd.DataFrame:
    """Draw fish in open water, and save them as JPEG.

    A fish's pattern depends on its number alone, so a second call with more animals gives new
    photos of the same fish, and some strangers.

    Parameters
    ----------
    folder : path
        Made if need be. A file that is already there is never overwritten.
    n_animals, photos_each : int
    random_state : int or None
        Sets the pose, light and water of each photo.

    Returns
    -------
    DataFrame with ``path``, ``individual``, ``species``, ``x_min``, ``y_min``, ``x_max`` and
    ``y_max``.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     make_individuals(folder, 2, 2, random_state=0)["individual"].tolist()
    ['fish_000', 'fish_000', 'fish_001', 'fish_001']
    """
    integer(1).check("n_animals", n_animals)
    integer(1).check("photos_each", photos_each)
    rng, rows = np.random.default_rng(random_state), []
    for number, path in enumerate(new_paths(folder, "fish_{:05}.jpg", n_animals * photos_each)):
        animal = number // photos_each
        species = list(_BODIES)[animal % len(_BODIES)]
        pixels, box = _photograph(*_fish(animal, species), rng)
        Image.fromarray(pixels).save(path, quality=90)
        rows.append((path, f"fish_{animal:03}", species, *box))
    return pd.DataFrame(rows, columns=["path", "individual", "species", *_BOX])


def _fish(number: int, species: str) -> tuple[np.ndarray, np.ndarray]:
    """The skin, and the outline that it is cut to."""
    rng, middle = np.random.default_rng(number), CANVAS // 2
    skin = mottled(np.array(_BODIES[species]), 8, rng)
    for _ in range(rng.integers(5, 12)):
        centre = (middle + rng.uniform(-1, 1, 2) * (80, 40)).astype(int).tolist()
        axes = rng.integers(5, 22, 2).tolist()
        cv2.ellipse(skin, centre, axes, rng.uniform(0, 180), 0, 360, (40, 35, 30), -1, cv2.LINE_AA)
    outline = np.zeros((CANVAS, CANVAS), np.float32)
    cv2.ellipse(outline, (middle - 10, middle), (100, 55), 0, 0, 360, (1,), -1)
    cv2.fillConvexPoly(outline, np.array([[200, middle], [245, 85], [245, 171]]), (1,))
    return skin, outline


def _photograph(
    skin: np.ndarray, outline: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, tuple[int, ...]]:
    scale = rng.uniform(0.4, 0.75)
    pose = cv2.getRotationMatrix2D((CANVAS / 2, CANVAS / 2), rng.uniform(-15, 15), scale)
    pose[:, 2] += rng.uniform(-1, 1, 2) * (1 - scale) * CANVAS * 0.45
    skin, outline = (cv2.warpAffine(x, pose, (CANVAS, CANVAS)) for x in (skin, outline))
    water = mottled(np.array([45, 95, 125]) + rng.normal(0, 10, 3), 18, rng)
    photo = cv2.blendLinear(skin, water, outline, 1 - outline)
    left, top, width, height = cv2.boundingRect((outline > 0.5).astype(np.uint8))
    lit = cv2.convertScaleAbs(photo, alpha=rng.uniform(0.75, 1.2))
    return lit, (left, top, left + width, top + height)
