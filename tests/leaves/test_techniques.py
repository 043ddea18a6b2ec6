import copy

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.base import clone

import kagkeras
from kagkeras.backend import keras, tf
from kagkeras.errors import InputError
from kagkeras.leaves.evidence import Evidence
from kagkeras.leaves.mixing import BatchMixer
from kagkeras.leaves.network import classifier as build
from kagkeras.leaves.network import snapmix_labels
from kagkeras.nn.backbones import load_backbone
from tests.helpers import B0, tiny_backbone, tiny_classifier

PAIR = [np.full((32, 32, 3), level, "uint8") for level in (200, 0)]


def mixed(method, seed, epoch=0, grid=None, photos=PAIR):
    mixer = BatchMixer([method], 0, 5, grid)
    return mixer(photos, np.eye(2, dtype="float32"), epoch, np.random.default_rng(seed), np.stack)


@pytest.mark.parametrize("kind", [kagkeras.MixUp, kagkeras.CutMix, kagkeras.FMix])
def test_a_target_is_the_share_that_each_photo_has_in_the_mixture(kind):
    batches = [mixed(kind(alpha=1.0, probability=1.0), seed) for seed in range(40)]
    for pixels, targets in batches:
        np.testing.assert_allclose(targets[:, 0], pixels.mean(axis=(1, 2, 3)) / 200, atol=0.005)
        np.testing.assert_allclose(targets.sum(axis=1), 1, atol=1e-5)
        kept = pixels[0, ..., 0] == 200
        if kind is kagkeras.CutMix:
            assert np.array_equal(~kept, np.outer((~kept).any(axis=1), (~kept).any(axis=0)))
        if kind is kagkeras.FMix:
            assert set(np.unique(pixels)) <= {0, 200} and (kept[1:] != kept[:-1]).mean() < 0.15
        if kind is kagkeras.MixUp:
            assert not np.ptp(pixels[0])
    assert np.std([targets[0, 0] for _, targets in batches]) > 0.12


def test_the_probability_of_mixing_rises_by_epoch():
    rising = kagkeras.MixUp(alpha=5.0, probability=(0.0, 1.0))
    shares = [
        np.mean([mixed(rising, seed, e)[1][0, 0] < 1 for seed in range(200)]) for e in (0, 2, 4)
    ]
    assert shares == pytest.approx([0, 0.5, 1], abs=0.1)


@pytest.mark.parametrize("seed", range(8))
def test_snapmix_weighs_labels_by_the_activation_that_was_kept(seed):
    """Class 0 is the red quarter of its photo, and class 1 the green half of the other."""
    photos = [np.zeros((32, 32, 3), "uint8") for _ in range(2)]
    photos[0][:16, :16, 0] = photos[1][16:, :, 1] = 200
    pooling = keras.Sequential([keras.Input((32, 32, 3)), keras.layers.AveragePooling2D(4)])
    backbone = load_backbone(pooling, 32, 32)
    network = build(backbone, None, 2, loss="cross_entropy", dropout=0, batch_size=2, seed=0)
    network.model.get_layer("logits").kernel.assign(np.eye(3, 2))
    method = kagkeras.SnapMix(probability=1.0)
    pixels, batch = mixed(method, seed, grid=(8, 8), photos=photos)
    targets, weights = snapmix_labels(network, backbone)(backbone.pixels)(batch)
    red_left = (pixels[0, ..., 0] > 0).sum() / 256
    green_taken = batch["used"][0, 1, 4:].mean()
    np.testing.assert_allclose(targets[0] * weights[0], [red_left, green_taken], atol=1e-4)


def test_snapmix_trains_on_a_frozen_trunk_after_frozen_epochs_on_one_schedule(photos):
    class Watcher(keras.callbacks.Callback):
        def on_epoch_end(self, epoch, logs):
            seen.append([weight.numpy() for weight in self.model.get_layer("conv_head").weights])

    seen, params = [], {"backbone": B0, "image_size": 32, "frozen_stages": 6, "learning_rate": 1e-3}
    model = tiny_classifier(
        mixing=[kagkeras.SnapMix(), kagkeras.CutMix()],
        frozen_epochs=1,
        freeze_batch_norm=False,
        callbacks=[Watcher()],
        **params,
    ).fit(photos, validation=photos[:8])
    start = load_backbone(B0).model().get_layer("conv_head").get_weights()
    assert all(map(np.array_equal, seen[0], start)) and not any(map(np.array_equal, seen[1], start))
    schedule = kagkeras.WarmupCosine().build(1e-3, 18)
    expected = [float(schedule(step)) for step in (6, 12, 18)]
    np.testing.assert_allclose(model.history_["learning_rate"], expected, rtol=1e-4)


def test_only_confidently_wrong_labels_are_dropped_or_changed():
    labels = pd.DataFrame(np.eye(2)[[0, 0, 0, 1]], list("abcd"), ["x", "y"])
    probe = np.array([[0.95, 0.05], [0.2, 0.8], [0.05, 0.95], [0.9, 0.1]])
    evidence = Evidence(np.array([0, 0, 0, 1]), probe, probe)
    assert kagkeras.DropLabels().targets(labels, evidence).tolist() == [
        [1, 0],
        [1, 0],
        [0, 0],
        [0, 1],
    ]
    assert kagkeras.Relabel().targets(labels, evidence).argmax(axis=1).tolist() == [0, 0, 1, 1]
    scores = pd.DataFrame({"y": [0.01, 0.99], "x": [0.99, 0.01]}, ["d", "a"])
    assert kagkeras.Relabel(scores=scores).targets(labels, None).argmax(axis=1).tolist() == [
        1,
        0,
        0,
        0,
    ]
    with pytest.raises(InputError, match="scores: it must have training paths"):
        kagkeras.Relabel(scores=scores.set_axis(["p", "q"])).targets(labels, None)


@pytest.mark.parametrize("kind", [kagkeras.DropLabels, kagkeras.Relabel])
def test_a_treatment_changes_training_labels_and_never_validation(kind, photos, classifier):
    noisy = photos.assign(label=photos["label"].mask(photos.index % 6 == 1, "blight"))
    treatment = kind(confidence=0.6, scores=classifier.predict_scores(photos))
    model = tiny_classifier(label_treatment=treatment, epochs=4).fit(noisy, validation=noisy)
    assert model.history_["accuracy"].iloc[-1] > 0.95
    assert model.history_["val_accuracy"].iloc[-1] == pytest.approx(40 / 48)
    blight = 16 / 40 if kind is kagkeras.DropLabels else 16 / 48
    assert model.postprocessor_.training_shares["blight"] == pytest.approx(blight)


def test_a_student_learns_its_teachers_view_of_the_other_classes(photos, classifier, tmp_path):
    taught = pd.DataFrame([[0.0, 0, 1]] * 48, photos["path"], classifier.classes_)
    treatment = kagkeras.DistilledLabels(teachers=[classifier, taught])
    student = clone(tiny_classifier(label_treatment=treatment, loss="cross_entropy", epochs=10))
    scores = student.fit(photos).predict_scores(photos[photos["label"] == "blight"]).mean()
    assert scores["mosaic"] / scores["blight"] == pytest.approx(0.35, abs=0.12)
    student.save(tmp_path / "student")
    assert kagkeras.load(tmp_path / "student").label_treatment.teachers[0].score(photos) > 0.9


def test_a_centre_crop_ignores_the_edges_in_python_and_in_the_export(classifier, photos, tmp_path):
    framed = np.pad(kagkeras.read_image(photos["path"][1]), ((12, 12), (30, 30), (0, 0)))
    Image.fromarray(framed).save(tmp_path / "framed.png")
    model = copy.copy(classifier).set_params(centre_crop=0.5)
    expected = classifier.predict_scores(photos[1:2]).to_numpy()
    np.testing.assert_allclose(model.predict_scores(tmp_path / "framed.png"), expected, atol=1e-6)
    model.export(tmp_path / "export")
    saved = tf.saved_model.load(str(tmp_path / "export"))
    np.testing.assert_allclose(saved.serve(framed[None])["scores"], expected, atol=0.01)


def test_random_views_are_seeded_and_come_from_the_training_augmentation(
    classifier, photos, tmp_path
):
    model = copy.copy(classifier).set_params(random_tta=True, tta=12)
    scores = model.predict_scores(photos[:6])
    np.testing.assert_allclose(model.predict_scores(photos[4:5]), scores[4:5], atol=1e-6)
    plain = copy.copy(classifier).set_params(tta=1).predict_scores(photos[:6])
    assert np.abs(np.log(scores / plain)).max(axis=None) > 0.01
    np.testing.assert_allclose(
        model.set_params(augment=None).predict_scores(photos[:6]), plain, atol=1e-6
    )
    with pytest.raises(InputError, match="random_tta"):
        model.export(tmp_path / "export")


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"frozen_epochs": 4}, "frozen_epochs must be an integer from 0 to 3"),
        ({"tta": 9}, "tta must be an integer from 1 to 8"),
        ({"mixing": kagkeras.MixUp(probability=2)}, "mixing__probability must be"),
        ({"label_treatment": kagkeras.DistilledLabels(teachers=[0])}, "needs an Ensemble"),
        (
            {
                "mixing": kagkeras.SnapMix(),
                "backbone": tiny_backbone(keras.layers.GlobalMaxPooling2D()),
            },
            "SnapMix needs",
        ),
    ],
)
def test_a_technique_that_cannot_work_is_named(photos, params, message):
    with pytest.raises(InputError, match=message):
        tiny_classifier(**params).fit(photos)
