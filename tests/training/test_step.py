import numpy as np
import pytest

import kagkeras
from kagkeras.backend import keras, ops
from kagkeras.training.ranger import Ranger
from kagkeras.training.step import Trainer
from tests.helpers import run_python, tiny_classifier


def test_ranger_is_rectified_adam_with_a_lookahead_every_six_steps():
    variable, optimizer = keras.Variable([1.0, -2.0]), Ranger(0.1)
    optimizer.build([variable])
    fast, slow, m, v = np.array([1.0, -2]), np.array([1.0, -2]), 0, 0
    for t, gradient in enumerate(np.random.default_rng(0).normal(size=(20, 2)), 1):
        m, v = 0.95 * m + 0.05 * gradient, 0.999 * v + 0.001 * gradient**2
        rho, step = 1999 - 2 * t * 0.999**t / (1 - 0.999**t), m / (1 - 0.95**t)
        if rho > 5:
            rectifier = np.sqrt((rho - 4) * (rho - 2) * 1999 / (1995 * 1997 * rho))
            step = step * rectifier * np.sqrt(1 - 0.999**t) / (np.sqrt(v) + 1e-5)
        fast = fast - 0.1 * step
        if t % 6 == 0:
            fast = slow = (slow + fast) / 2
        optimizer.apply([ops.array(gradient, "float32")], [variable])
        np.testing.assert_allclose(variable.numpy(), fast, atol=1e-5)


def check_sam():
    """A step goes down the gradient that holds one radius uphill."""
    rng = np.random.default_rng(0)
    x, y, w = (rng.normal(size=shape).astype("float32") for shape in ((8, 3), (8, 1), (3, 1)))
    inputs, dense = keras.Input((3,)), keras.layers.Dense(1, use_bias=False)
    trainer = Trainer(inputs, dense(inputs))
    dense.kernel.assign(w)
    trainer.prepare(None, 0.5)
    trainer.compile(keras.optimizers.SGD(0.1), "mse")
    trainer.fit(x, y, batch_size=8, verbose=0)

    def slope(w):
        return 2 * x.T @ (x @ w - y) / 8

    expected = w - 0.1 * slope(w + 0.5 * slope(w) / np.linalg.norm(slope(w)))
    np.testing.assert_allclose(dense.kernel.numpy(), expected, atol=1e-5)


def test_sam_follows_its_paper_on_both_back_ends(tmp_path):
    check_sam()
    code = """
        import pathlib, sys, kagkeras
        from tests.helpers import tinted_photos, tiny_classifier
        from tests.training.test_step import check_sam
        check_sam()
        photos = tinted_photos(pathlib.Path(sys.argv[1]), 48)
        params = {"optimizer": kagkeras.SAM(base="ranger"), "mixing": kagkeras.SnapMix()}
        assert tiny_classifier(frozen_epochs=1, **params).fit(photos).score(photos) > 0.9
    """
    run_python(code, tmp_path, env={"KERAS_BACKEND": "jax"})


@pytest.mark.parametrize(
    "params",
    [
        {"optimizer": "adam", "loss": "focal_cosine"},
        {"optimizer": "ranger", "loss": "symmetric_cross_entropy", "accumulation_steps": 2},
        {"optimizer": "sam", "precision": "mixed_float16", "ema": 0.1},
        {"optimizer": kagkeras.SAM(radius=0.1, base="adam"), "mixing": kagkeras.SnapMix()},
    ],
    ids=str,
)
def test_every_optimiser_trains(params, photos, new_photos):
    model = tiny_classifier(**params).fit(photos)
    assert model.score(new_photos) > 0.9 and (model.history_["loss"] > 0).all()
