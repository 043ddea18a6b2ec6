import copy
import os

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

import kagkeras
from kagkeras.backend import keras, tf
from kagkeras.errors import InputError
from kagkeras.individuals.catalogue import unit_length
from tests.animals import tinted_animals, tiny_matcher
from tests.helpers import same_weights

NEW = "new_individual"


def strangers(sightings, matcher):
    return sightings[~sightings["individual"].isin(matcher.classes_)]


def test_its_own_threshold_tells_known_animals_from_new_ones(matcher, sightings):
    expected = sightings["individual"].where(sightings["individual"].isin(matcher.classes_), NEW)
    right = matcher.predict(sightings) == expected
    assert right[expected == NEW].mean() > 0.6 and right[expected != NEW].mean() > 0.85
    assert matcher.score(sightings) == matcher.score(sightings, expected) > 0.9


def test_scores_are_cosines_to_the_nearest_gallery_photo(matcher, herd, sightings):
    queries, gallery = matcher.transform(sightings), matcher.transform(herd)
    np.testing.assert_allclose(np.linalg.norm(queries, axis=1), 1, atol=1e-5)
    cosines = pd.DataFrame(gallery @ queries.T)
    expected = cosines.groupby(herd["individual"]).max().T
    np.testing.assert_allclose(matcher.predict_scores(sightings), expected, atol=1e-5)

    top = matcher.predict_top(sightings.set_axis(sightings.index + 100), k=3)
    assert top.columns.tolist() == ["path", "rank", "individual", "score", "closest"]
    assert top["rank"].tolist() == [1, 2, 3] * 48 and top.index[:4].tolist() == [100] * 3 + [101]
    assert top[top["rank"] == 1]["individual"].tolist() == matcher.predict(sightings).tolist()
    for row in top.itertuples():
        if row.individual == NEW:
            assert pd.isna(row.closest) and row.score == matcher.postprocessor_.threshold
        else:
            [photo] = herd.index[herd["path"] == row.closest]
            assert herd["individual"][photo] == row.individual
            assert row.score == pytest.approx(cosines[row.Index - 100][photo], abs=1e-5)
    assert matcher.predict_top(sightings[:1], k=99)["rank"].tolist() == list(range(1, 14))
    assert matcher.predict_top([]).empty


def test_blend_moves_scores_to_the_arcface_weights_and_the_threshold_follows(matcher, sightings):
    blends = [copy.copy(matcher).set_params(blend=blend) for blend in (0, 0.3, 1)]
    photos, mixed, weights = (model.predict_scores(sightings) for model in blends)
    trained = unit_length(matcher.transform(sightings)[:, :16])
    expected = trained @ unit_length(matcher.catalogue_.weights.vectors[:, :16]).T
    np.testing.assert_allclose(weights, expected, atol=1e-5)
    np.testing.assert_allclose(mixed, 0.7 * photos + 0.3 * weights, atol=1e-5)
    assert blends[2].postprocessor_.threshold < blends[0].postprocessor_.threshold
    assert blends[2].score(sightings) > 0.8


@pytest.mark.parametrize("blend", [0, 1])
def test_the_catalogue_is_edited_without_training_and_survives_save(
    matcher, sightings, tmp_path, blend
):
    new = strangers(sightings, matcher)
    model = copy.copy(matcher).set_params(blend=blend).enroll(new[:8]).enroll(new[:8])
    assert len(model.gallery_) == 96 + 8 and len(matcher.gallery_) == 96
    assert model.predict(new[8:]).tolist() == new["individual"][8:].tolist()
    before = model.predict_scores(sightings)
    model.forget("a03").rename({"a00": "a01", "a01": "Zoë", "a12": "Zoë"}).save(tmp_path / "model")
    loaded = kagkeras.load(tmp_path / "model")
    after = loaded.predict_scores(sightings)
    assert not {"a00", "a03", "a12"} & set(after) and loaded.classes_[0] == "Zoë"
    np.testing.assert_allclose(after["a01"], before["a00"], atol=1e-6)
    if not blend:
        np.testing.assert_allclose(after["Zoë"], before[["a01", "a12"]].max(axis=1), atol=1e-6)
    pd.testing.assert_frame_equal(loaded.gallery_, model.gallery_)
    assert same_weights(loaded.model_, matcher.model_)


def test_a_photo_can_be_moved_to_another_animal(matcher, herd):
    model, moved = copy.copy(matcher), herd[:1].assign(individual="b")
    with pytest.raises(InputError, match="row 0 is in the gallery under another name"):
        model.enroll(moved)
    assert model.forget(photos=herd["path"][0]).enroll(moved).predict(moved).tolist() == ["b"]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda m, t: m.forget(["a00", "nobody"]), "no animal named 'nobody'"),
        (lambda m, t: m.forget(m.classes_), "empty the gallery"),
        (lambda m, t: m.rename({"nobody": "x"}), "no animal named 'nobody'"),
        (lambda m, t: m.rename({"a00": NEW}), "neither blank nor"),
        (lambda m, t: m.rename({"a00": 7}), "all text or all numbers"),
        (lambda m, t: m.rename({"a00": "A01"}), "differ only in case"),
        (lambda m, t: m.enroll(t.assign(individual="New Individual")), "row 0, 1.*any unknown"),
        (lambda m, t: m.enroll(t.assign(individual="A01")), "differ only in case"),
        (lambda m, t: m.enroll(t.assign(individual=3)), "holds numbers"),
        (lambda m, t: m.tune(m.gallery_[:2]), "row 0, 1 is in the gallery"),
        (
            lambda m, t: m.tune(m.gallery_.assign(path=m.gallery_["path"].map(os.path.relpath))),
            "in the gallery",
        ),
        (lambda m, t: m.enroll(t.assign(path=t["path"][0])), "'a00' in row 0 and 'a01' in row 1"),
        (lambda m, t: m.predict(t.assign(Side="left")), "one column named 'side'"),
        (lambda m, t: m.predict_top(t, k=0), "k must be"),
    ],
)
def test_a_refused_edit_changes_nothing(matcher, sightings, edit, message):
    model = copy.copy(matcher)
    with pytest.raises(InputError, match=message):
        edit(model, sightings)
    assert model.catalogue_ is matcher.catalogue_ and model.learned_ is matcher.learned_


def test_details_can_be_added_later_and_the_gallery_can_be_fitted_on(matcher, herd, sightings):
    model = copy.copy(matcher).enroll(herd[:0]).enroll(herd.assign(side="L", species="orca"))
    assert len(model.gallery_) == 96 and len(model.catalogue_.weights.rows) == 12
    for change, message in (
        ({"side": "lefft"}, "'lefft' in row 0"),
        ({"species": "Orca"}, "only in case"),
    ):
        with pytest.raises(InputError, match=message):
            model.enroll(sightings.assign(**change))
    model.enroll(
        sightings[:1].assign(individual="b", side="fluke", species="minke", group="dive 7")
    )
    assert model.gallery_.iloc[-1][["side", "group"]].tolist() == ["fluke", "dive 7"]
    model.set_params(postprocessor=kagkeras.CandidateRanker(species_thresholds={"minke": 0.5}))
    assert model.forget("b").predict(herd.set_index("path", drop=False)[:1]).tolist() == ["a00"]
    assert "fin_x_min" in model.set_params(box_prefix="fin").gallery_


def test_new_animals_are_grouped_ready_to_enroll(matcher, sightings):
    model = copy.copy(matcher).set_params(postprocessor=kagkeras.CandidateRanker(threshold=0.97))
    new = strangers(sightings, matcher)
    grouped = model.group_new(new, threshold=0.9)
    assert grouped["individual"].iloc[0] == "new_1" and grouped.index.equals(new.index)
    assert pd.factorize(grouped["individual"])[0].tolist() == [0, 1, 2, 3] * 3
    assert model.enroll(grouped).predict(new).tolist() == grouped["individual"].tolist()
    assert model.group_new(new).empty


def test_tune_and_the_expected_share_move_the_threshold(matcher, sightings):
    tuned = copy.copy(matcher).tune(sightings)
    assert tuned.postprocessor_.new_share == pytest.approx(0.25, abs=0.02)
    assert tuned.score(sightings) >= matcher.score(sightings) - 0.02
    thresholds = [
        tuned.set_params(
            postprocessor=kagkeras.CandidateRanker(new_share=share)
        ).postprocessor_.threshold
        for share in (0, 1)
    ]
    assert thresholds[0] < thresholds[1]
    assert (
        tuned.set_params(postprocessor__threshold=0.3).tune(sightings).postprocessor_.threshold
        == 0.3
    )


def test_animals_with_one_photo_and_numbers_for_names(tmp_path):
    train = tinted_animals(tmp_path, 20, animals=20).assign(individual=range(100, 120))
    test = tinted_animals(tmp_path, 23, seed=1, animals=23).assign(individual=range(100, 123))
    model = tiny_matcher(epochs=10, batch_size=4).fit(train)
    assert model.classes_.tolist() == list(range(100, 120)) and model.score(test) > 0.85
    model.set_params(postprocessor__threshold=0.9999)
    assert model.group_new(test[-2:])["individual"].tolist() == [120, 121]


def test_like_is_matched_with_like(herd, sightings):
    """Colours 0 to 5 are the left sides of six animals, and 6 to 11 their right sides."""

    def sided(table):
        number = table["individual"].str[1:].astype(int)
        return table.assign(individual=number % 6, side=np.where(number < 6, "L", "Right "))[
            number < 12
        ]

    train = sided(herd)
    model = tiny_matcher(epochs=6, blend=0.5).fit(
        train[(train["individual"] > 0) | (train["side"] == "L")]
    )
    test = sided(sightings)[:12]
    assert model.predict(test.drop(6)).tolist() == [*range(6), *range(1, 6)]
    assert 0 not in model.predict_top(test[6:], k=9)["individual"].tolist()
    assert model.predict_scores(test)[0].tolist()[6:] == [-1] * 6
    assert (model.predict(test[1:6].assign(side="right")) != [1, 2, 3, 4, 5]).all()
    assert model.predict(test[7:].assign(side=None)).tolist() == [1, 2, 3, 4, 5]
    with pytest.raises(InputError, match="'rihgt' in row 0"):
        model.predict(test.assign(side="rihgt"))


@pytest.mark.parametrize(
    ("pooling", "precision"), [("attention", "mixed_float16"), ("gem", "mixed_bfloat16")]
)
def test_the_solutions_options_train_together(herd, sightings, pooling, precision):
    def with_species(table):
        return table.assign(species=table["individual"].map({"a00": "orca", "a01": "beluga"}))

    arcface = kagkeras.ArcFace(least_margin=0.2, sub_centres=3)
    model = tiny_matcher(
        pooling=pooling, precision=precision, arcface=arcface, tta=2, accumulation_steps=2, epochs=6
    ).fit(with_species(herd[5:]), validation=with_species(sightings))
    history = model.history_
    assert len(history) == 6, "a validation table with new animals needs no hold-out"
    parts = history["individual_loss"] + 0.1 * history["species_loss"]
    np.testing.assert_allclose(history["loss"], parts, rtol=1e-2)
    assert history["val_species_loss"].iloc[-1] < history["val_species_loss"].iloc[0]
    assert len(model.catalogue_.weights.rows) == 36 and model.score(sightings) > 0.85
    assert model.postprocessor_.species == {"a00": "orca", "a01": "beluga"}


def test_distillation_draws_the_student_to_the_teacher_and_fades(matcher, herd, tmp_path):
    distillation = kagkeras.Distillation(teacher=FrozenEstimator(matcher), weight=100)
    student = clone(tiny_matcher(distillation=distillation, random_state=5, holdout=0)).fit(herd)
    mine, taught = (unit_length(model.transform(herd)[:, :16]) for model in (student, matcher))
    assert (mine * taught).sum(axis=1).mean() > 0.8
    fading = student.history_["teacher_loss"]
    assert fading.iloc[-1] < fading.iloc[0] / 20
    student.save(tmp_path / "student")
    teacher = kagkeras.load(tmp_path / "student").distillation.teacher.estimator
    assert same_weights(teacher.model_, matcher.model_)
    with pytest.raises(InputError, match="teacher is a fitted IndividualMatcher"):
        tiny_matcher(distillation=kagkeras.Distillation(teacher=tiny_matcher())).fit(herd)


def test_pseudo_labels_join_training_but_not_the_gallery_and_a_killed_fit_resumes(
    matcher, herd, sightings, tmp_path
):
    class Killer(keras.callbacks.Callback):
        left = 5

        def on_epoch_end(self, epoch, logs):
            self.left -= 1
            if not self.left:
                raise KeyboardInterrupt

    def make(**params):
        guesses = kagkeras.PseudoLabels(photos=sightings["path"], rounds=2)
        wider = {"dimensions": 24, "distillation": kagkeras.Distillation(teacher=matcher)}
        return tiny_matcher(epochs=4, pseudo_labels=guesses, **wider, **params)

    model = make().fit(herd)
    guesses = model.pseudo_labels_
    assert len(guesses) == 15 and len(model.history_) == 6 and len(model.gallery_) == 96
    assert (guesses["individual"] == sightings["individual"][guesses.index]).all()
    with pytest.raises(KeyboardInterrupt):
        make(checkpoint_dir=tmp_path, callbacks=[Killer()]).fit(herd)
    counter = Killer()
    assert same_weights(
        make(checkpoint_dir=tmp_path, callbacks=[counter]).fit(herd).model_, model.model_
    )
    assert counter.left == 4 and not list(tmp_path.iterdir())


def test_a_skipped_photo_is_not_taken_for_a_new_animal(matcher, sightings):
    model, paths = (
        copy.copy(matcher).set_params(on_error="skip"),
        ["gone.jpg", sightings["path"][0]],
    )
    with pytest.warns(UserWarning, match="gone.jpg"):
        assert model.predict(paths).tolist() == [None, "a00"]
        top = model.predict_top(paths, k=2)
        assert model.score(paths, ["a05", "a00"]) == 1
        assert len(model.enroll(paths, ["b", "b"]).gallery_) == 97
    assert top["rank"].tolist() == [1, 1, 2] and pd.isna(top["individual"].iloc[0])


def test_the_saved_model_gives_the_embedding_and_the_top_matches(matcher, sightings, tmp_path):
    model = copy.copy(matcher).set_params(blend=0.5).enroll(strangers(sightings, matcher)[:1])
    model.export(tmp_path / "export")
    saved = tf.saved_model.load(str(tmp_path / "export"))
    result = saved.serve(np.stack([kagkeras.read_image(path) for path in sightings["path"]]))
    np.testing.assert_allclose(result["embedding"], model.transform(sightings), atol=0.01)
    np.testing.assert_allclose(result["scores"], model.predict_scores(sightings), atol=0.01)
    top = model.predict_top(sightings)
    np.testing.assert_allclose(np.ravel(result["top_scores"]), top["score"], atol=0.01)
    firsts = [name.decode() for name in result["top_individuals"].numpy()[:, 0]]
    assert firsts == model.predict(sightings).tolist() and NEW in firsts
