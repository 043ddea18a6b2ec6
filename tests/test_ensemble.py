import copy
import pickle
import threading
from types import SimpleNamespace

import av
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import KFold, PredefinedSplit, ShuffleSplit, cross_val_score

import kagkeras
from kagkeras import Ensemble
from kagkeras.backend import keras, tf
from kagkeras.errors import InputError, UnreadableFilesError
from kagkeras.media.audio import AudioReader
from kagkeras.media.video import Painter, frames
from kagkeras.panel import Panel, common_scales
from kagkeras.parallel import fan_out
from kagkeras.tables.scores import ScoreBlocks
from tests.animals import BOX, tinted_animals, tiny_matcher
from tests.helpers import tinted_photos, tiny_classifier
from tests.sounds import easy_recordings, tiny_detector
from tests.videos import flashes, tiny_spotter


def photo(path):
    return kagkeras.read_image(path)[None]


# A tiny member, how the second member differs, a generator of tables, and the export's input.
JOBS = {
    "leaves": (tiny_classifier, {"image_size": 20, "tta": 1}, tinted_photos, photo),
    "individuals": (
        tiny_matcher,
        {"dimensions": 8, "blend": 0.5},
        lambda folder, count, seed: tinted_animals(folder, count, seed, animals=6),
        photo,
    ),
    "birds": (
        lambda **params: tiny_detector(holdout=0, **params),
        {"front_end": kagkeras.Mel(), "image_size": (64, 256)},
        easy_recordings,
        lambda path: np.concatenate(list(AudioReader(32_000).blocks(path))),
    ),
    "events": (
        lambda **params: tiny_spotter(holdout=0, temporal=None, epochs=8, **params),
        {"time_stride": 2, "image_size": (16, 16)},
        flashes,
        lambda path: np.stack(list(map(Painter(None, colour=True), frames(path)))),
    ),
}


@pytest.fixture(scope="module", params=JOBS)
def job(request, tmp_path_factory):
    make, other, generate, raw = JOBS[request.param]
    train = generate(tmp_path_factory.mktemp("train"), 60, 0)
    test = generate(tmp_path_factory.mktemp("test"), 12, 1)
    fitted = Ensemble([make(), make(**other)], 2, [3, 1], random_state=0).fit(train)
    return SimpleNamespace(name=request.param, train=train, test=test, fitted=fitted, raw=raw)


def test_scores_are_the_members_weighted_mean_and_are_postprocessed_once(job):
    model, scores = job.fitted, job.fitted.predict_scores(job.test)
    own = [member.predict_scores(job.test) for member in model.members_]
    expected = (3 * own[0] + own[1] + 3 * own[2] + own[3]) / 8
    pd.testing.assert_frame_equal(scores, expected, atol=1e-5)
    answers = pd.DataFrame(model.predict(job.test))
    pd.testing.assert_frame_equal(answers, pd.DataFrame(model.postprocess(scores, job.test)))
    assert model.score(job.test) > 0.9 and len(model.predict([])) == 0
    assert not any(estimator.learned_state() for estimator in model.estimators)


def test_out_of_fold_scores_come_from_members_that_never_saw_the_row(job):
    oof, folds = job.fitted.oof_scores_, job.fitted.folds_
    assert oof.index.unique("path").tolist() == job.train["path"].tolist()
    for fold in (0, 1):
        held, pair = job.train[folds == fold], job.fitted.members_[2 * fold : 2 * fold + 2]
        if job.name == "individuals":
            assert all(len(member.gallery_) == 60 for member in pair)
            pair = [copy.copy(member).forget(photos=held["path"]) for member in pair]
        else:
            seen = getattr(pair[0], "labels_seen_", None)
            assert (
                not held["path"]
                .isin((pair[0].label_issues_ if seen is None else seen)["path"])
                .any()
            )
        expected = 0.75 * pair[0].predict_scores(held) + 0.25 * pair[1].predict_scores(held)
        np.testing.assert_allclose(oof.loc[held["path"].tolist()], expected, atol=1e-5)


def test_each_file_is_decoded_once(job, monkeypatch):
    opened = []
    for module in (Image, av):
        real = module.open
        monkeypatch.setattr(
            module, "open", lambda *a, real=real, **k: opened.append(1) or real(*a, **k)
        )
    job.fitted.members_[0].predict_scores(job.test)
    alone = len(opened)
    job.fitted.predict_scores(job.test)
    assert len(opened) == 2 * alone and alone >= len(job.test)


def test_it_saves_pickles_and_exports_as_one_model(job, tmp_path):
    model = Ensemble(job.fitted.members_[:2], normalise=True).fit(validation=job.test)
    assert model.scales_[0] != model.scales_[1]
    for ensemble in (job.fitted, model):
        scores = ensemble.predict_scores(job.test)
        ensemble.save(tmp_path / "model")
        loaded = kagkeras.load(tmp_path / "model")
        pd.testing.assert_frame_equal(loaded.predict_scores(job.test), scores)
        assert repr(loaded.postprocessor_) == repr(ensemble.postprocessor_)
        if ensemble is job.fitted:
            pd.testing.assert_frame_equal(loaded.oof_scores_, ensemble.oof_scores_)
    assert loaded.members_[0].model_ is loaded.estimators[0].model_, "a network is stored once"
    assert pickle.loads(pickle.dumps(model)).score(job.test) == model.score(job.test)
    model.export(tmp_path / "export")
    saved, path = tf.saved_model.load(str(tmp_path / "export")), job.test["path"][1]
    np.testing.assert_allclose(saved.serve(job.raw(path))["scores"], scores.loc[[path]], atol=0.03)
    np.testing.assert_allclose(model.predict_scores(path), scores.loc[[path]], atol=1e-6)


def test_tune_and_bad_files(job):
    tuned = copy.copy(job.fitted).tune(job.test[:8])
    assert repr(tuned.postprocessor_) != repr(job.fitted.postprocessor_)
    paths = ["gone.png", job.test["path"][1]]
    with pytest.raises(UnreadableFilesError, match="1 of 2"):
        tuned.predict(paths)
    with pytest.warns(UserWarning, match="gone.png"):
        scores = tuned.set_params(on_error="skip").predict_scores(paths)
    assert scores.iloc[0].isna().all() and scores.iloc[1:].notna().all(axis=None)


def test_it_offers_its_jobs_own_methods_only(job):
    model, leaves, matcher = job.fitted, job.name == "leaves", job.name == "individuals"
    assert hasattr(model, "predict_proba") == hasattr(model, "label_issues_") == leaves
    assert hasattr(model, "predict_top") == hasattr(model, "enroll") == matcher
    assert is_classifier(model) == leaves
    with pytest.raises(NotFittedError):
        clone(model).predict(job.test)
    if leaves:
        np.testing.assert_allclose(
            model.predict_proba(job.test), model.predict_scores(job.test), atol=1e-5
        )
        assert sorted(model.label_issues_.index) == list(job.train.index)
        assert model.label_issues_.columns.equals(model.members_[0].label_issues_.columns)


def test_a_matchers_catalogue_is_edited_in_every_member(matcher, herd, sightings):
    crops = herd.assign(**dict(zip([f"fin_{edge}" for edge in BOX], [2, 2, 14, 14], strict=True)))
    fins = tiny_matcher(box_prefix="fin").fit(crops)
    queries = sightings.assign(**crops.iloc[0, 2:])
    model = Ensemble([FrozenEstimator(matcher), fins]).fit()
    new = queries[queries["individual"] == "a12"]
    model.enroll(new[:2]).rename({"a12": "Zoë"}).forget("a00")
    top = model.predict_top(new[2:], k=1)
    assert top["individual"].tolist() == ["Zoë"] and top["closest"].isin(new["path"]).all()
    assert "a00" not in model.classes_ and "a00" in matcher.classes_ and len(model.gallery_) == 90
    both = model.transform(queries[:2])
    cosines = [np.dot(*member.transform(queries[:2])) for member in (matcher, fins)]
    assert np.dot(*both) == pytest.approx(np.mean(cosines), abs=1e-5)
    with pytest.raises(InputError, match="know different animals"):
        Ensemble([matcher, model.members_[0]]).fit()


def test_animals_that_a_fold_lacks_are_its_new_ones_and_a_huge_table_keeps_the_best(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("kagkeras.ensemble.folds._MOST_STORED_SCORES", 100)
    monkeypatch.setattr("kagkeras.ensemble.folds._LEAST_STORED_CANDIDATES", 3)
    herd = tinted_animals(tmp_path, 88, animals=22)
    herd = herd[(herd["individual"] < "a10") | (herd.index < 22)]
    model = Ensemble([tiny_matcher(holdout=0)] * 2, cv=2, random_state=0).fit(
        herd["path"], herd["individual"]
    )
    assert model.learned_["trials"]["new"].sum() == 12 and len(model.learned_["trials"]) == 52
    oof, often = model.oof_scores_, (herd["individual"] < "a10").to_numpy()
    assert ((oof > -1).sum(axis=1) == 3).all()
    assert (oof.idxmax(axis=1).to_numpy() == herd["individual"]).tolist() == often.tolist()


def test_a_class_that_a_fold_lacks_is_averaged_over_the_members_that_know_it(photos, new_photos):
    shares = kagkeras.ShareCorrection(field_shares=dict.fromkeys(photos["label"], 1))
    member = tiny_classifier(postprocessor=shares)
    folds = np.where(photos["label"] == "mosaic", 0, photos.index % 2)
    model = Ensemble([member], PredefinedSplit(folds)).fit(photos, validation=new_photos)
    lacking, whole = (member.predict_scores(new_photos) for member in model.members_)
    scores = model.predict_scores(new_photos)
    np.testing.assert_allclose(scores["mosaic"], whole["mosaic"], atol=1e-6)
    np.testing.assert_allclose(
        scores["blight"], (lacking["blight"] + whole["blight"]) / 2, atol=1e-6
    )
    assert not model.oof_scores_["mosaic"][folds == 0].any()
    np.testing.assert_allclose(model.predict_proba(new_photos).sum(axis=1), 1)


def test_a_killed_ensemble_keeps_its_folds_and_finished_members(photos, classifier, tmp_path):
    class Killer(keras.callbacks.Callback):
        def on_epoch_end(self, epoch, logs):
            epochs.append(epoch)
            if len(epochs) == 4:
                raise KeyboardInterrupt

    epochs, table = [], photos.assign(site=photos.index // 6)
    treatment = kagkeras.DropLabels(scores=classifier.predict_scores(photos))
    params = {"checkpoint_dir": tmp_path, "label_treatment": treatment, "group_column": "site"}
    member = tiny_classifier(callbacks=[Killer()], random_state=None, **params)
    model = Ensemble([member], kagkeras.GroupedKFold(2))
    with pytest.raises(KeyboardInterrupt):
        model.fit(table)
    assert model.fit(table).score(photos) > 0.9
    assert epochs == [0, 1, 2] * 2 and not list(tmp_path.iterdir())
    assert (table.assign(fold=model.folds_).groupby("site")["fold"].nunique() == 1).all()


def test_searched_weights_silence_a_member_that_misleads(classifier, photos, new_photos):
    wrong = tiny_classifier(epochs=8).fit(photos, np.roll(photos["label"], 1))
    assert Ensemble([classifier, wrong, wrong]).fit().score(new_photos) < 0.5
    model = Ensemble([classifier, wrong, wrong], weights="auto").fit(validation=photos)
    assert model.weights_[0] > 0.5 and model.score(new_photos) > 0.9
    assert not hasattr(model, "oof_scores_")
    assert model.set_params(weights=[0, 1, 1]).score(new_photos) < 0.5


def test_normalising_stops_one_members_scale_from_drowning_another():
    logits = np.random.default_rng(0).normal(size=(500, 4))
    tables = [
        ScoreBlocks.of(pd.DataFrame(1 / (1 + np.exp(-z)))) for z in (3 * logits + 1, logits - 5)
    ]
    members = [SimpleNamespace(classes_=np.arange(4))] * 2
    scales = common_scales([[table] for table in tables], "sigmoid")
    for weights in ([1, 0], [0, 1]):
        mean = Panel(members, "sigmoid", weights, scales).average(tables).table()
        np.testing.assert_allclose(mean, 1 / (1 + np.exp(2 - 2 * logits)), atol=2e-3)


def test_it_works_in_scikit_learn_and_takes_postprocessing_parameters(classifier, photos):
    once = Ensemble([tiny_classifier()], cv=None)
    assert (
        cross_val_score(once, photos, cv=kagkeras.GroupedKFold(2), error_score="raise") > 0.8
    ).all()
    model = clone(Ensemble([classifier])).fit()
    model.set_params(postprocessor__field_shares={"blight": 0, "healthy": 1, "mosaic": 0})
    assert (
        set(model.predict(photos)) == {"healthy"}
        and classifier.postprocessor.field_shares == "auto"
    )


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"estimators": []}, "estimators must be a list of estimators of one job"),
        ({"estimators": [tiny_classifier(), tiny_matcher()]}, "of one job"),
        ({"estimators": [tiny_classifier(epochs=0)]}, "estimators__epochs must be"),
        ({"weights": [1, 2]}, "weights must be 1 values"),
        ({"cv": 1}, "cv must be"),
        ({"cv": [0, 1] * 48}, "PredefinedSplit"),
        (
            {"postprocessor": kagkeras.ShareCorrection(field_shares={"blihgt": 1})},
            "name each class",
        ),
        (
            {
                "estimators": [
                    tiny_classifier(label_treatment=kagkeras.DistilledLabels(teachers=[3]))
                ]
            },
            "3 is not",
        ),
        ({"cv": ShuffleSplit(3, test_size=0.5, random_state=0)}, "no row in more than one"),
        ({"cv": KFold(2)}, "on both sides of a fold"),
        ({"cv": None, "normalise": True}, "validation=table"),
        ({"postprocessor": kagkeras.PeakPicker()}, "postprocessor must be a ShareCorrection"),
    ],
)
def test_a_bad_ensemble_is_named(photos, params, message):
    with pytest.raises(InputError, match=message):
        Ensemble(**{"estimators": [tiny_classifier()], **params}).fit(pd.concat([photos, photos]))


def test_a_stream_is_shared_in_step_and_a_failure_on_either_side_ends_it():
    made, leads, threads = [], [], threading.active_count()

    def source(fail=False):
        for item in range(100):
            made.append(item)
            yield item
        if fail:
            raise OSError

    def watch(items):
        leads.extend(len(made) - item for item in items)

    assert fan_out(source(), [sum, next, watch]) == [4950, 0, None] and max(leads) < 8
    with pytest.raises(OSError):
        fan_out(source(fail=True), [sum, sum])
    with pytest.raises(ZeroDivisionError):
        fan_out(source(), [sum, lambda items: 1 / next(items)])
    assert threading.active_count() <= threads
