"""The review pages, in headless Chromium."""

import copy
import os
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import kagkeras
from kagkeras.cli import main
from tests.animals import BOX
from tests.sounds import easy_recordings
from tests.videos import flashes

NASTY = '=</script><img src=x onerror="document.title=1">$\\x$, é'


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None and not os.environ.get("CI"):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens review.html. It must raise no error, and ask for nothing but itself."""
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on(
        "request",
        lambda r: r.url.startswith(("data:", "blob:")) or r.url == address or faults.append(r),
    )
    address = (tmp_path / "review.html").as_uri()

    def visit(model=None, X=None, **options):
        if model is not None:
            kagkeras.write_report(model, X, tmp_path / "review.html", **options)
        page.goto(address)
        assert page.evaluate("[...document.images].slice(0, 3).every(i => i.decode())")
        return page, page.locator("article")

    yield visit
    page.close()
    assert not faults


def downloaded(page, folder):
    with page.expect_download() as download:
        page.get_by_text("Download the table").click()
    download.value.save_as(folder / "elsewhere/reviewed.csv")
    return kagkeras.read_table(folder / "elsewhere/reviewed.csv")


def press(card, name):
    card.get_by_role("button", name=name, exact=True).click()


def test_wrong_labels_come_first_and_the_corrected_table_is_whole(
    visit, classifier, new_photos, tmp_path
):
    table = pd.concat([new_photos, new_photos[3:4]], ignore_index=True).assign(group="007")
    table.loc[[3, 4, 12], "label"] = ["mosaic", NASTY, "mosaic"]
    table.loc[4, "path"] = str(shutil.copy(table["path"][4], tmp_path / "<b>=&.png"))
    page, cards = visit(classifier, table, most=4)
    assert cards.count() == 4 and cards.first.locator("h3").inner_text() == "<b>=&.png"
    assert NASTY in cards.first.inner_text() and page.title() == "Leaves: doubtful labels"
    press(cards.nth(0), NASTY)
    press(cards.nth(1), "Accept")
    gone = cards.nth(2).locator("h3").get_attribute("title")
    press(cards.nth(2), "Leave out")
    press(cards.nth(3), "Leave out")
    press(cards.nth(3), "Undo")
    page.reload()
    assert page.get_by_role("status").inner_text() == "3 of 4 reviewed"
    table.loc[[3, 12], "label"] = "blight"
    assert (
        downloaded(page, tmp_path).values.tolist() == table[table["path"] != gone].values.tolist()
    )
    assert "\"'=</script>" in (tmp_path / "elsewhere/reviewed.csv").read_text()


def test_the_command_reports_on_the_training_labels_and_on_failures(
    visit, classifier, photos, tmp_path
):
    classifier.save(tmp_path / "model")
    command = ["report", str(tmp_path / "model"), "-o", str(tmp_path / "review.html")]
    assert main(command) == 0
    assert downloaded(visit()[0], tmp_path).values.tolist() == photos.values.tolist()
    assert main([*command, photos["path"][0], "<i>.png"]) == 3
    page, cards = visit()
    assert cards.count() == 1 and "<i>.png (missing)" in page.locator(".failures").text_content()


def test_reviewed_matches_can_be_enrolled(visit, matcher, sightings, tmp_path):
    page, cards = visit(matcher, sightings["path"][[0, 1, 12, 28]])
    card = {n: cards.filter(has=page.locator("h3", has_text=f"1_{n:03}")) for n in (0, 1, 12, 28)}
    card[0].locator("figure", has_text="a00").click()
    card[1].get_by_label("Another label").fill(" A01 ")
    card[1].get_by_label("Another label").press("Enter")
    press(card[1], "Accept")
    for number in (12, 28):
        card[number].locator(".choices button", has_text="new_").click()
    reviewed = downloaded(page, tmp_path).sort_values("path")
    assert reviewed["individual"].tolist()[:2] == ["a00", "a01"]
    more = copy.copy(matcher).enroll(reviewed)
    assert more.predict(sightings[44:45])[0] in reviewed["individual"].tolist()[2:]


def test_calls_can_be_played_and_corrected(visit, detector, tmp_path):
    table = easy_recordings(tmp_path, 9).assign(latitude=-1.5, longitude=2)
    table.loc[0, "label"] = "whistler"
    table.loc[8, "path"] = "gone.wav"
    with pytest.warns(UserWarning, match="gone.wav"):
        page, cards = visit(copy.copy(detector).set_params(on_error="skip"), table)
    assert "0_000.wav" in cards.first.inner_text() and "labelled" in cards.first.inner_text()
    seconds = cards.first.locator("audio").evaluate("async a => (await a.play(), a.duration)")
    assert seconds == pytest.approx(5, abs=0.2)
    press(cards.first, "whistler")
    press(cards.nth(1), "None of these")
    reviewed = downloaded(page, tmp_path)
    assert reviewed["label"].tolist() == ["clicker", "whistler", "nocall"]
    assert reviewed.iloc[0][["start", "end", "latitude"]].tolist() == ["0.0", "5.0", "-1.5"]
    assert detector.score(reviewed) == pytest.approx((2 / 3 + 0) / 2)


def test_reviewed_moments_claim_no_more_than_was_seen(visit, spotter, tmp_path):
    clips = flashes(tmp_path, 3)
    page, cards = visit(spotter, clips["path"][:1])
    cards.first.locator("figure").nth(3).click()
    reviewed, time = downloaded(page, tmp_path), clips["time"][0]
    assert reviewed["event"].tolist() == ["bright", "start", "end"]
    np.testing.assert_allclose(
        reviewed["time"].astype(float), [time + 0.04, max(0, time - 0.1), time + 0.1]
    )
    assert spotter.score(reviewed) == 0

    page, cards = visit(spotter, clips[:3].assign(event=["dark", "dark", "bright"]))
    press(cards.filter(has_text="found, but not labelled"), "Accept")
    press(cards.filter(has_text="labelled, but not found"), "Nothing happens")
    reviewed = downloaded(page, tmp_path)
    assert spotter.score(reviewed) == 1 and len(reviewed) == 3
    press(cards.filter(has_text="0_001.mp4"), "Nothing happens")
    assert downloaded(page, tmp_path)["event"].tolist() == ["bright", "bright", "none"]


def test_a_box_can_be_drawn_anew(visit, cropper, squares, tmp_path):
    page, cards = visit(cropper, squares[:1])
    area = cards.first.locator(".canvas").bounding_box()
    for share, act in ((0.75, page.mouse.down), (0.25, page.mouse.up)):
        page.mouse.move(area["x"] + share * area["width"], area["y"] + share * area["height"])
        act()
    assert downloaded(page, tmp_path)[BOX].values.tolist() == [["24", "12", "72", "36"]]


def test_a_page_of_100000_results_stays_small(visit, classifier, photos, tmp_path):
    model, rng = copy.copy(classifier), np.random.default_rng(0)
    issues = model.label_issues_.sample(100_000, replace=True, random_state=0, ignore_index=True)
    model.label_issues_ = issues.assign(score=rng.random(len(issues)))
    page, cards = visit(model, most=20)
    assert cards.count() == 20 and page.locator("*").count() < 1000
    assert len(downloaded(page, tmp_path)) == 100_000
