import pytest

from kagkeras.errors import InputError
from tests.helpers import run_python, tiny_classifier


def test_two_devices_train_what_one_does(tmp_path):
    code = """
        import sys, pathlib, kagkeras
        from kagkeras.backend import tf
        cpu = tf.config.list_physical_devices("CPU")[0]
        halves = [tf.config.LogicalDeviceConfiguration()] * 2
        tf.config.set_logical_device_configuration(cpu, halves)
        from tests.helpers import *
        from tests.animals import tiny_matcher
        folder, both = pathlib.Path(sys.argv[1]), ["CPU:0", "cpu:1"]
        train, test = tinted_photos(folder, 48), tinted_photos(folder, 9, seed=1)
        sharp = {"accumulation_steps": 2, "optimizer": "sam", "schedule": None}
        for params in ({"ema": 0.2}, sharp):
            one, two = (
                tiny_classifier(dropout=0.0, devices=devices, **params).fit(train, validation=test)
                for devices in (None, both)
            )
            np.testing.assert_allclose(two.history_, one.history_, atol=1e-3)
            np.testing.assert_allclose(two.predict_proba(test), one.predict_proba(test), atol=1e-3)
        assert not isinstance(two.model_.weights[0].value, tf.distribute.DistributedValues)

        # As on GPUs, where Keras also predicts; and with the caller's own strategy.
        kagkeras.runtime.engine.tensorflow_on_cpu = lambda: False
        with tf.distribute.MirroredStrategy(both, tf.distribute.ReductionToOneDevice()).scope():
            mixed = tiny_classifier(mixing=kagkeras.SnapMix(), batch_size=7).fit(train)
        assert mixed.score(test) == 1
        matcher = tiny_matcher(devices=both).fit(train["path"], train["label"])
        matcher.save(folder / "model")
        assert kagkeras.load(folder / "model").score(test["path"], test["label"]) > 0.8
    """
    run_python(code, tmp_path)


@pytest.mark.parametrize("devices", ["all", ["GPU:7"], ["CPU:0", "CPU:0"]])
def test_devices_that_are_not_there_are_named(photos, devices, monkeypatch):
    monkeypatch.setattr("tensorflow.config.list_logical_devices", lambda: [])
    with pytest.raises(InputError, match=r"devices is .* must name some of these"):
        tiny_classifier(devices=devices).fit(photos)
