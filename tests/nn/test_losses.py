import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import softmax

from kagkeras.backend import keras, tf
from kagkeras.errors import InputError
from kagkeras.losses import BiTemperedLoss
from kagkeras.nn.losses import FocalCosineLoss, SymmetricCrossEntropy, cross_entropy
from kagkeras.nn.tempered import TemperedSoftmax


def papers_softmax(logits, t):
    def exp_t(x):
        return np.exp(x) if t == 1 else (1 + (1 - t) * x) ** (1 / (1 - t))

    top = logits.max()
    return exp_t(logits - brentq(lambda z: exp_t(logits - z).sum() - 1, top, top + 1e3, xtol=1e-14))


def papers_loss(y, logits, t1, t2):
    def log_t(x):
        return np.log(x) if t1 == 1 else (x ** (1 - t1) - 1) / (1 - t1)

    p = papers_softmax(logits, t2)
    return np.sum(y * (log_t(y) - log_t(p)) - (y ** (2 - t1) - p ** (2 - t1)) / (2 - t1))


@pytest.mark.parametrize(("t1", "t2"), [(0.6, 1.2), (0.2, 2.0), (1.0, 1.4), (0.8, 1.0)])
@pytest.mark.parametrize("seed", range(3))
def test_value_gradient_and_probabilities_follow_the_paper(t1, t2, seed):
    rng = np.random.default_rng(seed)
    y, logits = rng.dirichlet(np.ones(5)), rng.normal(0, 3, 5)
    variable = tf.Variable(logits[None], dtype="float32")
    with tf.GradientTape() as tape:
        value = BiTemperedLoss(t1, t2, 0, iterations=30)(y[None], variable)
    slopes = [
        (papers_loss(y, logits + step, t1, t2) - papers_loss(y, logits - step, t1, t2)) / 2e-5
        for step in np.eye(5) * 1e-5
    ]
    assert float(value) == pytest.approx(papers_loss(y, logits, t1, t2), abs=1e-4)
    np.testing.assert_allclose(tape.gradient(value, variable)[0], slopes, atol=1e-4)
    np.testing.assert_allclose(
        TemperedSoftmax(t2, 30)(logits), papers_softmax(logits, t2), atol=1e-5
    )


def test_it_is_cross_entropy_at_temperatures_of_one():
    y, logits = np.eye(4), np.random.default_rng(0).normal(0, 3, (4, 4))
    expected = keras.losses.CategoricalCrossentropy(from_logits=True)(y, logits)
    assert float(BiTemperedLoss(1, 1, 0)(y, logits)) == pytest.approx(float(expected), rel=1e-5)


def test_smoothing_hands_its_share_to_the_other_classes():
    logits = np.array([[1.0, -2.0, 0.5]])
    smoothed = BiTemperedLoss(label_smoothing=0.1)(np.array([[1.0, 0, 0]]), logits)
    by_hand = BiTemperedLoss(label_smoothing=0)(np.array([[0.9, 0.05, 0.05]]), logits)
    assert float(smoothed) == pytest.approx(float(by_hand), rel=1e-5)


@pytest.mark.parametrize("t2", [1.0, 1.2])
def test_extreme_half_precision_logits_give_a_finite_float32_loss(t2):
    logits = tf.Variable([[6e4, -6e4, 0]], dtype="float16")
    with tf.GradientTape() as tape:
        value = BiTemperedLoss(0.6, t2, 0)(np.array([[0.0, 1, 0]]), logits)
    assert value.dtype == tf.float32 and 1 < float(value) < 3
    assert np.isfinite(tape.gradient(value, logits)).all()


def test_config_and_bad_temperatures():
    loss = BiTemperedLoss(0.3, 1.5, 0.2, 7)
    assert BiTemperedLoss.from_config(loss.get_config()).get_config() == loss.get_config()
    with pytest.raises(InputError, match="t2 must be"):
        BiTemperedLoss(t2=0.5)


def test_focal_cosine_and_symmetric_cross_entropy_follow_their_papers():
    rng = np.random.default_rng(0)
    logits, classes = rng.normal(0, 2, (6, 4)).astype("float32"), rng.integers(4, size=6)
    targets, own = np.eye(4, dtype="float32")[classes], (np.arange(6), classes)
    unit = logits / np.linalg.norm(logits, axis=1, keepdims=True)
    p = softmax(unit, axis=1)[own]
    expected = 1 - unit[own] - 0.1 * (1 - p) ** 2 * np.log(p)
    np.testing.assert_allclose(
        FocalCosineLoss(reduction=None)(targets, logits), expected, rtol=1e-5
    )
    p = softmax(logits, axis=1)[own]
    expected = -0.5 * np.log(p) + 2 * 4 * (1 - p)
    loss = SymmetricCrossEntropy.from_config(
        SymmetricCrossEntropy(0.5, 2, reduction=None).get_config()
    )
    np.testing.assert_allclose(loss(targets, logits), expected, rtol=1e-5)


def test_cross_entropy_has_the_right_slope_for_targets_that_do_not_sum_to_one():
    targets, logits = np.float32([[0.42, 0.21, 0, 1]]), tf.constant([[0.3, -1, 2, 0.5]])
    with tf.GradientTape() as tape:
        tape.watch(logits)
        loss = cross_entropy(targets, logits)
    expected = targets.sum() * softmax(logits) - targets
    np.testing.assert_allclose(tape.gradient(loss, logits), expected, rtol=1e-5)
