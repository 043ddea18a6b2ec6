import numpy as np
import pytest
from scipy.special import log_softmax, softmax

from kagkeras.backend import ops, tf
from kagkeras.losses import ArcFaceLoss
from kagkeras.nn.embedding import AttentionPooling, Centres, GeMPooling
from kagkeras.nn.margins import focal_loss

rng = np.random.default_rng(0)


def test_arcface_adds_each_class_its_margin():
    angles, classes, margins = rng.uniform(0.2, 2, (6, 3)), np.arange(6) % 3, [0.1, 0.3, 0.5]
    logits = 25 * np.cos(angles + np.eye(3)[classes] * margins)
    expected = -log_softmax(logits, axis=1)[np.arange(6), classes].mean()
    loss = ArcFaceLoss.from_config(ArcFaceLoss(25, margins).get_config())
    assert float(loss(classes, np.cos(angles))) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_arcface_is_finite_and_never_rewards_moving_away(dtype):
    own = np.linspace(-1, 1, 41)
    cosines = ops.cast(np.c_[own, np.full(41, 0.9)], dtype)
    with tf.GradientTape() as tape:
        tape.watch(cosines)
        losses = ArcFaceLoss(reduction=None)(np.zeros(41), cosines)
    slopes = np.float32(tape.gradient(losses, cosines))
    assert np.isfinite(slopes).all() and (slopes[:, 0] <= 0).all() and (np.diff(losses) < 0).all()


def test_focal_loss_follows_its_formula_and_skips_unknown_species():
    logits = rng.normal(size=(3, 4)).astype("float32")
    p = softmax(logits, axis=1)[[0, 1], [2, 0]]
    expected = [*(-((1 - p) ** 2) * np.log(p)), 0]
    np.testing.assert_allclose(focal_loss(np.array([2, 0, -1]), logits), expected, rtol=1e-5)


def test_poolings_follow_their_formulas():
    maps = rng.uniform(0.1, 2, (2, 3, 4, 9)).astype("float32")
    flat = maps.reshape(2, 12, 9)
    weights = softmax(np.einsum("bpc,bc->bp", flat, flat.mean(axis=1)) / 3, axis=1)
    for x in (maps, flat):
        np.testing.assert_allclose(
            AttentionPooling()(x), np.einsum("bp,bpc->bc", weights, flat), rtol=1e-5
        )
        np.testing.assert_allclose(GeMPooling()(x), np.cbrt((flat**3).mean(axis=1)), rtol=1e-5)


def test_the_nearest_sub_centre_counts():
    layer = Centres(2, 2)
    layer.build((None, 2))
    layer.centres.assign([[[3, 0], [0, 5]], [[-1, 0], [1, 1]]])
    np.testing.assert_allclose(layer(np.float32([[0, 1]])), [[1, 0.5**0.5]], rtol=1e-5)
