"""Small copies of large photos, so that a fit decodes each original only once."""

import math
import tempfile
from typing import Self

from PIL import Image

from kagkeras.media.images import Box, read_image, reading_size, resize, upright_size


class PhotoCache:
    """A temporary folder of copies for a network of this ``size``. Use it in a ``with`` block."""

    def __init__(self, size: int) -> None:
        self._side = reading_size(size)
        self._folder = tempfile.TemporaryDirectory(prefix="kagkeras-")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._folder.cleanup()

    def add(self, path: str, box: Box | None = None) -> str:
        """Decode the photo, which checks it, and return the path to read it or its box from."""
        pixels = read_image(path, at_least=self._side, box=box)
        scale = min(1, self._side / min(pixels.shape[:2]))
        height, width = (round(side * scale) for side in pixels.shape[:2])
        if box is None and math.prod(upright_size(path)) < 2 * height * width:
            return path
        with tempfile.NamedTemporaryFile(dir=self._folder.name, delete=False) as file:
            small = Image.fromarray(resize(pixels, height, width))
            small.save(file, "JPEG", quality=98, subsampling=0)
        return file.name
