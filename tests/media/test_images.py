import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, ImageCms

from kagkeras import read_image
from kagkeras.errors import MediaError
from kagkeras.media.images import read_square, upright_size
from kagkeras.media.photo_cache import PhotoCache
from kagkeras.media.views import view

# Four coloured quarters, so that any turn, flip or swap of channels shows.
QUARTERS = np.array([[[220, 30, 30], [30, 200, 30]], [[30, 30, 210], [230, 220, 40]]], "uint8")
PICTURE = QUARTERS.repeat(32, 0).repeat(48, 1)
GREY = np.repeat(PICTURE[..., :1], 3, axis=2)


def assert_shows(path, expected, tolerance=3):
    pixels = read_image(path)
    assert pixels.dtype == np.uint8 and pixels.shape == expected.shape
    assert np.abs(pixels.astype(int) - expected).mean() < tolerance


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("葉 é.JPG", "RGB"),
        ("a.jpg", "CMYK"),
        ("a.png", "P"),
        ("a.png", "RGBA"),
        ("a.webp", "RGB"),
        ("a.TIFF", "CMYK"),
        ("a.tif", "RGBA"),
        ("a.bmp", "P"),
        ("a.bmp", "RGB"),
    ],
)
def test_colour_modes(tmp_path, name, mode):
    Image.fromarray(PICTURE).convert(mode, palette=Image.Palette.ADAPTIVE).save(tmp_path / name)
    assert_shows(tmp_path / name, PICTURE)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("expected", [GREY, PICTURE])
def test_sixteen_bits(tmp_path, suffix, expected):
    stored = expected[..., 0] if expected is GREY else expected[..., ::-1]
    cv2.imwrite(tmp_path / f"a.{suffix}", stored.astype("uint16") * 257)
    assert_shows(tmp_path / f"a.{suffix}", expected, 0.01)


def test_grey_and_floating_point(tmp_path):
    for name, stored in [("a.jpg", GREY[..., 0]), ("a.tif", GREY[..., 0] / np.float32(255))]:
        Image.fromarray(stored).save(tmp_path / name)
        assert_shows(tmp_path / name, GREY)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparency_shows_white(tmp_path, mode):
    alpha = np.where(np.arange(96) < 48, 0, 255).astype("uint8")[None].repeat(64, 0)
    image = Image.fromarray(np.dstack([GREY, alpha]))
    (image.quantize() if mode == "P" else image.convert(mode)).save(tmp_path / "a.png")
    assert_shows(tmp_path / "a.png", np.where(alpha[..., None], GREY, 255))


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(tmp_path, suffix, orientation):
    swapped = PICTURE.swapaxes(0, 1)
    stored = [
        *(PICTURE, PICTURE[:, ::-1], PICTURE[::-1, ::-1], PICTURE[::-1]),
        *(swapped, np.rot90(PICTURE), swapped[::-1, ::-1], np.rot90(PICTURE, -1)),
    ][orientation - 1]
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(stored).save(tmp_path / f"a.{suffix}", exif=exif)
    assert_shows(tmp_path / f"a.{suffix}", PICTURE)


def test_a_colour_profile_is_applied_and_a_broken_one_ignored(tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    renamed = profile.replace("sRGB".encode("utf-16-be"), "swap".encode("utf-16-be"))
    swapped = renamed.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    for data, expected in [(swapped, PICTURE[..., ::-1]), (b"rubbish", PICTURE)]:
        Image.fromarray(PICTURE).save(tmp_path / "a.png", icc_profile=data)
        assert_shows(tmp_path / "a.png", expected)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "bmp"])
def test_a_file_cut_anywhere_is_refused(tmp_path, suffix):
    rng = np.random.default_rng(0)
    file = tmp_path / f"a.{suffix}"
    Image.fromarray(rng.integers(0, 256, (64, 64, 3), "uint8")).save(file)
    whole = file.read_bytes()
    for length in [0, *rng.integers(1, len(whole) - 50, 20)]:
        file.write_bytes(whole[:length])
        with pytest.raises(MediaError, match=f"a.{suffix}"):
            read_image(file)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [11_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT"))
    with pytest.raises(MediaError, match="limit of 120,000,000 pixels"):
        read_image(tmp_path / "a.png")


def test_a_large_jpeg_is_decoded_small_and_cached_small(tmp_path):
    large, small = str(tmp_path / "large.jpg"), str(tmp_path / "small.jpg")
    Image.fromarray(PICTURE.repeat(16, 0).repeat(16, 1)).save(large)
    Image.fromarray(PICTURE).save(small)
    assert read_image(large, at_least=200).shape == (256, 384, 3)
    assert (
        np.abs(read_square(large, 64).astype(int) - QUARTERS.repeat(32, 0).repeat(32, 1)).mean() < 2
    )
    with PhotoCache(43) as cache:
        copy = cache.add(large)
        assert_shows(copy, PICTURE)
        assert cache.add(small) == small
    assert not Path(copy).exists()


def test_the_eight_views_are_all_the_symmetries_of_a_square():
    turns = [np.rot90(side, k) for side in (QUARTERS, QUARTERS[::-1]) for k in range(4)]
    assert {view(QUARTERS, n).tobytes() for n in range(8)} == {turn.tobytes() for turn in turns}
    assert view(QUARTERS, 0) is QUARTERS


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_a_box_is_in_pixels_of_the_upright_photo(tmp_path, suffix, orientation):
    y, x = np.mgrid[:320, :480]
    exif, path = Image.Exif(), tmp_path / f"photo.{suffix}"
    exif[274] = orientation
    Image.fromarray(np.dstack([x // 2, y // 2, 0 * x]).astype("uint8")).save(path, exif=exif)
    whole = read_image(path)
    assert upright_size(path) == whole.shape[1::-1]
    np.testing.assert_array_equal(read_image(path, box=(-5, 40, 200, 120)), whole[40:120, :200])
    small = read_image(path, box=(120, 40, 200, 120), at_least=20)
    assert small.shape[:2] == ((20, 20) if suffix == "jpg" else (80, 80))
    assert np.abs(small.mean(axis=(0, 1)) - whole[40:120, 120:200].mean(axis=(0, 1))).max() < 1.5
