import copy
import os
import shutil
import signal
import sqlite3
import threading
import time
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import kagkeras
from kagkeras import BatchRun
from kagkeras.errors import StoreError
from kagkeras.runtime import readings
from tests.helpers import run_python, tinted_photos, tiny_classifier


@pytest.mark.parametrize(
    ("name", "files", "change"),
    [
        ("classifier", "photos", {"postprocessor__field_shares": "uniform"}),
        ("matcher", "sightings", {"postprocessor__threshold": 0.2, "blend": 0.5}),
        ("detector", "recordings", {"postprocessor__threshold": 0.9}),
        ("spotter", "clips", {"postprocessor__threshold": 0.9, "tolerances": [1]}),
    ],
)
def test_only_what_changed_is_read_again(name, files, change, request, tmp_path):
    model = request.getfixturevalue(name)
    paths = [shutil.copy(path, tmp_path) for path in request.getfixturevalue(files)["path"][:5]]
    model.save(tmp_path / "model")

    def counts(model):
        with BatchRun(tmp_path / "store") as run:
            scores = model.predict_scores(paths)
        pd.testing.assert_frame_equal(scores, model.predict_scores(paths), check_exact=True)
        return run.computed, run.reused

    assert counts(model) == (5, 0)
    assert counts(kagkeras.load(tmp_path / "model").set_params(**change)) == (0, 5)
    shutil.copy(paths[1], paths[0])
    assert counts(model) == (1, 4)
    assert counts(copy.copy(model).set_params(precision="mixed_float16")) == (5, 0)
    changed = kagkeras.load(tmp_path / "model")
    changed.model_.weights[0].assign(changed.model_.weights[0] * 0.5)
    assert counts(changed) == (5, 0)


def test_boxes_enrolment_and_a_fit_inside_a_run(matcher, herd, sightings):
    boxed = herd[:1].assign(x_min=0, y_min=0, x_max=12, y_max=12)
    with BatchRun() as run:
        whole, part = matcher.transform(herd[:1]), matcher.transform(boxed)
        assert run.computed == 2 and not np.array_equal(whole, part)
        more = copy.copy(matcher).enroll(sightings[12:16])
        assert more.predict(sightings[12:16]).tolist() == ["a12", "a13", "a14", "a15"]
        assert (run.computed, run.reused) == (6, 4)


def test_a_bad_file_costs_only_itself_and_is_tried_again(classifier, new_photos, tmp_path):
    model, paths = copy.copy(classifier), [*new_photos["path"][:2], str(tmp_path / "late.png")]
    Path(paths[2]).write_text("not yet copied")
    with BatchRun(tmp_path / "store") as run, pytest.warns(UserWarning, match="late.png"):
        assert model.set_params(on_error="skip").predict(paths).tolist() == [
            "blight",
            "healthy",
            None,
        ]
    assert run.failures["path"].tolist() == paths[2:]
    shutil.copy(new_photos["path"][2], paths[2])
    with BatchRun(tmp_path / "store") as run:
        assert model.predict(paths)[2] == "mosaic" and run.computed == 1 and run.failures.empty


def test_a_store_never_replaces_another_file(tmp_path):
    (tmp_path / "labels.csv").write_text("path,label\n" * 99)
    sqlite3.connect(tmp_path / "own.db").execute("CREATE TABLE sightings (x)").connection.close()
    for name, message in (("labels.csv", "no store of scores"), ("own.db", "another program's")):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(StoreError, match=message), BatchRun(tmp_path / name):
            pass
        assert (tmp_path / name).read_bytes() == before


def test_a_reading_reaches_the_disk_while_the_next_file_is_still_running(tmp_path, monkeypatch):
    monkeypatch.setattr(readings, "_COMMIT_SECONDS", 0.2)
    store, key = readings.ReadingStore(tmp_path / "s"), readings.Key("m", b"f", "", 1, 2)
    store.put(key, [np.float32([1, 2]), np.zeros((0, 3))])
    store._timer.join(10)
    assert readings.ReadingStore(tmp_path / "s").get(key)[0].tolist() == [1, 2]


def test_a_killed_command_goes_on_where_it_stopped_and_needs_no_tensorflow(
    classifier, photos, tmp_path
):
    copy.copy(classifier).set_params(backbone="resnet18").save(tmp_path / "model")
    kagkeras.load(tmp_path / "model").predict(photos[:1])  # which stores the compiled graph
    code = """
        import os, sys
        from kagkeras.cli import main
        from kagkeras.runtime import readings
        put, left = readings.ReadingStore.put, [int(sys.argv[1])]
        def dying(*args):
            put(*args)
            left[0] -= 1
            left[0] or os.kill(os.getpid(), 9)
        readings.ReadingStore.put, readings._COMMIT_SECONDS = dying, 0
        assert main(sys.argv[2:]) == 0 and not {"keras", "tensorflow"} & set(sys.modules)
    """
    command = [
        "predict",
        tmp_path / "model",
        Path(photos["path"][0]).parent,
        "-o",
        tmp_path / "a.csv",
    ]
    assert run_python(code, 20, *command, check=False).returncode == -signal.SIGKILL
    assert not (tmp_path / "a.csv").exists()
    assert "28 newly read, 20 from the store" in run_python(code, -1, *command).stderr
    assert kagkeras.read_table(tmp_path / "a.csv")["label"].tolist() == list(
        classifier.predict(photos)
    )


class ListsOnly(joblib.parallel.ThreadingBackend):
    """As Ray's back end is."""

    supports_return_generator = False


@pytest.mark.parametrize("backend", ["loky", ListsOnly()], ids=["processes", "lists only"])
def test_workers_give_the_same_scores(backend, classifier, photos, tmp_path, monkeypatch):
    copy.copy(classifier).set_params(backbone="resnet18").save(tmp_path / "model")
    model = kagkeras.load(tmp_path / "model")
    monkeypatch.chdir(Path(photos["path"][0]).parent)
    expected = model.predict_scores(".")
    with joblib.parallel_config(backend), BatchRun(n_jobs=2):
        pd.testing.assert_frame_equal(model.predict_scores("."), expected, check_exact=True)


def test_a_dask_cluster_gives_the_same_results_even_if_a_worker_is_killed(photos, tmp_path):
    ensemble = kagkeras.Ensemble([tiny_classifier()], cv=2, random_state=0)
    alone = copy.copy(ensemble).fit(photos)
    many = tinted_photos(tmp_path, 40, seed=2)["path"].repeat(100)
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        with joblib.parallel_config("dask"):
            spread = ensemble.set_params(n_jobs=-1).fit(photos)
        assert all(client.run(lambda: "tensorflow" in __import__("sys").modules).values())
        np.testing.assert_allclose(spread.oof_scores_, alone.oof_scores_, atol=1e-5)
        victim, done_at_kill = min(client.run(os.getpid).values()), []

        def kill():
            while not run.computed:
                time.sleep(0.005)
            os.kill(victim, signal.SIGKILL)
            done_at_kill.append(run.computed)

        with joblib.parallel_config("dask"), BatchRun(n_jobs=-1) as run:
            threading.Thread(target=kill, daemon=True).start()
            scores = spread.predict_scores(many)
    assert done_at_kill[0] < len(many) / 2
    pd.testing.assert_frame_equal(scores, spread.predict_scores(many), check_exact=True)
