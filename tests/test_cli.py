import copy
import json
import shlex
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kagkeras
import kagkeras.jobs
from kagkeras.cli import main
from kagkeras.cli.params import new_estimator, with_params
from tests.helpers import tiny_backbone
from tests.videos import flashing, record


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        try:
            code = main(shlex.split(line))
        except SystemExit as stop:
            code = stop.code
        output = capsys.readouterr()
        assert code == status, output.err
        return output

    return run


def inbox(table, count, *broken):
    Path("in").mkdir()
    for name in broken:
        Path("in", name).write_text("damaged")
    return [shutil.copy(path, "in") for path in table["path"][:count]]


def test_a_folder_of_subfolders_to_a_model_and_its_answers(run, photos, new_photos, monkeypatch):
    tiny = partial(kagkeras.NoisyLeafClassifier, backbone=tiny_backbone())
    monkeypatch.setitem(vars(kagkeras), "NoisyLeafClassifier", tiny)
    for path, label in photos.to_numpy():
        Path("train", f"={label}").mkdir(parents=True, exist_ok=True)
        shutil.copy(path, f"train/={label}")
    kagkeras.write_table(new_photos.assign(label="=" + new_photos["label"]), "test.xlsx")
    run(
        "fit leaves train -o m.kagkeras --epochs=3 --image-size 16 --learning-rate 1e-2 -q "
        "--warmup 0.2 --on-error skip"
    )
    model = kagkeras.load("m.kagkeras")
    assert (model.epochs, model.schedule.warmup, model.verbose, model.on_error) == (
        3,
        0.2,
        1,
        "raise",
    )
    assert run("score m.kagkeras test.xlsx").out == "1.0000\n"
    assert ",'=blight," in run("predict m.kagkeras test.xlsx").out
    run("predict m.kagkeras --tta 1 test.xlsx -o out/a.csv")
    answers = kagkeras.read_table("out/a.csv")
    assert answers["label"].tolist() == answers["given_label"].tolist()
    assert answers["path"].tolist() == new_photos["path"].tolist()
    run("predict m.kagkeras test.xlsx -o s.csv --format cassava")
    assert Path("s.csv").read_text().startswith("image_id,label\n1_000.png,")
    run("tune m.kagkeras test.xlsx -o tuned.kagkeras")
    assert "--field-shares {=blight: 0.3333" in run("info tuned.kagkeras").out
    run("export m.kagkeras -o saved")
    assert Path("saved/saved_model.pb").exists()


def test_failed_is_not_the_same_as_nothing_heard(run, detector, recordings):
    detector.save("m.kagkeras")
    inbox(recordings, 3, "=bad.wav")
    errors = run("predict m.kagkeras in -o a.csv", 3).err
    assert "failed: in/=bad.wav (not a whole" in errors and "1 could not be read" in errors
    answers = kagkeras.read_table("a.csv")
    assert answers["label"].fillna("?").tolist() == ["clicker", "whistler", "nocall", "?"]
    assert answers["error"].notna().tolist() == [False, False, False, True]
    assert kagkeras.read_table("a.csv.failures.csv")["path"].tolist() == [
        str(Path.cwd() / "in/=bad.wav")
    ]
    for kind in ("raven", "audacity"):
        assert "0 newly read" in run(f"predict m.kagkeras in -o {kind} --format {kind}", 3).err
        assert len(list(Path(kind).glob("*.txt"))) == 3
    run("predict m.kagkeras in -o b.csv --format birdclef", 3)
    assert Path("b.csv").read_text().endswith("0_002_5,nocall\n")
    Path("in/=bad.wav").unlink()
    assert "0 newly read" in run("predict m.kagkeras in -o a.csv --allowed-species clicker").err
    assert set(kagkeras.read_table("a.csv")["label"]) == {"clicker", "nocall"}
    assert not Path("a.csv.failures.csv").exists()
    shutil.copytree("in", "other_site")
    assert (
        "holds the results of"
        in run("predict m.kagkeras other_site -o raven --format raven", 1).err
    )
    Path("in/0_002.wav").write_text("the quiet one is now damaged")
    run("predict m.kagkeras in -o raven --format raven", 3)
    assert len(list(Path("raven").glob("*.txt"))) == 2


def test_every_format_of_events(run, spotter, clips):
    spotter.save("m.kagkeras")
    inbox(clips, 1, "bad.mp4")
    record("in/quiet.mp4", flashing(12, {}, np.random.default_rng(0)))
    for output in (
        "a.xlsx",
        "d.csv --format dfl",
        "s --format soccernet",
        *["c --format clips"] * 2,
    ):
        run(f"predict m.kagkeras in -o {output}", 3)
    assert kagkeras.read_table("a.xlsx")["event"].fillna("?").tolist() == ["bright", "?", "none"]
    assert kagkeras.events.read_dfl("d.csv")["event"].tolist() == ["bright"]
    games = {f.parent.name: json.loads(f.read_text()) for f in Path("s").glob("*/*.json")}
    assert {name: len(game["predictions"]) for name, game in games.items()} == {
        "0_000": 1,
        "quiet": 0,
    }
    assert len(list(Path("c").iterdir())) == 1
    run("predict m.kagkeras in/quiet.mp4 -o scores.csv --format scores")
    assert list(kagkeras.read_table("scores.csv")) == ["path", "time", "bright", "dark"]


def test_matching_enrolling_and_boxes(run, matcher, sightings, cropper, squares):
    matcher.save("m.kagkeras")
    kagkeras.write_table(sightings[12:14], "new.csv")
    run("enroll m.kagkeras new.csv --on-error skip")
    assert kagkeras.load("m.kagkeras").on_error == "raise"
    run(f"predict m.kagkeras new.csv gone.png {sightings['path'][0]} -o a.csv", 3)
    answers = kagkeras.read_table("a.csv")
    assert answers["individual"].fillna("?").tolist() == ["a12", "a13", "?", "a00"]
    assert answers["closest"].iloc[0] == sightings["path"][12] and "score_5" in answers
    run("predict m.kagkeras new.csv gone.png -o h.csv --format happywhale", 3)
    assert pd.read_csv("h.csv")["predictions"].str.split().str[0].tolist() == ["a12", "a13"]
    cropper.save("c.kagkeras")
    run(f"predict c.kagkeras {squares['path'][0]} gone.png -o b.csv", 3)
    boxes = kagkeras.read_table("b.csv")
    assert boxes["x_max"].notna().tolist() == boxes["error"].isna().tolist() == [True, False]
    assert "Job: boxes" in run("info c.kagkeras").out


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("fit plants t.csv -o n", 2, "invalid choice: 'plants'"),
        ("fit leaves t.csv", 2, "required: -o/--output"),
        ("fit leaves t.csv -o n --epochs", 2, "--epochs needs a value"),
        ("fit leaves t.csv -o n --epoch 2", 1, "Did you mean --epochs?"),
        ("fit leaves t.csv -o n --epochs two", 1, "epochs must be an integer"),
        ("fit leaves t.csv -o n --mixing MixUp(beta=1)", 1, "unexpected keyword argument 'beta'"),
        ("fit leaves t.csv -o n --mixing exit()", 1, "exit is not one of kagkeras's classes"),
        ("fit leaves t.csv -o n --n-jobs 2", 1, "needs --cv"),
        ("fit leaves t.csv -o n --recipe dfl_6th", 1, "is for events, not leaves"),
        ("fit leaves t.csv -o t.csv", 1, "t.csv is not a model file, and would be lost"),
        ("fit leaves t.csv -o t.csv/n", 1, "t.csv/n can't be written"),
        ("fit leaves t.csv -o n", 1, "2 of 2 files can't be read"),
        ("fit leaves t.csv u.csv -o n", 1, "'a' in row 2 of t.csv and 'b' in row 2 of u.csv"),
        ("fit leaves in -o n", 1, "each file is in a subfolder"),
        ("predict m.kagkeras t.csv -o t.csv", 1, "is also an input"),
        ("predict m.kagkeras in -o t.csv", 1, "is a table of labels"),
        ("predict m.kagkeras in -o s.csv --store s.csv", 1, "is also an input"),
        ("predict m.kagkeras ~nobody9/x", 1, "is no file or folder"),
        ("fit leaves t.csv -o n --cv 1", 1, "cv must be an integer of at least 2"),
        ("predict m.kagkeras in -o in/0_000.png", 1, "must end in .csv"),
        ("predict m.kagkeras nowhere", 1, "'nowhere' is no file or folder"),
        ("predict m.kagkeras in -o a --format raven", 1, "one of table, scores, cassava"),
        ("predict t.csv in", 1, "not a kagkeras model file"),
        ("enroll m.kagkeras t.csv", 1, "for leaves, which has no enroll"),
        ("info \x1b[2J", 1, r"\x1b[2J can't be opened"),
    ],
)
def test_a_mistake_is_one_line(run, classifier, photos, line, status, message, monkeypatch):
    monkeypatch.setitem(vars(kagkeras), "NoisyLeafClassifier", lambda: kagkeras.load("m.kagkeras"))
    classifier.save("m.kagkeras")
    inbox(photos, 1)
    Path("t.csv").write_text(table := "path,label\na.jpg,a\nb.jpg,b\n")
    Path("u.csv").write_text("path,label\na.jpg,b\n")
    errors = run(line, status).err
    assert errors.startswith("kagkeras: ") and errors.count("\n") == 1 and message in errors
    assert Path("t.csv").read_text() == table


@pytest.mark.parametrize("job", kagkeras.jobs.ESTIMATORS)
def test_info_lists_every_parameter_as_it_can_be_typed(run, job):
    lines = [line for line in run(f"info {job}").out.splitlines() if line.startswith("  --")]
    typed = dict(
        line[4:].split("  ")[0].split(" ", 1) for line in lines if line.split("  ")[1].count(" ")
    )
    plain = new_estimator(job, None, {})
    assert len(lines) == len(plain.get_params())
    texts = {name.replace("-", "_"): text for name, text in typed.items()}
    for name, value in new_estimator(job, None, texts).get_params().items():
        usual = plain.get_params()[name]
        assert hasattr(value, "get_params") or value == (
            list(usual) if type(usual) is tuple else usual
        )


def test_values_recipes_and_ensembles(tmp_path, matcher):
    (tmp_path / "seen.csv").write_text("label,latitude,longitude\nowl,1,2\n")
    texts = {"brightness": "9", "front_end": "Mel(low=50)", "exhaustive": "true", "cv": "3"}
    texts |= {
        "group_column": "2021",
        "occurrences": f"@{tmp_path}/seen.csv",
        "image_size": "64,200",
    }
    ensemble = new_estimator("birds", None, texts)
    member = ensemble.estimators[0]
    assert (member.front_end.low, member.front_end.brightness, member.image_size) == (
        50,
        9,
        (64, 200),
    )
    assert member.exhaustive is True and member.group_column == "2021" and ensemble.cv == 3
    assert ensemble.postprocessor.occurrences["label"].tolist() == ["owl"]
    recipe = new_estimator("leaves", "cassava_16th", {"epochs": "20", "cv": "2", "warmup": "0.3"})
    assert {(m.frozen_epochs, m.schedule.warmup) for m in recipe.estimators} == {(2, 0.3)}
    fitted = kagkeras.Ensemble([copy.deepcopy(matcher)]).fit()
    with_params(fitted, {"threshold": "0.25", "blend": "1"})
    assert fitted.postprocessor_.threshold == 0.25 and fitted.members_[0].blend == 1
