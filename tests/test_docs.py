"""The manual's code runs, on a tiny network."""

import re
import runpy
import shlex
import shutil
from functools import partial

import pytest
from sklearn.base import clone

import kagkeras
from kagkeras.cli import main
from tests.animals import tinted_animals, tiny_cropper, tiny_matcher, white_squares
from tests.helpers import ROOT, tinted_photos, tiny_backbone
from tests.sounds import easy_recordings, tiny_sound_backbone
from tests.videos import flashes, tiny_spotter

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.fixture
def users_folder(tmp_path, monkeypatch, classifier):
    classifier.save(tmp_path / "fitted.kagkeras")
    for seed, name in enumerate(["train", "test", "field_sample"]):
        tinted_photos(tmp_path / name, 24, seed).to_csv(tmp_path / f"{name}.csv", index=False)
    shutil.copy(tinted_photos(tmp_path / "new_photos", 3)["path"][0], tmp_path / "leaf.jpg")
    small = {"backbone": tiny_backbone(), "image_size": 16, "epochs": 4, "learning_rate": 1e-2}
    real = kagkeras.NoisyLeafClassifier
    monkeypatch.setitem(vars(kagkeras), real.__name__, lambda **params: real(**small | params))
    easy_recordings(tmp_path / "calls", 24).to_csv(tmp_path / "calls.csv", index=False)
    soundscapes = easy_recordings(tmp_path / "recordings", 6, seed=1).assign(start=0, end=5)
    soundscapes.to_csv(tmp_path / "soundscape_labels.csv", index=False)
    sound = {"backbone": tiny_sound_backbone(), "epochs": 8, "learning_rate": 1e-2, "batch_size": 8}
    detector = kagkeras.BirdCallDetector
    monkeypatch.setitem(vars(kagkeras), detector.__name__, lambda **p: detector(**sound | p))
    white_squares(tmp_path / "boxes", 24).to_csv(tmp_path / "boxes.csv", index=False)
    for seed, name in enumerate(["catalogue", "sightings", "todays_photos"]):
        animals = tinted_animals(tmp_path / name, 36, seed, animals=6 + seed)
        animals.to_csv(tmp_path / f"{name}.csv", index=False)
    for seed, name in enumerate(["events", "checked_events", "matches"]):
        flashes(tmp_path / name, 6 if seed else 24, seed).to_csv(
            tmp_path / f"{name}.csv", index=False
        )
    for tiny in (tiny_spotter(), tiny_matcher(), tiny_cropper(epochs=2)):
        monkeypatch.setitem(vars(kagkeras), type(tiny).__name__, partial(like, tiny))
    recipe = partial(kagkeras.recipes.cassava_16th, backbone=tiny_backbone())
    monkeypatch.setattr(kagkeras.recipes, "cassava_16th", recipe)
    monkeypatch.chdir(tmp_path)


def like(tiny, **params):
    return clone(tiny).set_params(**params)


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page, users_folder):
    namespace = {}
    for block in blocks(page):
        exec(compile(block, str(page), "exec"), namespace)
    tables = {
        "bird": "soundscape_labels",
        "individuals": "todays_photos",
        "boxes": "boxes",
        "events": "matches",
    }
    name = next((tables[word] for word in tables if word in page.name), "test")
    test = kagkeras.read_table(f"{name}.csv")
    assert (namespace.get("model") or namespace["search"]).score(test) > 0.6


def test_the_commands_run(users_folder, tmp_path):
    text = "".join((ROOT / name).read_text() for name in ("README.md", "docs/command-line.md"))
    for line in dict.fromkeys(re.findall(r"(?m)^kagkeras (.*)", text)):
        assert main(shlex.split(line, comments=True)) == 0, line
    assert len(kagkeras.read_table("answers.csv")) == 3
    assert len(list(tmp_path.glob("raven/*.selections.txt"))) == 6


def test_the_example_runs(users_folder, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["leaves.py", "train.csv", "new_photos", "output"])
    runpy.run_path(str(ROOT / "examples/leaves.py"))
    assert "0_001.png: healthy" in capsys.readouterr().out


def test_the_bird_example_runs(users_folder, monkeypatch, tmp_path):
    monkeypatch.setattr("sys.argv", ["birds.py", "calls.csv", "recordings", "output"])
    runpy.run_path(str(ROOT / "examples/birds.py"))
    table = kagkeras.birds.read_raven(tmp_path / "output/raven/1_001.Table.1.selections.txt")
    assert table["label"].tolist() == ["whistler"]


def test_the_matching_example_runs(users_folder, monkeypatch, tmp_path):
    monkeypatch.setattr("sys.argv", ["individuals.py", "catalogue.csv", "todays_photos", "output"])
    runpy.run_path(str(ROOT / "examples/individuals.py"))
    candidates = kagkeras.read_table(tmp_path / "output/candidates.csv")
    assert len(candidates) == 36 * 5 and candidates["individual"].iloc[5] == "a01"


def test_the_event_example_runs(users_folder, monkeypatch, tmp_path):
    monkeypatch.setattr("sys.argv", ["events.py", "events.csv", "matches", "output"])
    runpy.run_path(str(ROOT / "examples/events.py"))
    assert kagkeras.read_table("output/events.csv")["event"].tolist() == ["bright", "dark"] * 3
    assert len(list((tmp_path / "output/clips").iterdir())) == 5


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text())


def test_links_lead_somewhere():
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", prose(page)):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name} links to {name}"
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", prose(target).lower())
                anchors = [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
                assert anchor in anchors, f"{page.name} links to {name}#{anchor}"


def test_the_readme_lists_every_page():
    assert not [page for page in PAGES[1:] if f"(docs/{page.name})" not in prose(PAGES[0])]


def test_the_api_reference_is_current():
    maker = runpy.run_path(str(ROOT / "docs/make_api.py"))
    assert maker["PAGE"].read_text("utf-8") == "".join(maker["page"]()), "Run docs/make_api.py."
