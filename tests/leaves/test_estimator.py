import copy

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.model_selection import cross_val_score

import kagkeras
from kagkeras.backend import keras
from kagkeras.errors import InputError
from tests.helpers import TINTS, tinted_photos, tiny_classifier


@pytest.mark.parametrize(
    "names",
    [
        np.array([30, 10, 20], "int16"),
        np.array([True, False, False]),
        np.array([0.5, 1.5, 2.5]),
        pd.Categorical(["007", "NA", "葉"], ["unused", "葉", "NA", "007"]),
        pd.array([3, 1, 2], "Int64"),
    ],
    ids=["int16", "bool", "float", "categorical", "nullable"],
)
def test_labels_come_back_as_given_also_from_a_file(photos, new_photos, names, tmp_path):
    def renamed(table):
        return names[pd.Index(TINTS).get_indexer(table["label"])]

    model = tiny_classifier().fit(photos["path"], renamed(photos))
    model.save(tmp_path / "model")
    expected = np.asarray(renamed(new_photos))
    for fitted in (model, kagkeras.load(tmp_path / "model")):
        answers = fitted.predict(new_photos)
        assert answers.dtype == expected.dtype and answers.tolist() == expected.tolist()
        assert fitted.score(new_photos, expected) == 1


def test_wrong_labels_are_listed_first_and_not_learned(tmp_path):
    clean = tinted_photos(tmp_path, 240).set_axis(range(100, 340))
    noisy = clean.copy()
    wrong = clean.index[:48]
    noisy.loc[wrong, "label"] = [list(TINTS)[(i + 1 + i // 24) % 3] for i in range(48)]
    model = tiny_classifier(loss="cross_entropy").fit(noisy)
    issues = model.label_issues_
    assert list(issues.columns) == ["path", "label", "suggested", "score", "flagged"]
    assert issues["score"].is_monotonic_decreasing and issues["score"].between(0, 1).all()
    assert issues.index[:48].isin(wrong).mean() > 0.85
    assert len(set(wrong) ^ set(issues.index[issues["flagged"]])) <= 6
    in_order = issues.loc[clean.index]
    assert in_order[["path", "label"]].values.tolist() == noisy.values.tolist()
    assert (in_order["suggested"] == clean["label"]).mean() > 0.97
    as_given = tiny_classifier(loss="cross_entropy", label_treatment=None).fit(noisy)
    belief = [m.predict_proba(clean).max(axis=1).mean() for m in (model, as_given)]
    assert belief[0] > belief[1] + 0.1


def test_eight_views_make_the_answer_blind_to_turns(classifier, photos, tmp_path):
    with Image.open(photos["path"][0]) as photo:
        photo.rotate(90).save(tmp_path / "turned.png")
    pair = [photos["path"][0], tmp_path / "turned.png"]
    gaps = [
        np.ptp(copy.copy(classifier).set_params(tta=views).predict_proba(pair), axis=0).max()
        for views in (1, 8)
    ]
    assert gaps[0] > 1e-4 > 1e-6 > gaps[1]


def test_field_shares_apply_without_refitting_and_survive_tune(classifier, new_photos):
    model = copy.deepcopy(classifier)
    np.testing.assert_allclose(
        model.predict_proba(new_photos), model.predict_scores(new_photos), 1e-5
    )
    model.set_params(postprocessor__field_shares={"blight": 0, "healthy": 1, "mosaic": 1})
    answers = model.tune(new_photos).predict(new_photos)
    assert set(answers) == {"healthy", "mosaic"}
    assert (model.classes_[model.predict_proba(new_photos).argmax(axis=1)] == answers).all()


def test_each_input_row_gets_an_answer_even_if_repeated_or_skipped(classifier, new_photos):
    table = new_photos.iloc[[1, 0, 1, 2]].copy()
    table.iloc[1, 0] = "gone.jpg"
    model = copy.copy(classifier).set_params(on_error="skip")
    with pytest.warns(UserWarning, match="gone.jpg"):
        assert model.predict(table).tolist() == ["healthy", None, "healthy", "mosaic"]
        assert model.score(table) == 1


def test_scikit_learns_scorers_work_with_y(photos):
    model = tiny_classifier(loss="cross_entropy")
    scores = cross_val_score(model, photos["path"], photos["label"], cv=2, scoring="neg_log_loss")
    assert (scores > -0.6).all()


def test_a_single_group_and_a_batch_of_one_still_train(photos, new_photos):
    model = tiny_classifier(batch_size=1, epochs=1).fit(photos.assign(group="one farm"))
    assert model.score(new_photos) > 0.9


def test_mistakes_about_labels_are_named(classifier, photos, new_photos):
    with pytest.raises(InputError, match="at least two classes"):
        tiny_classifier().fit(photos.assign(label="rust"))
    with pytest.raises(InputError, match="'rust' in row 0"):
        tiny_classifier().fit(photos, validation=new_photos.assign(label="rust"))
    with pytest.raises(InputError, match=r"holds numbers.*known classes are text"):
        classifier.score(new_photos.assign(label=1))
    with pytest.raises(InputError, match="takes logits"):
        tiny_classifier(loss=keras.losses.CategoricalCrossentropy()).fit(photos)
    assert classifier.score(new_photos.assign(label="never seen")) == 0
