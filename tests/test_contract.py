"""What every estimator promises. A new job adds one entry to JOBS."""

import copy
import inspect
import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

import kagkeras
from kagkeras.backend import keras
from kagkeras.base import Estimator
from kagkeras.errors import InputError, UnreadableFilesError
from tests.animals import tinted_animals, tiny_matcher
from tests.helpers import run_python, same_weights, tinted_photos, tiny_classifier
from tests.sounds import easy_recordings, tiny_detector
from tests.videos import flashes, tiny_spotter

# For each estimator: a tiny instance, a generator of tables, and the label column.
JOBS = {
    "BirdCallDetector": (tiny_detector, easy_recordings, "label"),
    "FrameEventDetector": (tiny_spotter, flashes, "event"),
    "IndividualMatcher": (tiny_matcher, tinted_animals, "individual"),
    "NoisyLeafClassifier": (tiny_classifier, tinted_photos, "label"),
}


@pytest.fixture(scope="module", params=JOBS)
def job(request, tmp_path_factory):
    make, generate, label = JOBS[request.param]
    train = generate(tmp_path_factory.mktemp("train"), 48, seed=0)
    test = generate(tmp_path_factory.mktemp("test"), 12, seed=1)
    return SimpleNamespace(make=make, train=train, test=test, label=label, fitted=make().fit(train))


def assert_same(first, second):
    pd.testing.assert_frame_equal(pd.DataFrame(first), pd.DataFrame(second), check_exact=True)


def test_every_public_estimator_is_covered():
    public = [getattr(kagkeras, name) for name in kagkeras.__all__]
    names = {c.__name__ for c in public if inspect.isclass(c) and issubclass(c, Estimator)}
    assert names == set(JOBS)


def test_it_learns(job):
    assert job.fitted.score(job.test) > 0.9
    assert isinstance(job.fitted.model_, keras.Model)
    assert job.fitted.history_.index.tolist() == [1, 2, 3]
    assert job.fitted.history_["loss"].iloc[-1] < job.fitted.history_["loss"].iloc[0]


def test_predict_is_postprocess_of_scores(job):
    scores = job.fitted.predict_scores(job.test)
    assert list(scores.columns) == list(job.fitted.classes_)
    assert scores.index.names[0] == "path"
    assert_same(job.fitted.predict(job.test), job.fitted.postprocess(scores, job.test))
    assert_same(job.fitted.predict(job.test), job.fitted.postprocess(scores.iloc[:, ::-1]))
    with pytest.raises(InputError, match="one column for each class"):
        job.fitted.postprocess(scores.iloc[:, 1:])


def test_every_form_of_input_gives_the_same_answers(job):
    paths = job.test["path"]
    expected = job.fitted.predict(job.test)
    forms = [
        paths,
        list(paths),
        tuple(map(Path, paths)),
        paths.to_numpy(dtype=str),
        job.test[["path"]].to_numpy(),
        Path(paths[0]).parent,
        job.test.assign(**{job.label: None, "notes": 1}),
    ]
    for form in forms:
        assert_same(job.fitted.predict(form), expected)
    assert_same(job.fitted.predict(paths[0]), job.fitted.predict([paths[0]]))
    assert len(job.fitted.predict([])) == 0


def test_a_file_scores_the_same_alone_as_in_a_batch(job):
    path = job.test["path"][3]
    together = job.fitted.predict_scores(job.test).loc[[path]]
    np.testing.assert_allclose(job.fitted.predict_scores([path]), together, atol=1e-6)


def test_several_threads_can_predict_at_once(job):
    paths = job.test["path"].unique()
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(job.fitted.predict_scores, paths))
    assert_same(pd.concat(answers), pd.concat(map(job.fitted.predict_scores, paths)))


def test_y_stands_for_the_label_column_and_the_seed_fixes_the_model(job):
    before = job.train.copy()
    labels = job.train[job.label].set_axis(job.train.index[::-1])
    again = job.make().fit(job.train.assign(**{job.label: "ignored"}), labels)
    assert same_weights(again.model_, job.fitted.model_)
    assert not same_weights(job.make(random_state=1).fit(job.train).model_, job.fitted.model_)
    assert again.score(job.test.drop(columns=job.label), job.test[job.label]) == job.fitted.score(
        job.test
    )
    assert_same(job.train, before)


def test_fit_changes_no_global_state_and_no_parameter(job):
    estimator = job.make(precision="mixed_bfloat16", random_state=None)
    params, weights = estimator.get_params(), estimator.backbone.get_weights()
    keras.utils.set_random_seed(7)
    expected = (random.random(), np.random.rand(), float(keras.random.uniform(())))
    keras.utils.set_random_seed(7)
    estimator.fit(job.train).predict(job.test)
    assert (random.random(), np.random.rand(), float(keras.random.uniform(()))) == expected
    assert keras.config.dtype_policy().name == "float32"
    assert all(value is params[name] for name, value in estimator.get_params().items())
    assert all(map(np.array_equal, weights, estimator.backbone.get_weights()))
    assert {layer.dtype_policy.name for layer in estimator.backbone.layers} == {"float32"}


def test_the_callers_dtype_policy_has_no_effect(job):
    estimator = job.make()
    keras.config.set_dtype_policy("mixed_float16")
    try:
        scores = estimator.fit(job.train).predict_scores(job.test)
        assert keras.config.dtype_policy().name == "mixed_float16"
    finally:
        keras.config.set_dtype_policy("float32")
    assert_same(scores, job.fitted.predict_scores(job.test))


def test_clone_is_unfitted(job, tmp_path):
    twin = clone(job.fitted)
    assert twin.get_params().keys() == job.fitted.get_params().keys()
    for method in ("predict", "predict_scores", "score", "tune"):
        with pytest.raises(NotFittedError):
            getattr(twin, method)(job.test)
    for method in (twin.save, twin.export):
        with pytest.raises(NotFittedError):
            method(tmp_path / "model")


def test_a_subclass_keeps_its_new_parameters_without_a_decorator(job):
    class Mine(type(job.fitted)):
        extra: int = 1

    assert clone(Mine(extra=5, epochs=2)).get_params()["extra"] == 5


def test_pipeline(job):
    rename = FunctionTransformer(lambda table: table.rename(columns={"file": "path"}))
    train, test = (t.rename(columns={"path": "file"}) for t in (job.train, job.test))
    pipeline = Pipeline([("rename", rename), ("model", job.make())]).fit(train)
    assert_same(pipeline.predict(test), job.fitted.predict(job.test))
    assert pipeline.score(test) == job.fitted.score(job.test)
    frozen = clone(FrozenEstimator(job.fitted)).fit(job.train, job.train[job.label])
    assert_same(frozen.predict(job.test), job.fitted.predict(job.test))


def test_grid_search_with_labels_inside_the_table(job):
    grid = {"schedule__end": [0.1], "learning_rate": [1e-2, 1.2e-2]}
    search = GridSearchCV(job.make(), grid, cv=kagkeras.GroupedKFold(2), error_score="raise")
    search.fit(job.train)
    assert (search.cv_results_["mean_test_score"] > 0.8).all()
    assert search.best_estimator_.schedule.end == 0.1
    assert search.score(job.test) > 0.9


def test_cross_val_score_in_worker_processes(job):
    folds = kagkeras.GroupedKFold(2)
    scores = cross_val_score(job.make(), job.train, cv=folds, n_jobs=2, error_score="raise")
    assert (scores > 0.8).all()


def test_stored_models_give_the_same_scores_in_a_fresh_process(job, tmp_path):
    expected = job.fitted.predict_scores(job.test)
    (tmp_path / "pickle").write_bytes(pickle.dumps(job.fitted))
    joblib.dump(job.fitted, tmp_path / "joblib")
    job.fitted.save(tmp_path / "saved")
    job.test.to_pickle(tmp_path / "test")
    code = """
        import pickle, sys, joblib, pandas as pd
        folder = sys.argv[1]
        models = [pickle.load(open(f"{folder}/pickle", "rb")), joblib.load(f"{folder}/joblib")]
        import kagkeras
        models.append(kagkeras.load(f"{folder}/saved"))
        test = pd.read_pickle(f"{folder}/test")
        pd.to_pickle([model.predict_scores(test) for model in models], f"{folder}/scores")
    """
    run_python(code, tmp_path)
    for scores in pd.read_pickle(tmp_path / "scores"):
        assert_same(scores, expected)


def test_save_keeps_all_that_was_learned(job, tmp_path):
    tuned = copy.copy(job.fitted).tune(job.test[:5])
    tuned.save(tmp_path / "model")
    loaded = kagkeras.load(tmp_path / "model")
    assert loaded.learned_state().keys() == tuned.learned_state().keys()
    assert same_weights(loaded.model_, tuned.model_)
    for name, value in tuned.learned_state().items():
        if isinstance(value, pd.DataFrame):
            assert_same(getattr(loaded, name), value)
    assert loaded.postprocessor_.get_params() == tuned.postprocessor_.get_params()
    assert same_weights(clone(loaded).fit(job.train).model_, job.fitted.model_)


def test_tune_changes_only_postprocessing(job):
    tuned = copy.copy(job.fitted)
    assert tuned.tune(job.test[:5]) is tuned
    assert tuned.postprocessor_.get_params() != job.fitted.postprocessor_.get_params()
    assert_same(tuned.predict_scores(job.test), job.fitted.predict_scores(job.test))


def test_one_error_names_every_bad_file_and_the_earlier_fit_survives(job, tmp_path):
    (tmp_path / "text.jpg").write_text("not a photo")
    bad = job.train.copy()
    bad.loc[[2, 40], "path"] = [str(tmp_path / "gone.jpg"), str(tmp_path / "text.jpg")]
    bad.loc[0, job.label] = "another"
    estimator = copy.copy(job.fitted)
    for method in (estimator.fit, estimator.predict):
        with pytest.raises(
            UnreadableFilesError, match=r"(?s)2 of 48.*gone.jpg \(missing.*text.jpg"
        ):
            method(bad)
    assert_same(estimator.predict(job.test), job.fitted.predict(job.test))


def test_skipped_files_are_recorded(job, tmp_path):
    bad = job.train.copy()
    bad.loc[2, "path"] = str(tmp_path / "gone.jpg")
    with pytest.warns(UserWarning, match="gone.jpg"):
        estimator = job.make(on_error="skip").fit(bad)
    assert estimator.skipped_.values.tolist() == [[bad["path"][2], "missing"]]
    assert same_weights(estimator.model_, job.make().fit(bad.drop(2)).model_)


@pytest.mark.parametrize("blank", [None, "", "  ", np.nan])
def test_a_blank_label_is_an_error(job, blank):
    table = job.train.astype(object)
    table.loc[7, job.label] = blank
    with pytest.raises(InputError, match="blank in row 7"):
        job.make().fit(table)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("backbone", 3),
        ("batch_size", 2.5),
        ("callbacks", [print]),
        ("ema", 0.999),
        ("epochs", 0),
        ("epochs", True),
        ("learning_rate", float("nan")),
        ("on_error", "ignore"),
        ("postprocessor", None),
        ("precision", "int8"),
        ("random_state", -1),
        ("schedule__warmup", 5),
    ],
)
def test_a_bad_parameter_is_named(job, name, value):
    with pytest.raises(InputError, match=f"^{name} must be .* got"):
        job.make().set_params(**{name: value}).fit(job.train)
