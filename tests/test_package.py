"""Promises about the package as a whole."""

import re

import numpy as np
import pytest

import kagkeras
from kagkeras.cli import main
from kagkeras.nn.backbones import load_backbone
from tests.helpers import B0, run_python, tiny_backbone
from tests.sounds import tiny_sound_backbone


def test_import_and_help_load_nothing_heavy():
    code = """
        import sys, kagkeras.cli
        try:
            kagkeras.cli.main(["--help"])
        except SystemExit:
            print(sorted({"numpy", "pandas", "sklearn", "keras"} & set(sys.modules)))
    """
    output = run_python(code).stdout
    assert "demo" in output and output.endswith("[]\n")


def test_metrics_tables_and_postprocessing_need_no_tensorflow():
    code = """
        import sys
        from kagkeras import GroupedKFold, ShareCorrection, birds, datasets, metrics, read_table
        from kagkeras import ArcFace, CandidateRanker, PeakPicker, events, individuals
        assert not {"tensorflow", "keras"} & set(sys.modules)
    """
    run_python(code)


def test_the_demo_is_quiet_uses_no_network_and_learns(tmp_path):
    load_backbone(B0)  # the one download there is
    # OpenVINO's telemetry is silent when CI is set, and keeps its files in the home folder.
    code = """
        import os, sys
        import huggingface_hub.constants
        os.environ["HOME"] = sys.argv[1]
        attempts = []
        def refuse(event, args):
            if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto", "urllib.Request"):
                attempts.append(event)
                raise OSError("no network")
        sys.addaudithook(refuse)
        from kagkeras.cli import main
        status = main(["demo", "--files", "160"])
        assert "openvino" in sys.modules
        assert not [name for name in sys.modules if name.startswith("openvino_telemetry")]
        assert not attempts, attempts
        sys.exit(status)
    """
    result = run_python(code, tmp_path, env={"CI": None, "TF_CPP_MIN_LOG_LEVEL": None})
    assert float(re.search(r"held-out photos: (\S+)", result.stdout)[1]) > 0.8
    assert re.search(r"leaf_\d+\.jpg", result.stdout)
    lines = [line for line in result.stderr.splitlines() if line.strip()]
    assert lines and all(re.search(r"\| \d+/\d+, \S+ left", line) for line in lines), lines
    assert not (tmp_path / "intel").exists()


def test_the_bird_demo_runs(capsys, monkeypatch):
    monkeypatch.setattr(
        "kagkeras.cli.demos._params",
        lambda _: {"backbone": tiny_sound_backbone(), "learning_rate": 1e-2, "random_state": 0},
    )
    assert main(["demo", "birds", "--files", "20"]) == 0
    assert re.search(r"(?s)Row-wise F1 .*: [01]\.\d+.*descender", capsys.readouterr().out)


def test_the_matching_demo_runs(capsys, monkeypatch):
    small = {"backbone": tiny_backbone(), "epochs": 2, "random_state": 0}
    monkeypatch.setattr("kagkeras.cli.demos._params", lambda _: small)
    assert main(["demo", "individuals", "--files", "32"]) == 0
    assert re.search(r"(?s)MAP@5 on 10 .*: [01]\.\d+.*fish_004 +3 ", capsys.readouterr().out)


def test_the_event_demo_runs(capsys, monkeypatch):
    small = {"backbone": tiny_backbone(), "temporal": None, "random_state": 0}
    monkeypatch.setattr("kagkeras.cli.demos._params", lambda _: small)
    assert main(["demo", "events", "--files", "2"]) == 0
    assert re.search(r"(?s)new videos: [01]\.\d+.*floor.*What it finds", capsys.readouterr().out)


def test_a_users_mistake_is_one_line(capsys):
    assert main(["demo", "--files", "8", "--backbone", "no/such/folder"]) == 1
    assert re.fullmatch(r"kagkeras: backbone: .* is not a folder.*\n", capsys.readouterr().err)


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="Nothing"):
        _ = kagkeras.Nothing


def test_training_and_prediction_run_on_jax(tmp_path):
    code = """
        import sys, pathlib, kagkeras
        from tests.helpers import *
        folder = pathlib.Path(sys.argv[1])
        train, test = tinted_photos(folder, 48), tinted_photos(folder, 12, seed=1)
        model = tiny_classifier(ema=0.1, accumulation_steps=2, epochs=4, checkpoint_dir=folder)
        class Reader(keras.callbacks.Callback):
            def on_train_batch_end(self, batch, logs):
                self.model.get_weights()
        model.set_params(callbacks=[Reader()]).fit(train, validation=test)
        assert keras.backend.backend() == "jax" and model.score(test) > 0.9
        assert model.history_["val_loss"].iloc[-1] < model.history_["val_loss"].iloc[0]
        model.save(folder / "model")
        np.save(folder / "scores", model.predict_scores(test))
        pretrained = tiny_classifier(backbone=B0, image_size=32, epochs=1, frozen_stages=6)
        assert pretrained.fit(train).history_["loss"].notna().all()
        from tests.sounds import easy_recordings, tiny_detector
        calls = easy_recordings(folder / "calls", 48)
        assert tiny_detector().fit(calls).score(calls) > 0.9
        from tests.animals import tiny_cropper, tiny_matcher, white_squares
        boxed = white_squares(folder / "boxed", 48)
        teacher = tiny_matcher(cropper=tiny_cropper()).fit(boxed)
        assert teacher.score(boxed["path"], boxed["individual"]) > 0.9
        student = tiny_matcher(distillation=kagkeras.Distillation(teacher=teacher)).fit(boxed)
        assert student.score(boxed) > 0.9
        from tests.videos import flashes, tiny_spotter
        clips = flashes(folder / "clips", 24)
        assert tiny_spotter(average_epochs=2).fit(clips).score(clips) > 0.9
    """
    run_python(code, tmp_path, env={"KERAS_BACKEND": "jax"})
    scores = kagkeras.load(tmp_path / "model").predict_scores(sorted(tmp_path.glob("1_*.png")))
    np.testing.assert_allclose(scores, np.load(tmp_path / "scores.npy"), atol=1e-4)
