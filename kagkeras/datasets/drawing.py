"""What drawn pictures share."""

import cv2
import numpy as np

CANVAS = 256


def mottled(colour: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    """A square of one colour, with blotches at three scales."""
    shades = sum(
        cv2.resize(rng.normal(0, strength / 2, (cells, cells)), (CANVAS, CANVAS))
        for cells in (5, 20, 90)
    )
    return (np.asarray(shades)[..., None] + colour).clip(0, 255).astype(np.uint8)
