"""The manual's code runs, on a tiny network."""

import re
import runpy
import shutil

import pytest

import kagkeras
from tests.helpers import ROOT, tinted_photos, tiny_backbone

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.fixture
def users_folder(tmp_path, monkeypatch):
    for seed, name in enumerate(["train", "test", "field_sample"]):
        tinted_photos(tmp_path / name, 24, seed).to_csv(tmp_path / f"{name}.csv", index=False)
    shutil.copy(tinted_photos(tmp_path / "new_photos", 3)["path"][0], tmp_path / "leaf.jpg")
    small = {"backbone": tiny_backbone(), "image_size": 16, "epochs": 4, "learning_rate": 1e-2}
    real = kagkeras.NoisyLeafClassifier
    monkeypatch.setitem(vars(kagkeras), real.__name__, lambda **params: real(**small | params))
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page, users_folder):
    namespace = {}
    for block in blocks(page):
        exec(compile(block, str(page), "exec"), namespace)
    assert (namespace.get("model") or namespace["search"]).score(
        kagkeras.read_table("test.csv")
    ) > 0.6


def test_the_example_runs(users_folder, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["leaves.py", "train.csv", "new_photos", "output"])
    runpy.run_path(str(ROOT / "examples/leaves.py"))
    assert "0_001.png: healthy" in capsys.readouterr().out


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
