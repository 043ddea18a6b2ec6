import copy
import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest

import kagkeras
from kagkeras.backend import keras
from kagkeras.errors import ModelFileError
from kagkeras.runtime import modelfile
from tests.animals import white_squares
from tests.helpers import ROOT, same_weights, tinted_photos, tiny_backbone
from tests.videos import flashes


@pytest.fixture
def saved(classifier, tmp_path):
    classifier.save(tmp_path / "model.kagkeras")
    return tmp_path / "model.kagkeras"


def rewrite(file, name, change, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(file) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    members[name] = change(members.get(name))
    with zipfile.ZipFile(file, "w", compression) as archive:
        for member, content in members.items():
            archive.writestr(member, content)


def test_a_file_of_format_1_still_opens_whole(tmp_path):
    model = kagkeras.load(ROOT / "tests/data/format_1.kagkeras")
    expected = json.loads((ROOT / "tests/data/format_1.json").read_text())
    photos = tinted_photos(tmp_path, 3, seed=1)
    np.testing.assert_allclose(model.predict_proba(photos), expected, atol=1e-4)
    assert len(model.label_issues_) == 24 and len(model.history_) == 3
    assert model.loss.t1 == 0.7 and model.augment[0].min_area == 0.9


@pytest.mark.parametrize(
    ("name", "generate"),
    [("individuals", white_squares), ("events", flashes), ("ensemble", tinted_photos)],
)
def test_files_of_the_other_jobs_in_format_1_still_open_whole(name, generate, tmp_path):
    model, table = (
        kagkeras.load(ROOT / f"tests/data/format_1_{name}.kagkeras"),
        generate(tmp_path, 2, 1),
    )
    expected = json.loads((ROOT / "tests/data/format_1_others.json").read_text())[name]
    # Encoders differ a little between builds, and so do the frames that they give back.
    np.testing.assert_allclose(model.predict_scores(table["path"]), expected, atol=0.05)
    assert model.score(table) == 1
    if name == "ensemble":
        assert model.oof_scores_.shape == (24, 3) and len(model.label_issues_) == 24


def test_values_keep_their_types(tmp_path):
    table = pd.DataFrame(
        {"text": ["007", None], "n": np.uint8([1, 2]), "f": [np.nan, 0.1]}, ["a", "b"]
    )
    plain = {1: (None, True, 2.5), "path": [tmp_path, {"tuple": "葉"}]}
    modelfile.write([plain, table, np.array(["a", 1], object)], tmp_path / "file")
    plain_again, table_again, objects = modelfile.read(tmp_path / "file", None)
    assert plain_again == plain and objects.tolist() == ["a", 1]
    pd.testing.assert_frame_equal(table_again, table)


def test_damage_anywhere_is_named_or_harmless(saved, classifier):
    whole, rng, refused = saved.read_bytes(), np.random.default_rng(0), 0
    for position in rng.integers(2, len(whole), 25):
        saved.write_bytes(whole[:position])
        with pytest.raises(ModelFileError, match=r"model\.kagkeras"):
            kagkeras.load(saved)
        saved.write_bytes(whole[:position] + bytes([whole[position] ^ 4]) + whole[position + 1 :])
        try:
            assert same_weights(kagkeras.load(saved).model_, classifier.model_)
        except ModelFileError as error:
            refused += "damaged" in str(error)
    assert refused > 15


def test_a_newer_file_says_to_upgrade(saved):
    rewrite(
        saved, "model.json", lambda s: s.replace(b'"format_version": 1', b'"format_version": 9')
    )
    with pytest.raises(ModelFileError, match=r"format version 9.*Upgrade"):
        kagkeras.load(saved)


def test_other_files_are_told_apart(saved, tmp_path):
    (tmp_path / "notes.txt").write_text("hello")
    with pytest.raises(ModelFileError, match="not a kagkeras model"):
        kagkeras.load(tmp_path / "notes.txt")
    with pytest.raises(ModelFileError, match="No such file"):
        kagkeras.load(tmp_path / "gone")
    rewrite(saved, "arrays/0.npy", lambda _: bytes(50_000_000), zipfile.ZIP_DEFLATED)
    with pytest.raises(ModelFileError, match="20 times its size"):
        kagkeras.load(saved)


def test_no_pickle_is_run_and_no_module_imported(saved, tmp_path):
    class Marker:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    pickled = io.BytesIO()
    np.save(pickled, np.array([Marker()]), allow_pickle=True)
    rewrite(saved, "arrays/0.npy", lambda _: pickled.getvalue())
    with pytest.raises(ModelFileError, match="allow_pickle"):
        kagkeras.load(saved)
    assert not (tmp_path / "ran").exists()
    rewrite(saved, "model.json", lambda s: s.replace(b"NoisyLeafClassifier", b"pathlib.Path"))
    with pytest.raises(ModelFileError, match=r"needs the class pathlib\.Path"):
        kagkeras.load(saved)


def test_a_failed_save_leaves_the_old_file_whole(saved, classifier, monkeypatch):
    before = saved.read_bytes()
    with_code = copy.copy(classifier)
    with_code.backbone = tiny_backbone(keras.layers.Lambda(lambda x: x))
    with pytest.raises(ModelFileError, match=r"backbone can't be stored.*lambda"):
        with_code.save(saved)

    def full_disk(*args, **kwargs):
        raise OSError("No space left on device")

    monkeypatch.setattr(np, "save", full_disk)
    with pytest.raises(ModelFileError, match="can't be written: No space"):
        classifier.save(saved)
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]
