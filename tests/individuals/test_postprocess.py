import numpy as np
import pandas as pd
import pytest

from kagkeras import CandidateRanker, ClassBalancing
from kagkeras.errors import InputError
from kagkeras.individuals import calibration, read_happywhale, write_happywhale
from kagkeras.individuals.catalogue import Catalogue, Gallery, unit_length
from kagkeras.individuals.grouping import group_alike
from kagkeras.individuals.whitening import whitening
from kagkeras.metrics import box_iou, map_at_5
from kagkeras.tables.scores import ScoreBlocks

NEW = "new_individual"


def ranked(ranker, scores, table=None, k=5):
    return ranker.rank(ScoreBlocks.of(scores), table, k).names(scores.columns.to_numpy()).tolist()


def simulated(rng, count, level=0.0, new_share=0.25):
    """Known animals score about 0.65 and all others about 0.25, plus ``level``."""
    scores, truth = rng.normal(0.25 + level, 0.08, (count, 30)), rng.integers(30, size=count)
    known = rng.random(count) > new_share
    scores[known, truth[known]] = rng.normal(0.65 + level, 0.12, known.sum())
    table = pd.DataFrame({"path": "x", "individual": np.where(known, truth, 99)})
    return pd.DataFrame(scores), table


def test_map_at_5_on_the_competitions_examples():
    lists = ["xyzab", "yxzab", "yzabx", "yzabcx", "xxyza", ""]
    assert [map_at_5(["x"], [list(row)]) for row in lists] == [1, 0.5, 0.2, 0, 1, 0]
    with pytest.raises(InputError, match="a list of names"):
        map_at_5(["x"], ["x y"])


@pytest.mark.parametrize("seed", range(5))
def test_iou_counts_pixels(seed):
    rng = np.random.default_rng(seed)
    corners = rng.integers(0, 12, (2, 2))
    boxes, masks = (
        np.c_[corners, corners + rng.integers(1, 12, (2, 2))],
        np.zeros((2, 24, 24), bool),
    )
    for mask, (left, top, right, bottom) in zip(masks, boxes, strict=True):
        mask[top:bottom, left:right] = True
    assert box_iou(*boxes) == pytest.approx(masks.all(0).sum() / masks.any(0).sum())


@pytest.mark.parametrize("seed", range(10))
def test_ranking_in_blocks_equals_a_plain_sort(seed, monkeypatch):
    monkeypatch.setattr("kagkeras.tables.scores._BLOCK_SCORES", 40)
    rng = np.random.default_rng(seed)
    scores = pd.DataFrame(rng.uniform(0, 1, (25, rng.integers(1, 9))).round(1))
    threshold, k = rng.choice([0.5, 0.85, -1, 1]), rng.integers(1, 8)
    expected = [
        sorted([*row.items(), (NEW, threshold)], key=lambda pair: -pair[1])
        for _, row in scores.iterrows()
    ]
    found = ranked(CandidateRanker(threshold=threshold), scores, k=k)
    assert found == [[name for name, _ in row[:k]] for row in expected]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("share", [0.1, 0.5])
def test_the_learned_threshold_is_nearly_the_best_in_hindsight(seed, share):
    rng = np.random.default_rng(seed)
    ranker = CandidateRanker(new_share=share)
    ranker = ranker.filled(ranker.learn(*simulated(rng, 300)))
    scores, table = simulated(rng, 2000, new_share=share)

    def achieved(threshold):
        return map_at_5(
            table["individual"], ranked(CandidateRanker(threshold=threshold), scores), range(30)
        )

    assert achieved(ranker.threshold) > max(map(achieved, np.arange(0.3, 0.7, 0.02))) - 0.012


def test_a_species_gets_its_own_threshold_where_the_data_allows():
    rng = np.random.default_rng(0)
    kinds = {"orca": (300, 0.2), "beluga": (300, -0.2), "narwhal": (12, 0)}
    parts = [simulated(rng, *shape) for shape in kinds.values()]
    scores = pd.concat([part[0] for part in parts])
    table = pd.concat(
        [part[1].assign(species=name) for name, part in zip(kinds, parts, strict=True)]
    )
    learned = CandidateRanker().learn(scores, table)
    own = CandidateRanker().filled(learned).species_thresholds
    assert own == pytest.approx({"orca": 0.67, "beluga": 0.27}, abs=0.05)
    assert CandidateRanker(threshold=0.4).filled(learned).thresholds_of(["orca"]).tolist() == [0.4]

    ranker = CandidateRanker(
        threshold=0.5, species_thresholds={"orca": 0.7}, species={"ada": "orca"}
    )
    scores = pd.DataFrame({"ada": [0.6, 0.1, 0.6], "bo": [0.1, 0.6, 0.1]})
    table = pd.DataFrame({"path": "x", "species": [None, None, "beluga"]})
    assert ranker.apply(scores, table).tolist() == [NEW, "bo", "ada"]


def test_an_encounter_is_matched_by_the_photos_that_can_be_compared():
    scores = pd.DataFrame(
        [[0.9, 0.2], [0.5, 0.6], [0.5, 0.6], [-1, 0.6], [np.nan, np.nan], [0.1, 0.2]],
        columns=["ada", "bo"],
    )
    table = pd.DataFrame({"path": "x", "dive": ["a", None, "a", "a", "a", ""]})
    ranker = CandidateRanker(threshold=0.5, encounter_column="dive")
    assert ranker.apply(scores, table).tolist() == ["ada", "bo", "ada", "ada", None, NEW]
    with pytest.raises(InputError, match="encounter_column is 'dive'"):
        ranker.apply(scores, table.rename(columns={"dive": "trip"}))


def test_balancing_swaps_only_close_calls_of_an_animal_that_came_first_too_often():
    scores = pd.DataFrame({"ada": [0.7, 0.9, 0.8, 0.75], "bo": [0.69, 0.89, 0.79, 0.6]})
    ranker = CandidateRanker(threshold=0.1)
    assert ranker.apply(scores).tolist() == ["ada"] * 4
    ranker.balancing = ClassBalancing(most_firsts=2, margin=0.05)
    assert ranker.apply(scores).tolist() == ["bo", "ada", "ada", "ada"]
    assert ranker.apply(scores[::-1]).tolist() == ["ada", "ada", "ada", "bo"]


@pytest.mark.parametrize("seed", range(5))
def test_catalogue_scores_equal_a_plain_loop(seed):
    rng = np.random.default_rng(seed)
    sides = np.array(["", "left", "right"], object)
    rows = pd.DataFrame({"individual": rng.integers(9, size=30), "side": rng.choice(sides, 30)})
    vectors, queries = (unit_length(rng.normal(size=(n, 6)).astype("float32")) for n in (30, 7))
    photos, asked = Gallery.of(rows, vectors), rng.choice(sides, 7)
    catalogue = Catalogue(photos=photos, weights=photos)
    for query, side, scores in zip(
        queries, asked, catalogue.scores(queries, asked, 0), strict=True
    ):
        alike = rows["side"].isin(["", side]) | (side == "")
        expected = pd.Series(vectors @ query).where(alike, -1).groupby(rows["individual"]).max()
        np.testing.assert_allclose(scores, expected, atol=1e-6)


@pytest.mark.parametrize("seed", range(10))
def test_the_hold_out_takes_whole_animals_and_whole_groups(seed):
    rng = np.random.default_rng(seed)
    animals, units = rng.zipf(1.3, 600) % 150, rng.integers(rng.choice([8, 200]), size=600)
    new = calibration.hold_out_animals(animals, 0.15, rng)
    assert not set(animals[new]) & set(animals[~new])
    assert len(set(animals[new])) == round(0.15 * len(set(animals)))
    held = calibration.hold_out_groups(animals, units, 0.15, rng)
    assert not set(units[held]) & set(units[~held]) and 0.08 < held.mean() < 0.25


def test_grouping_does_not_chain_and_respects_sides_and_encounters():
    angles = np.radians([0, 2, 24, 50, 52, 1, 120])
    vectors, limits = np.c_[np.cos(angles), np.sin(angles)], np.full(7, np.cos(np.radians(28)))
    sides = np.array(["left"] * 5 + ["right", "left"], object)
    groups = group_alike(vectors, sides, limits, np.array([0, 1, 2, 3, 4, 5, 4]))
    assert pd.factorize(groups)[0].tolist() == [0, 0, 0, 1, 1, 2, 1]


def test_happywhale_tables(tmp_path):
    (tmp_path / "train.csv").write_text("image,species,individual_id\n01.jpg,kiler_whale,1e5\n")
    assert read_happywhale(tmp_path / "train.csv").to_dict("records") == [
        {
            "path": str(tmp_path / "train_images/01.jpg"),
            "species": "killer_whale",
            "individual": "1e5",
        }
    ]
    top = pd.DataFrame(
        {
            "path": ["t/b.jpg"] * 6 + ["t/a.jpg"],
            "rank": [*range(1, 7), 1],
            "individual": [*"uvwxyz", NEW],
        }
    )
    write_happywhale(top, tmp_path / "submission.csv")
    written = (tmp_path / "submission.csv").read_text()
    assert written == f"image,predictions\nb.jpg,u v w x y\na.jpg,{NEW}\n"
    for name, message in (("two words", "by spaces"), (None, "could not be read")):
        with pytest.raises(InputError, match=message):
            write_happywhale(top.assign(individual=name), tmp_path / "submission.csv")
    with pytest.raises(InputError, match="more than once"):
        write_happywhale(pd.concat([top, top]), tmp_path / "submission.csv")


def test_whitening_scales_down_what_varies_within_an_animal():
    rng, animals = np.random.default_rng(0), np.arange(400) % 40
    features = rng.normal(size=(40, 10))[animals] + rng.normal(0, 0.1, (400, 10))
    features[:, 0] += rng.normal(5, 3, 400)  # the light
    kernel, bias = whitening(features, animals, 10)
    np.testing.assert_allclose((features @ kernel + bias).mean(axis=0), 0, atol=1e-6)
    gains = np.linalg.norm(kernel, axis=1)
    assert gains[0] < gains[1:].min() / 3
