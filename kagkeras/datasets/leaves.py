"""Drawn photos of healthy and diseased leaves."""

import os

import cv2
import numpy as np
import pandas as pd
from PIL import Image

from kagkeras.datasets.drawing import CANVAS, mottled
from kagkeras.datasets.files import new_paths
from kagkeras.media.images import resize
from kagkeras.settings import integer, number

# Each disease's marks: colour, range of radii as shares of the side, range of counts.
_MARKS = {
    "healthy": ((0, 0, 0), (0.0, 0.0), (0, 1)),
    "leaf_spot": ((85, 55, 35), (0.025, 0.06), (2, 8)),
    "mildew": ((215, 225, 210), (0.03, 0.07), (2, 7)),
    "rust": ((205, 120, 30), (0.008, 0.02), (8, 40)),
}


def make_leaves(
    folder: str | os.PathLike[str],
    n_photos: int = 400,
    *,
    noise: float = 0.0,
    size: int = 224,
    random_state: int | None = None,
) -> pd.DataFrame:
    """Draw leaves that are healthy or have leaf spot, mildew or rust, and save them as JPEG.

    Parameters
    ----------
    folder : path
        Made if need be. A file that is already there is never overwritten.
    n_photos : int
    noise : float
        The share of labels that are changed to another class.
    size : int
        The side of each photo, in pixels.
    random_state : int or None

    Returns
    -------
    DataFrame with ``path``, ``label`` and ``true_label``.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     table = make_leaves(folder, 20, noise=0.25, size=32, random_state=0)
    >>> int((table.label != table.true_label).sum())
    5
    """
    integer(1).check("n_photos", n_photos)
    integer(8).check("size", size)
    number(0, 1).check("noise", noise)
    rng = np.random.default_rng(random_state)
    classes = np.array(list(_MARKS))
    truth = rng.permutation(n_photos) % len(classes)
    flipped = rng.permutation(n_photos) < round(noise * n_photos)
    given = (truth + flipped * rng.integers(1, len(classes), n_photos)) % len(classes)
    paths = new_paths(folder, "leaf_{:05}.jpg", n_photos)
    for path, disease in zip(paths, classes[truth], strict=True):
        pixels = resize(_draw(disease, rng), size, size)
        Image.fromarray(pixels).save(path, quality=90)
    return pd.DataFrame({"path": paths, "label": classes[given], "true_label": classes[truth]})


def _draw(disease: str, rng: np.random.Generator) -> np.ndarray:
    """A leaf, drawn upright on its own layer and then turned, on soil."""
    green = np.array([70, 135, 55]) + rng.normal(0, 12, 3)
    leaf = mottled(green, 12, rng)
    middle = CANVAS // 2
    vein = (green + 35).tolist()
    cv2.line(leaf, (middle, 0), (middle, CANVAS), vein, 2, cv2.LINE_AA)
    for y in range(50, CANVAS + 40, int(rng.integers(22, 34))):
        for edge in (0, CANVAS):
            cv2.line(leaf, (middle, y), (edge, y - 80), vein, 1, cv2.LINE_AA)
    colour, radii, counts = _MARKS[disease]
    for _ in range(rng.integers(*counts)):
        centre = (middle + rng.uniform(-1, 1, 2) * (50, 75)).astype(int).tolist()
        axes = np.ceil(rng.uniform(*radii, 2) * CANVAS).astype(int).tolist()
        shade = (colour + rng.normal(0, 10, 3)).tolist()
        cv2.ellipse(leaf, centre, axes, rng.uniform(0, 180), 0, 360, shade, -1, cv2.LINE_AA)

    along = np.linspace(0, 1, CANVAS)[:, None]
    half_width = rng.uniform(75, 105) * np.sin(np.pi * along**1.3).clip(0) ** 0.8
    outline = (half_width - np.abs(np.arange(CANVAS) - middle)).clip(0, 1).astype(np.float32)
    pose = cv2.getRotationMatrix2D((middle, middle), rng.uniform(0, 360), rng.uniform(0.85, 1.15))
    pose[:, 2] += rng.uniform(-15, 15, 2)
    leaf, outline = (cv2.warpAffine(x, pose, (CANVAS, CANVAS)) for x in (leaf, outline))
    soil = mottled(np.array([115, 90, 70]) + rng.normal(0, 10, 3), 22, rng)
    photo = cv2.blendLinear(leaf, soil, outline, 1 - outline)
    return cv2.convertScaleAbs(photo, alpha=rng.uniform(0.75, 1.2))
