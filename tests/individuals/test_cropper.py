import copy

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

import kagkeras
from kagkeras.backend import keras, tf
from kagkeras.errors import InputError, UnreadableFilesError
from kagkeras.individuals.cropping.samples import moved
from kagkeras.metrics import box_iou
from kagkeras.nn.boxes import BestBox
from tests.animals import BOX, tiny_cropper, tiny_matcher, white_squares
from tests.helpers import B0


@pytest.fixture(scope="module")
def unseen(tmp_path_factory):
    return white_squares(tmp_path_factory.mktemp("unseen"), 12, seed=1)


def test_it_finds_boxes_and_keeps_those_that_are_there(cropper, unseen):
    found = cropper.transform(unseen["path"])
    assert cropper.score(unseen) == pytest.approx(box_iou(found[BOX], unseen[BOX]).mean())
    assert cropper.score(unseen["path"], unseen[BOX]) > 0.7
    assert found["confidence"].between(0.2, 1).all()
    partly = unseen.astype(dict.fromkeys(BOX, object))
    partly.loc[1:, BOX] = None
    filled = cropper.transform(partly)
    assert filled.iloc[0].tolist() == [*unseen.iloc[0], 1] and partly["x_min"][1] is None
    pd.testing.assert_frame_equal(filled[1:][found.columns], found[1:])
    pd.testing.assert_frame_equal(cropper.transform(filled), filled)
    with pytest.raises(InputError, match="would overwrite"):
        cropper.transform(unseen[["path"]].assign(confidence="sure"))
    fins = copy.copy(cropper).set_params(prefix="fin").transform(unseen)
    assert fins[BOX].equals(unseen[BOX]) and fins["fin_x_max"].equals(
        found["x_max"].rename("fin_x_max")
    )


def test_an_empty_photo_gets_little_confidence(cropper, unseen, tmp_path):
    Image.new("RGB", (96, 48), (10, 10, 10)).save(tmp_path / "empty.png")
    found = (
        copy.copy(cropper)
        .set_params(min_confidence=0.25)
        .transform([tmp_path / "empty.png", unseen["path"][0]])
    )
    assert found["x_min"].isna().tolist() == [True, False]


def test_boxes_are_in_pixels_of_the_upright_photo(cropper, unseen, tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    large = Image.open(unseen["path"][0]).resize((960, 480), Image.Resampling.NEAREST)
    large.rotate(90, expand=True).save(tmp_path / "turned.jpg", exif=exif)
    assert cropper.score([tmp_path / "turned.jpg"], unseen[BOX][:1] * 10) > 0.6


def test_several_detectors_save_load_and_export(squares, unseen, tmp_path):
    model = tiny_cropper(detectors=2, epochs=10).fit(squares, validation=unseen)
    assert len(model.history_) == 20 and model.history_["val_loss"].notna().all()
    assert model.score(unseen) > 0.65
    found = model.transform(unseen["path"])
    model.save(tmp_path / "model")
    pd.testing.assert_frame_equal(
        kagkeras.load(tmp_path / "model").transform(unseen["path"]), found
    )
    model.export(tmp_path / "export")
    saved = tf.saved_model.load(str(tmp_path / "export"))
    result = saved.serve(np.stack([kagkeras.read_image(path) for path in unseen["path"]]))
    np.testing.assert_allclose(result["boxes"], found[BOX], atol=1)
    np.testing.assert_allclose(result["confidence"], found["confidence"], atol=0.02)


def test_detectors_that_prefer_different_animals_do_not_meet_in_the_middle():
    left, right = [0.0, 0.2, 0.3, 0.6], [0.7, 0.2, 1.0, 0.6]
    grids = [np.float32([[[[*left, a], [*right, b]]]]) for a, b in ((3, 1), (1, 2))]
    np.testing.assert_allclose(BestBox(False)(grids)[0, :4], left, atol=1e-5)


@pytest.mark.parametrize("seed", range(10))
def test_a_box_follows_its_animal(seed):
    rng, (y, x) = np.random.default_rng(seed), np.mgrid[:200, :200] + 0.5
    pixels = np.zeros((200, 200, 3), "uint8")
    pixels[((x - 80) / 40) ** 2 + ((y - 110) / 20) ** 2 <= 1] = 255
    affine = kagkeras.RandomAffine(flip=True, rotation=60, shear=20, scale=1.5, shift=0.2)
    pixels, boxes = moved(pixels, np.array([[40, 90, 120, 130]]) / 200, affine, rng)
    rows, columns = np.nonzero(pixels[..., 0] > 190)
    seen = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    np.testing.assert_allclose(boxes[0] * 200, seen, atol=1.5)


def test_a_pretrained_backbone_gives_a_pyramid(squares):
    model = tiny_cropper(backbone=B0, image_size=64, epochs=1, frozen_stages=5).fit(squares[:8])
    assert model.model_.get_layer("detector_0").output_shape == (None, 4, 4, 5)
    assert model.transform(squares["path"][:2])[BOX].notna().all(axis=None)


def test_a_fitted_cropper_serves_a_pipeline_and_a_matcher(cropper, squares, unseen, tmp_path):
    train, test = (table.drop(columns=BOX) for table in (squares, unseen))
    pipeline = Pipeline([("crop", FrozenEstimator(cropper)), ("match", tiny_matcher())]).fit(train)
    assert pipeline.score(test) > 0.9
    with pytest.raises(InputError, match=r"works on boxes, but X has no columns x_min"):
        pipeline["match"].predict(test)
    whole = pipeline["match"].transform(test.assign(**dict.fromkeys(BOX)))
    full = test.assign(x_min=0, y_min=0, x_max=96, y_max=48)
    np.testing.assert_array_equal(whole, pipeline["match"].transform(full))

    clone(tiny_matcher(cropper=cropper)).fit(train).save(tmp_path / "model")
    model = kagkeras.load(tmp_path / "model")
    np.testing.assert_allclose(model.transform(test["path"]), pipeline.transform(test), atol=1e-6)
    model.export(tmp_path / "export")
    saved = tf.saved_model.load(str(tmp_path / "export"))
    result = saved.serve(np.stack([kagkeras.read_image(path) for path in test["path"]]))
    np.testing.assert_allclose(result["scores"], model.predict_scores(test), atol=0.05)
    with pytest.raises(UnreadableFilesError, match="1 of 2 files"):
        model.predict(["gone.jpg", test["path"][0]])


def test_an_unfitted_cropper_learns_from_the_rows_that_have_boxes(squares, unseen):
    partly = squares.astype(dict.fromkeys(BOX, float))
    partly.loc[36:, BOX] = np.nan
    model = tiny_matcher(cropper=tiny_cropper()).fit(partly)
    assert model.gallery_[BOX].notna().all(axis=None) and not model.cropper.learned_state()
    assert model.score(unseen["path"], unseen["individual"]) > 0.9
    steps = [("crop", tiny_cropper(prefix="fin")), ("match", tiny_matcher(box_prefix="fin"))]
    pipeline = Pipeline(steps).fit(partly.drop(columns="individual"), partly["individual"])
    assert pipeline.score(unseen["path"], unseen["individual"]) > 0.9


def test_two_animals_in_one_photo_get_an_answer_each(matcher, herd, tmp_path):
    Image.fromarray(np.hstack([kagkeras.read_image(p) for p in herd["path"][:2]])).save(
        tmp_path / "two.png"
    )
    table = pd.DataFrame([[0, 0, 24, 24], [24, 0, 48, 24]], columns=BOX).assign(
        path=tmp_path / "two.png"
    )
    assert matcher.predict(table).tolist() == ["a00", "a01"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.drop(columns=BOX), "No row has a box.*FrozenEstimator"),
        (lambda t: t.drop(columns="y_max"), "one column each named"),
        (lambda t: t.rename(columns={edge: edge.replace("_", "") for edge in BOX}), "has xmin"),
        (lambda t: t.assign(x_min=t["x_min"].mask(t.index == 3)), "row 3.*partly blank"),
        (lambda t: t.assign(x_max=t["x_max"].mask(t.index == 3, 0)), "row 3.*two corners"),
        (lambda t: t.assign(**(t[BOX] / 100)), "not shares"),
        (lambda t: t.assign(**(t[BOX] * 10)), r"0_000.png \(the box .* outside its 96 x 48"),
        (lambda t: t.assign(y_min="top"), "must hold numbers"),
    ],
)
def test_a_bad_box_is_named(squares, change, message):
    with pytest.raises(InputError, match=message):
        tiny_cropper().fit(change(squares))


def test_what_a_cropper_cannot_use_is_refused(squares):
    with pytest.raises(InputError, match="only RandomAffine"):
        tiny_cropper(augment=[kagkeras.RandomFlip()]).fit(squares)
    flat = keras.Sequential([keras.Input((None, None, 3)), keras.layers.GlobalAveragePooling2D()])
    with pytest.raises(InputError, match="needs a feature map"):
        tiny_cropper(backbone=flat).fit(squares)
