import json
import shutil
import warnings
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest

import kagkeras
from kagkeras.backend import keras, tf
from kagkeras.errors import InputError, WeightsError
from kagkeras.nn.backbones import ARCHITECTURES, load_backbone
from kagkeras.nn.backbones.weights import locate
from kagkeras.nn.layers import ChannelMeans
from tests.helpers import B0, tinted_photos, tiny_backbone, tiny_classifier
from tests.nn.timm_cases import EVERY, REFERENCE, image, seeded_weights

TIMM = json.loads(REFERENCE.read_text())


def features(source, size):
    return np.array(load_backbone(source).model()(image(size))).mean(axis=(0, 1, 2))


@pytest.fixture
def b0_folder(tmp_path):
    load_backbone(B0)
    for name in ("config.json", "model.safetensors"):
        shutil.copy(huggingface_hub.try_to_load_from_cache(f"timm/{B0}", name), tmp_path / name)
    return tmp_path


def built(case, size):
    if not case["gain"]:
        return load_backbone(case["name"], *size)
    weights = seeded_weights(case["name"], case["gain"])
    return ARCHITECTURES[case["name"]].build(keras.Input((*size, 3)), weights)


@pytest.mark.parametrize("case", TIMM, ids=lambda case: f"{case['name']}-{case['size']}")
def test_features_match_timm(case):
    backbone = built(case, case["size"])
    maps = backbone.maps()[-2 if case["name"].startswith("vit") else -1 :]
    ours = keras.Model(backbone.pixels, ChannelMeans()(maps))(image(case["size"]))
    np.testing.assert_allclose(ours[0, ::EVERY], case["features"], atol=1e-3)


@pytest.mark.parametrize(
    "name",
    [
        "seresnext50_32x4d",
        "resnest50d",
        "regnety_002",
        "rexnet_100",
        "convnext_tiny",
        "vit_tiny_patch16_384",
    ],
)
def test_each_family_trains_runs_in_the_fast_engine_saves_and_exports(name, tmp_path, monkeypatch):
    [gain] = [case["gain"] for case in TIMM if case["name"] == name]
    monkeypatch.setattr("kagkeras.nn.backbones.locate", lambda *_: seeded_weights(name, gain))
    photos = tinted_photos(tmp_path, 16, shape=(32, 32))
    stages = 5 if name.startswith("rex") else 3
    model = tiny_classifier(
        backbone=name, image_size=32, frozen_stages=stages, learning_rate="auto", tta=1
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "OpenVINO")
        scores = model.fit(photos).predict_scores(photos)
    assert model.history_["loss"].iloc[-1] < model.history_["loss"].iloc[0]
    start = {w.path: w.numpy() for w in load_backbone(name, 32, 32).model().weights}
    trained = [w for w in model.model_.trainable_weights if w.path in start and "kernel" in w.path]
    assert np.mean([not np.array_equal(w.numpy(), start[w.path]) for w in trained]) > 0.9
    model.save(tmp_path / "model")
    kagkeras.load(tmp_path / "model").export(tmp_path / "export")
    saved = tf.saved_model.load(str(tmp_path / "export"))
    pixels = np.stack([kagkeras.read_image(path) for path in photos["path"]])
    np.testing.assert_allclose(saved.serve(pixels)["scores"], scores, atol=1e-3)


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
    with pytest.raises(WeightsError, match=r"can't be downloaded: HF_HUB_OFFLINE.*pass a folder"):
        load_backbone(B0)
    with pytest.raises(InputError, match="tf_efficientnet_b7"):
        load_backbone("efficientnet_b99")


def test_a_download_carries_no_telemetry(monkeypatch, b0_folder):
    agents = []

    def download(repository, filename, force_download):
        assert huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY
        agents.append(repository)
        return Path(b0_folder, filename)

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", False)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    load_backbone("tf_efficientnet_b0.not_cached")
    assert agents == ["timm/tf_efficientnet_b0.not_cached"] * 2
    assert not huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY


def test_a_damaged_cached_copy_is_downloaded_again(monkeypatch, b0_folder):
    (b0_folder / "cut").write_bytes(b"cut short")
    monkeypatch.setattr(
        huggingface_hub, "try_to_load_from_cache", lambda *_: str(b0_folder / "cut")
    )
    monkeypatch.setattr(
        huggingface_hub,
        "hf_hub_download",
        lambda _, name, force_download: force_download and b0_folder / name,
    )
    assert locate(B0, str).architecture == "tf_efficientnet_b0"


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
