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


def test_noise_has_no_bias_and_touches_its_share():
    changes = draws(kagkeras.RandomNoise(share=0.5, level=10)) - PHOTO.astype(float)
    assert abs(changes.mean()) < 0.1 and 8 < changes.std(axis=(1, 2, 3)).max() < 10.5
    assert 0.3 < changes.any(axis=(1, 2, 3)).mean() < 0.7


def test_colour_makes_its_share_grey_and_scales_the_rest():
    spread = np.ptp(draws(kagkeras.RandomColour(saturation=0.3)), axis=3).mean(axis=(1, 2))
    gains = spread[spread > 0] / np.ptp(PHOTO, axis=2).mean()
    assert 20 < len(gains) < 40 and 0.69 < gains.min() < 0.85 and 1.15 < gains.max() < 1.31
