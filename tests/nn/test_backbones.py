import json
import shutil
import warnings
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest

import kagkeras
from kagkeras.backend import keras
from kagkeras.errors import InputError, WeightsError
from kagkeras.nn.backbones import load_backbone
from tests.helpers import B0, tiny_backbone, tiny_classifier
from tests.nn.timm_cases import EVERY, REFERENCE, image, write_seeded_weights

TIMM = json.loads(REFERENCE.read_text())


def features(source, size):
    return np.array(load_backbone(source).model()(image(size))).mean(axis=(0, 1, 2))


@pytest.fixture
def b0_folder(tmp_path):
    load_backbone(B0)
    for name in ("config.json", "model.safetensors"):
        shutil.copy(huggingface_hub.try_to_load_from_cache(f"timm/{B0}", name), tmp_path / name)
    return tmp_path


@pytest.mark.parametrize("case", TIMM, ids=lambda case: f"{case['name']}-{case['size']}")
def test_features_match_timm(case, tmp_path):
    source = case["name"]
    if "." not in source:
        source = write_seeded_weights(tmp_path, case["name"], case["blocks"])
    ours = features(source, case["size"])[::EVERY]
    np.testing.assert_allclose(ours, case["features"], atol=1e-3)


def test_a_folder_serves_as_a_name_does_with_its_own_normalisation(b0_folder):
    expected = features("timm/tf_efficientnet_b0", (32, 32))
    np.testing.assert_array_equal(features(b0_folder, (32, 32)), expected)
    config = json.loads((b0_folder / "config.json").read_text())
    config["pretrained_cfg"].update(mean=[0.5] * 3, std=[0.5] * 3)
    (b0_folder / "config.json").write_text(json.dumps(config))
    white = load_backbone(b0_folder).model().get_layer("standardize")(np.full((1, 1, 1, 3), 255.0))
    np.testing.assert_allclose(white, 1, rtol=1e-6)


def test_weights_that_are_damaged_or_of_another_size_are_refused(b0_folder):
    config = b0_folder / "config.json"
    config.write_text(config.read_text().replace("_b0", "_b1"))
    with pytest.raises(WeightsError, match="does not hold a tf_efficientnet_b1"):
        load_backbone(b0_folder)
    (b0_folder / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(WeightsError, match="can't be read"):
        load_backbone(b0_folder)


def test_weights_that_cant_be_had_stop_the_fit_and_name_the_folder_option(monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(WeightsError, match=r"can't be downloaded.*pass a folder"):
        load_backbone(B0)
    with pytest.raises(InputError, match="tf_efficientnet_b7"):
        load_backbone("efficientnet_b99")


def test_a_download_carries_no_telemetry(monkeypatch, b0_folder):
    agents = []

    def download(repository, filename):
        assert huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY
        agents.append(repository)
        return Path(b0_folder, filename)

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", False)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    load_backbone("tf_efficientnet_b0.not_cached")
    assert agents == ["timm/tf_efficientnet_b0.not_cached"] * 2
    assert not huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY


class Subclassed(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.conv = keras.layers.Conv2D(8, 3, activation="relu")

    def call(self, x):
        return self.conv(x / 64 - 2)


@pytest.mark.parametrize(
    "make",
    [
        lambda: tiny_backbone(keras.layers.GlobalMaxPooling2D()),
        lambda: tiny_backbone(keras.layers.Reshape((-1, 16)), keras.layers.Dropout(0.1)),
        lambda: tiny_backbone(keras.layers.BatchNormalization(), keras.layers.Lambda(lambda x: x)),
        Subclassed,
    ],
    ids=["vector", "tokens", "lambda", "subclassed"],
)
def test_any_keras_model_trains(make, photos, new_photos):
    assert tiny_classifier(backbone=make()).fit(photos).score(new_photos) > 0.9


def test_a_keras_model_of_another_input_size_is_explained():
    fixed = keras.Sequential(
        [keras.Input((8, 8, 3)), keras.layers.Flatten(), keras.layers.Dense(2)]
    )
    with pytest.raises(InputError, match="image_size"):
        load_backbone(fixed, 16, 16)


def test_a_normalisation_layer_keeps_its_statistics_through_copy_engine_and_file(photos, tmp_path):
    normalise = keras.layers.Normalization()
    normalise.adapt(image((16, 16)))
    backbone = keras.Sequential([keras.Input((16, 16, 3)), normalise, keras.layers.Conv2D(8, 3)])
    pixels = image((16, 16))
    np.testing.assert_array_equal(load_backbone(backbone, 16, 16).model()(pixels), backbone(pixels))
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "OpenVINO")
        model = tiny_classifier(backbone=backbone).fit(photos)
    model.save(tmp_path / "model")
    loaded = kagkeras.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.backbone(pixels), backbone(pixels))
    np.testing.assert_array_equal(loaded.predict_proba(photos), model.predict_proba(photos))


class Block(keras.layers.Layer):
    def build(self, shape):
        self.parts = [keras.layers.BatchNormalization()]
        self.parts[0].build(shape)

    def call(self, x, training=False):
        return self.parts[0](x, training=training)


def test_batch_norm_inside_a_custom_block_is_frozen_too():
    backbone = load_backbone(tiny_backbone(Block()), 16, 16)
    backbone.freeze(0, batch_norm=True, depthwise=False)
    assert len(backbone.model().non_trainable_weights) == 4
