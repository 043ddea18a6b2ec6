import copy
import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kagkeras
from kagkeras.backend import keras, tf
from kagkeras.nn.backbones import load_backbone
from kagkeras.nn.layers import ChannelMeans
from kagkeras.runtime import openvino_engine
from kagkeras.runtime.engine import KerasEngine, make_engine
from tests.helpers import B0, tiny_backbone, tiny_classifier

SAMPLES = np.random.default_rng(0).integers(0, 256, (37, 16, 16, 3), "uint8")


@pytest.fixture(scope="module")
def tiny():
    return load_backbone(tiny_backbone(), 16, 16).model()


def run(chosen, samples):
    return np.stack(list(chosen.run(samples)))


def test_the_fast_engine_agrees_with_keras(tmp_path):
    table = kagkeras.datasets.make_leaves(tmp_path, 8, random_state=0)
    photos = np.stack([kagkeras.read_image(path) for path in table["path"]])
    backbone = load_backbone(B0, 224, 224)
    model = keras.Model(backbone.pixels, ChannelMeans()([backbone.features]))
    expected = np.array(model(photos))
    exact = make_engine(model, precision="float32", batch_size=8)
    assert exact.name == "OpenVINO f32"
    np.testing.assert_allclose(run(exact, photos), expected, atol=1e-3)
    fast = run(make_engine(model, precision="auto", batch_size=8), photos)
    lengths = np.linalg.norm(fast, axis=1) * np.linalg.norm(expected, axis=1)
    assert np.mean((fast * expected).sum(axis=1) / lengths) >= 0.998


@pytest.mark.parametrize("make", [make_engine, KerasEngine])
def test_outputs_come_in_order_from_an_endless_stream_and_across_threads(tiny, make):
    chosen = make(tiny, precision="float32", batch_size=8)
    expected = np.array(tiny(SAMPLES))
    first = list(itertools.islice(chosen.run(itertools.cycle(SAMPLES)), len(SAMPLES)))
    np.testing.assert_allclose(first, expected, atol=1e-4)
    with ThreadPoolExecutor(3) as pool:
        for start, outputs in enumerate(pool.map(lambda i: run(chosen, SAMPLES[i:]), range(6))):
            np.testing.assert_allclose(outputs, expected[start:], atol=1e-4)


def test_a_cpu_without_bfloat16_gets_float32(tiny, monkeypatch):
    monkeypatch.setattr(type(openvino_engine._core()), "get_property", lambda *_: ["FP32"])
    assert make_engine(tiny, precision="auto", batch_size=8).name == "OpenVINO f32"


@pytest.mark.parametrize("fast", ["bfloat16", "float16"])
def test_a_gpu_gets_keras_in_its_own_precision(tiny, monkeypatch, fast):
    monkeypatch.setattr("kagkeras.backend.accelerator", lambda: fast)
    monkeypatch.setattr("kagkeras.nn.precision.accelerator", lambda: fast)
    chosen = make_engine(tiny, precision="auto", batch_size=8)
    assert chosen.name == f"Keras mixed_{fast}"
    error = np.abs(run(chosen, SAMPLES) - np.array(tiny(SAMPLES))).max()
    assert 1e-4 < error < 0.2


class Unconvertible(keras.layers.Layer):
    def call(self, x):
        return tf.math.bessel_i1e(x)


def test_a_backbone_that_wont_convert_runs_in_keras(photos, new_photos):
    with pytest.warns(UserWarning, match="runs in Keras"):
        model = tiny_classifier(backbone=tiny_backbone(Unconvertible())).fit(photos)
        assert model.score(new_photos) > 0.9


def test_it_compiles_once_and_again_when_the_model_changes(classifier, new_photos, monkeypatch):
    made = []
    monkeypatch.setattr(
        "kagkeras.runtime.trained.make_engine",
        lambda *a, **k: made.append(1) or make_engine(*a, **k),
    )
    model = copy.deepcopy(classifier)
    before = model.predict_proba(new_photos)
    model.predict(new_photos[:1])
    assert len(made) == 1
    model.model_.weights[0].assign(model.model_.weights[0] * 0)
    assert np.abs(model.predict_proba(new_photos) - before).max() > 0.3


def test_nothing_is_reported_even_if_the_caller_loaded_the_telemetry(tiny, monkeypatch):
    openvino_engine._core()
    import openvino.tools.ovc.telemetry_stub as telemetry

    events = []
    monkeypatch.setattr(telemetry.Telemetry, "send_event", lambda *a, **k: events.append(a))
    assert make_engine(tiny, precision="float32", batch_size=8).name == "OpenVINO f32"
    assert not events
