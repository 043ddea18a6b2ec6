import colorsys

import numpy as np
import pytest

import kagkeras

PHOTO = np.random.default_rng(0).integers(60, 196, (40, 40, 3), dtype="uint8")


def draws(step, pixels=PHOTO):
    before = pixels.copy()
    results = np.stack([step.apply(pixels, 40, np.random.default_rng(seed)) for seed in range(60)])
    assert results.dtype == np.uint8 and np.array_equal(pixels, before)
    return results


def test_affine_mirrors_only_when_asked():
    left_lit = np.tile(np.repeat(np.uint8([255, 0]), 20)[:, None], (40, 1, 3))
    mirrored = [
        (draws(kagkeras.RandomAffine(flip=flip), left_lit)[:, 20, 2, 0] < 128).mean()
        for flip in (False, True)
    ]
    assert mirrored[0] == 0 and 0.3 < mirrored[1] < 0.7
    still = kagkeras.RandomAffine(rotation=0, shear=0, scale=1, stretch=1, shift=0)
    assert (draws(still) == PHOTO).all()


@pytest.mark.parametrize(("motion", "lit"), [(0, 9), (1, 3)])
def test_blur_spreads_a_point_over_a_square_or_a_line(motion, lit):
    point = np.zeros_like(PHOTO)
    point[20, 20] = 180
    results = draws(kagkeras.RandomBlur(share=1, motion=motion), point)[..., 0]
    assert ((results > 0).sum(axis=(1, 2)) == lit).all() and (results.sum(axis=(1, 2)) == 180).all()


def test_flips_can_be_turned_off_one_by_one():
    mirrors = {
        view.tobytes() for view in draws(kagkeras.RandomFlip(transpose=False, vertical=False))
    }
    assert mirrors == {PHOTO.tobytes(), PHOTO[:, ::-1].tobytes()}
    assert len({view.tobytes() for view in draws(kagkeras.RandomFlip())}) == 8


def test_colour_shifts_are_even_over_the_photo_and_within_their_limits():
    shifts = draws(kagkeras.RandomRGBShift(level=15)) - PHOTO.astype(int)
    assert not np.ptp(shifts, axis=(1, 2)).any() and 13 <= np.abs(shifts).max() <= 15
    red = np.full((4, 4, 3), (200, 40, 40), "uint8")
    turned = draws(kagkeras.RandomHSV(hue=30, saturation=0, value=0), red)[:, 0, 0] / 255
    hues = (np.array([colorsys.rgb_to_hsv(*pixel)[0] for pixel in turned]) * 360 + 180) % 360 - 180
    assert (
        -31 < hues.min() < -24 and 24 < hues.max() < 31 and (turned.max(axis=1) == 200 / 255).all()
    )


def test_holes_have_their_size_and_a_distorted_grid_keeps_its_order_and_edges():
    white = np.full_like(PHOTO, 255)
    for step, most in ((kagkeras.Cutout(share=1), 144), (kagkeras.CoarseDropout(share=1), 32)):
        holes = (draws(step, white) == 128)[..., 0].sum(axis=(1, 2))
        assert holes.max() == most and holes.min() > 0
    ramp = np.tile(np.arange(0, 240, 6, dtype="uint8")[:, None], (40, 1, 3))
    rows = draws(kagkeras.GridDistortion(share=1), ramp)[:, 20, :, 0].astype(int)
    assert (
        (np.diff(rows) > 0).all()
        and (rows[:, [0, -1]] == [0, 234]).all()
        and np.ptp(rows[:, 20]) > 12
    )


def test_noise_has_no_bias_and_touches_its_share():
    changes = draws(kagkeras.RandomNoise(share=0.5, level=10)) - PHOTO.astype(float)
    assert abs(changes.mean()) < 0.1 and 8 < changes.std(axis=(1, 2, 3)).max() < 10.5
    assert 0.3 < changes.any(axis=(1, 2, 3)).mean() < 0.7


def test_colour_makes_its_share_grey_and_scales_the_rest():
    spread = np.ptp(draws(kagkeras.RandomColour(saturation=0.3)), axis=3).mean(axis=(1, 2))
    gains = spread[spread > 0] / np.ptp(PHOTO, axis=2).mean()
    assert 20 < len(gains) < 40 and 0.69 < gains.min() < 0.85 and 1.15 < gains.max() < 1.31
