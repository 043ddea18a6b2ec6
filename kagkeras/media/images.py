"""Read a photo as a viewer shows it."""

import io
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache

import cv2
import numpy as np
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from kagkeras.errors import MediaError
from kagkeras.paths import expanded

MAX_PIXELS = 120_000_000

Box = tuple[float, float, float, float]

_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP")
# HEIC and AVIF are listed so that a folder of them is refused, not silently passed over.
SUFFIXES = frozenset(
    [".jpg", ".jpeg", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".heic", ".avif"]
)
_TOO_LARGE = f"more than the limit of {MAX_PIXELS:,} pixels"
_TIFF_BITS_PER_SAMPLE, _ORIENTATION = 258, 274


def read_image(
    path: str | os.PathLike[str], *, at_least: int | None = None, box: Box | None = None
) -> np.ndarray:
    """The upright photo as 8-bit sRGB, of shape (height, width, 3). Transparency shows white.

    ``box`` keeps only that part: x_min, y_min, x_max and y_max, in pixels of the upright photo.
    A JPEG is decoded at 1/2, 1/4 or 1/8 scale if both sides keep ``at_least`` pixels.
    Raises `MediaError` for anything that can't be read whole.
    """
    return read_parts(path, [(box, at_least)])[0]


def read_parts(
    path: str | os.PathLike[str], parts: Sequence[tuple[Box | None, int | None]]
) -> list[np.ndarray]:
    """`read_image` for several boxes and sizes, from one decoding at the finest scale of any."""
    with _opened(path) as image:
        stored = image.size
        boxes = [
            None if box is None else box_inside(path, box, _upright_size(image)) for box, _ in parts
        ]
        sides = [
            min(stored) if box is None else min(box[2] - box[0], box[3] - box[1]) for box in boxes
        ]
        coarsest = min(
            side // least if least else 1 for side, (_, least) in zip(sides, parts, strict=True)
        )
        if coarsest > 1:
            image.draft(
                None, (max(1, int(stored[0] // coarsest)), max(1, int(stored[1] // coarsest)))
            )
        shrink = round(max(stored) / max(image.size))
        ImageOps.exif_transpose(image, in_place=True)
        pixels = np.asarray(_as_srgb(image))

    def cut(box: Box) -> np.ndarray:
        left, top, right, bottom = (edge / shrink for edge in box)
        return pixels[int(top) : math.ceil(bottom), int(left) : math.ceil(right)].copy()

    return [pixels if box is None else cut(box) for box in boxes]


def central_square(pixels: np.ndarray, share: float | None) -> np.ndarray:
    """The square in the middle whose side is this share of the shorter one. None keeps all."""
    if share is None:
        return pixels
    side = max(1, int(min(pixels.shape[:2]) * share))
    top, left = ((length - side) // 2 for length in pixels.shape[:2])
    return pixels[top : top + side, left : left + side]


def upright_size(path: str | os.PathLike[str]) -> tuple[int, int]:
    """Width and height, from the header."""
    with _opened(path) as image:
        return _upright_size(image)


def box_inside(path: str | os.PathLike[str], box: Box, size: tuple[int, int]) -> Box:
    """The part of a box that is in the photo. One that is mostly outside was drawn on another."""
    left, top = max(box[0], 0), max(box[1], 0)
    right, bottom = min(box[2], size[0]), min(box[3], size[1])
    inside = max(right - left, 0) * max(bottom - top, 0)
    if not inside or inside < (box[2] - box[0]) * (box[3] - box[1]) / 2:
        edges = ", ".join(f"{edge:g}" for edge in box)
        reason = f"the box {edges} is mostly outside its {size[0]} x {size[1]} pixels"
        raise MediaError(os.fspath(path), reason)
    return left, top, right, bottom


def resize(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    """Shrink each side that is too long by area, then stretch each short one bilinearly."""
    shrunk = (min(height, pixels.shape[0]), min(width, pixels.shape[1]))
    if shrunk != pixels.shape[:2]:
        pixels = cv2.resize(pixels, shrunk[::-1], interpolation=cv2.INTER_AREA)
    if shrunk != (height, width):
        pixels = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR)
    return pixels


def reading_size(size: int) -> int:
    """The pixels to keep of a photo that will be cropped and resized to this side."""
    return size * 3 // 2


def read_square(path: str | os.PathLike[str], size: int) -> np.ndarray:
    """The whole photo, resized to ``size`` by ``size``."""
    return resize(read_image(path, at_least=reading_size(size)), size, size)


def _upright_size(image: Image.Image) -> tuple[int, int]:
    # Pillow gives a TIFF's size upright already.
    turned = image.format != "TIFF" and image.getexif().get(_ORIENTATION) in (5, 6, 7, 8)
    return (image.height, image.width) if turned else image.size


@contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[Image.Image]:
    """The image with only its header read. Any failure inside becomes a `MediaError`."""
    try:
        with (
            expanded(path).open("rb") as file,
            Image.open(file, formats=_FORMATS) as image,
        ):
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except (MemoryError, MediaError):
        raise
    except Exception as error:  # decoders raise many types on damaged data
        raise MediaError(os.fspath(path), _reason(error)) from error


def _reason(error: Exception) -> str:
    if isinstance(error, FileNotFoundError):
        return "missing"
    if isinstance(error, Image.DecompressionBombError):
        return _TOO_LARGE
    if isinstance(error, UnidentifiedImageError):
        return "not a JPEG, PNG, WebP, TIFF or BMP image"
    if "truncated" in str(error).lower():
        return "truncated"
    return getattr(error, "strerror", None) or f"can't be decoded: {error}"


def _as_srgb(image: Image.Image) -> Image.Image:
    profile = image.info.get("icc_profile")
    if image.mode.startswith(("I", "F")):
        image = _as_8_bit(image)
    alpha = None
    if image.has_transparency_data:
        alpha = image.convert("RGBA").getchannel("A")
    if image.mode not in ("RGB", "CMYK", "L"):
        image = image.convert("L" if image.mode == "LA" else "RGBA" if alpha else "RGB")
        image = image.convert("RGB") if image.mode == "RGBA" else image
    transform = _to_srgb(profile, image.mode) if profile else None
    if transform:
        image = transform.apply(image)
    if image.mode != "RGB":
        image = image.convert("RGB")
    if alpha:
        image = Image.composite(image, Image.new("RGB", image.size, "white"), alpha)
    return image


def _as_8_bit(image: Image.Image) -> Image.Image:
    """Scale deep grey by its type's range. Pillow's own conversion would clip it to white."""
    values = np.asarray(image, dtype=np.float32)
    if image.mode.startswith("I;16"):
        bits = getattr(image, "tag_v2", {}).get(_TIFF_BITS_PER_SAMPLE, (16,))[0]
        values = values / (2**bits - 1)
    elif image.mode == "I" or not (values.min() >= 0 and values.max() <= 1):
        raise ValueError("its pixels are signed, 32-bit or outside 0 to 1; save it as 8 or 16 bits")
    return Image.fromarray(np.rint(values * 255).astype(np.uint8))


@lru_cache(maxsize=16)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for a profile that is sRGB already, or that is unusable, which viewers ignore too."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if ImageCms.getProfileDescription(source).startswith("sRGB"):
            return None
        # Without its cache, a transform can be shared between threads.
        return ImageCms.buildTransform(
            source, ImageCms.createProfile("sRGB"), mode, "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except (OSError, ImageCms.PyCMSError):
        return None
