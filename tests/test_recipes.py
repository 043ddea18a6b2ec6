"""Each recipe runs small, from a folder laid out as Kaggle's to a submission."""

import runpy
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

import kagkeras
from kagkeras import recipes
from kagkeras.nn.backbones import ARCHITECTURES
from tests.animals import BOX, FIXED, padded_backbone, white_squares
from tests.helpers import ROOT, tinted_photos, tiny_backbone
from tests.sounds import RATE, sound, tiny_sound_backbone
from tests.videos import flashing, record

SMALL = {"learning_rate": 1e-2, "batch_size": 8, **FIXED}


@pytest.fixture
def submit(monkeypatch, tmp_path):
    def run(script, recipe, *args, **overrides):
        made, real = [], partial(getattr(recipes, recipe), **SMALL | overrides)
        monkeypatch.setattr(recipes, recipe, lambda **own: made.append(real(**own)) or made[0])
        monkeypatch.setattr("sys.argv", ["", *map(str, [tmp_path, tmp_path / "out.csv", *args])])
        runpy.run_path(str(ROOT / f"examples/kaggle/{script}.py"))
        return pd.read_csv(tmp_path / "out.csv"), made[0]

    return run


def names(table):
    return [Path(path).name for path in table["path"]]


@pytest.mark.parametrize("name", recipes.__all__)
def test_at_full_size_a_recipe_has_its_members_on_known_backbones(name):
    counts = {
        "birdclef_49th": 6,
        "cassava_7th": 6,
        "cassava_16th": 3,
        "dfl_6th": 3,
        "happywhale_14th": 8,
    }
    recipe = getattr(recipes, name)()
    recipe.check_params()
    assert len(recipe.estimators) == counts[name]
    assert all(member.backbone.split(".")[0] in ARCHITECTURES for member in recipe.estimators)


@pytest.mark.parametrize(
    ("recipe", "params"),
    [
        ("cassava_7th", {"distill": True, "cv": None, "epochs": 2}),
        ("cassava_16th", {"cv": 2, "epochs": 10}),
    ],
)
def test_cassava(submit, tmp_path, recipe, params):
    for seed, (part, file) in enumerate([("train", "train"), ("test", "sample_submission")]):
        photos = tinted_photos(tmp_path / f"{part}_images", 9 if seed else 48, seed)
        table = pd.DataFrame({"image_id": names(photos), "label": photos.index % 3 * (1 - seed)})
        table.to_csv(tmp_path / f"{file}.csv", index=False)
    found, model = submit(
        "cassava", recipe, recipe, backbone=tiny_backbone(), image_size=16, **params
    )
    assert found.to_dict("list") == {"image_id": names(photos), "label": [0, 1, 2] * 3}
    if params.get("distill"):
        assert model.weights_[6:].sum() == pytest.approx(0.4) and len(model.members_) == 11
        assert model.members_[-1].label_treatment.teachers == model.members_[:6]


def test_happywhale(submit, tmp_path):
    train = white_squares(tmp_path / "train_images", 36).assign(image=names)
    test = white_squares(tmp_path / "test_images", 6, seed=1)
    labels = train.assign(species=train["individual"], individual_id=train["individual"])
    labels[["image", "species", "individual_id"]].to_csv(tmp_path / "train.csv", index=False)
    boxes = train.set_index("image")[BOX][:32]
    boxes.add_prefix("body_").join(boxes.add_prefix("fin_")).to_csv(tmp_path / "boxes.csv")
    small = {"backbone": padded_backbone(), "image_size": 32, "epochs": 3, "dimensions": 16}
    found, model = submit("happywhale", "happywhale_14th", tmp_path / "boxes.csv", **small)
    assert found["image"].tolist() == names(test)
    ranked = [[name for name in row.split() if name[0] == "a"] for row in found["predictions"]]
    assert [row[0] for row in ranked] == test["individual"].tolist()
    assert len({id(member._cropper) for member in model.members_}) == 2
    assert model.members_[3].distillation.teacher is model.members_[2]
    assert hasattr(model.members_[3], "pseudo_labels_")


def test_dfl(submit, tmp_path):
    rng, rows = np.random.default_rng(0), []
    kinds = {"bright": "play", "dark": "throwin"}
    for part, video in (("train", "a_0"), ("test", "b_0")):
        events = {frame: list(kinds)[frame // 40 % 2] for frame in range(20, 480, 40)}
        (tmp_path / part).mkdir()
        wide = {frame + n: name for frame, name in events.items() for n in (-1, 0, 1)}
        record(tmp_path / part / f"{video}.mp4", flashing(480, wide, rng))
        rows.append(pd.DataFrame([(video, n / 25, kinds[e]) for n, e in events.items()]))
    truth = [table.set_axis(["video_id", "time", "event"], axis=1) for table in rows]
    truth[0].to_csv(tmp_path / "train.csv", index=False)
    found, _ = submit("dfl", "dfl_6th", backbone=tiny_backbone(), image_size=24, epochs=4)
    assert found.columns.tolist() == ["video_id", "time", "event", "score"]
    tables = (table.rename(columns={"video_id": "path"}) for table in (truth[1], found))
    assert kagkeras.metrics.event_average_precision(*tables, recipes.DFL_TOLERANCES) > 0.9


def test_birdclef(submit, tmp_path):
    rng, rows, turns = (
        np.random.default_rng(0),
        [],
        ["clicker"] * 4 + ["nocall"] * 8 + ["whistler"] * 4,
    )

    def write(path, parts):
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, np.concatenate([sound(part, 5, rng) for part in parts]), RATE)

    for number in range(16):
        label = turns[-(number % 2)]
        write(tmp_path / f"train_short_audio/{label}/XC{number}.ogg", [label])
        rows.append((label, "[]", 42.4, -76.4, "2015-05-00", f"XC{number}.ogg"))
    columns = ["primary_label", "secondary_labels", "latitude", "longitude", "date", "filename"]
    pd.DataFrame(rows, columns=columns).to_csv(tmp_path / "train_metadata.csv", index=False)
    write(tmp_path / "train_soundscapes/7_SSW_20170501.ogg", turns)
    ends = range(5, 85, 5)
    labels = {
        "row_id": [f"7_SSW_{end}" for end in ends],
        "site": "SSW",
        "audio_id": 7,
        "seconds": ends,
    }
    pd.DataFrame(labels).assign(birds=turns).to_csv(
        tmp_path / "train_soundscape_labels.csv", index=False
    )
    place = tmp_path / "test_soundscapes/SSW_recording_location.txt"
    place.parent.mkdir()
    place.write_text("Sapsucker Woods\nLatitude: 42.47\nLongitude: -76.45\n")
    shutil.copy(
        tmp_path / "train_soundscapes/7_SSW_20170501.ogg", place.with_name("9_SSW_20170502.ogg")
    )
    found, model = submit(
        "birdclef", "birdclef_49th", backbone=tiny_sound_backbone(), epochs=12, cv=2
    )
    assert found["row_id"].tolist() == [f"9_SSW_{end}" for end in ends]
    assert found["birds"][[1, 8, 14]].tolist() == ["clicker", "nocall", "whistler"]
    assert len(model.scales_) == 6 and len(model.postprocessor_.occurrences) == 16
