"""The eight ways to lay a square photo on itself, for augmentation and test-time averaging."""

import cv2
import numpy as np

# (transpose, then reverse the rows, then reverse the columns). Each view is as unlike those
# before it as can be, so that the first few give most of the gain.
VIEWS = (
    (False, False, False),
    (True, True, True),
    (False, True, True),
    (True, False, False),
    (False, False, True),
    (False, True, False),
    (True, False, True),
    (True, True, False),
)
# For subjects that have an up and a down: the photo, then its mirror image.
UPRIGHT_VIEWS = (0, 4)

_FLIP_CODES = {(True, False): 0, (False, True): 1, (True, True): -1}


def view(pixels: np.ndarray, number: int) -> np.ndarray:
    """View ``number`` of a photo; 0 is the photo itself."""
    transpose, rows, columns = VIEWS[number]
    if transpose:
        pixels = cv2.transpose(pixels)
    return cv2.flip(pixels, _FLIP_CODES[rows, columns]) if rows or columns else pixels
