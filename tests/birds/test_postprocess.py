import numpy as np
import pandas as pd
import pytest

from kagkeras import CallFilter, birds
from kagkeras.birds.labels import label_table
from kagkeras.errors import InputError
from tests.sounds import score_table


def places(*rows):
    return pd.DataFrame(rows, columns=["latitude", "longitude", "date"])


def labels_for(scores, present):
    names = [list(scores.columns[row]) or ["nocall"] for row in present]
    return label_table(scores.index.to_frame(index=False).assign(label=names).explode("label"))


@pytest.mark.parametrize("seed", range(10))
def test_distance_is_the_haversine_to_the_record_at_the_nearest_share(seed):
    points = np.random.default_rng(seed).uniform([-90, -180], [90, 180], (101, 2))
    table = pd.DataFrame(points, columns=["latitude", "longitude"]).assign(label="owl")
    (lat, lon), (lats, lons) = np.radians(points[0]), np.radians(points[1:]).T
    h = np.sin((lats - lat) / 2) ** 2 + np.cos(lat) * np.cos(lats) * np.sin((lons - lon) / 2) ** 2
    found = birds.range_distances(table[:1], table[1:], season=False, share=0.02)
    assert found["owl"].item() == pytest.approx(np.sort(np.degrees(2 * np.arcsin(h**0.5)))[2])


def test_the_year_wraps_and_what_is_missing_means_no_prior():
    records = places((50, 0, "2001-12-30")).assign(label="owl")
    here = places(
        (50, 0, "2024-01-02"), (50, 0, "2024-07-01"), (None, 0, "2024-07-01"), (0, 0, "2020-00-00")
    )
    distances = birds.range_distances(here, records)
    assert distances["owl"].tolist() == pytest.approx(
        [0.2, 8.9, np.nan, np.nan], abs=0.1, nan_ok=True
    )
    assert birds.range_weights(distances, 2, 7)["owl"].tolist() == [1, 0, 1, 1]
    with pytest.raises(InputError, match=r"occurrences: .*row 0 has '03/04/2021'"):
        birds.range_distances(here, records.assign(date="03/04/2021"))


def test_the_prior_drops_a_doubtful_stray_and_lets_a_clear_one_through():
    scores = score_table(
        [[0.7, 0.7], [0.99, 0.1]] * 2, ["owl", "unmapped"], ["far.wav", "unknown.wav"]
    )
    table = pd.DataFrame(
        {"path": ["./far.wav"], "latitude": ["-30,5"], "longitude": 20, "date": "2024-05-01"}
    )
    step = CallFilter(threshold=0.5, occurrences=places((50, 0, "2001-05-01")).assign(label="owl"))
    found = step.apply(scores, table)
    assert found[["path", "start", "label", "raw_score"]].values.tolist() == [
        ["far.wav", 0, "unmapped", 0.7],
        ["far.wav", 5, "owl", 0.99],
        ["unknown.wav", 0, "owl", 0.7],
        ["unknown.wav", 0, "unmapped", 0.7],
        ["unknown.wav", 5, "owl", 0.99],
    ]
    assert found["score"][1] == pytest.approx(0.83, abs=0.01)
    assert len(step.set_params(floor=0).apply(scores, table)) == 4


def test_tuning_widens_the_fade_when_birds_are_heard_beyond_it():
    present = np.arange(200)[:, None] % 4 == [0, 1]
    scores = score_table(np.where(present, 0.6, 0.3), ["local", "distant"])
    records = places((0, 0, "2001-05-01"), (0, 15, "2001-05-01")).assign(label=scores.columns)
    table = labels_for(scores, present).assign(latitude=0, longitude=0, date="2024-05-01")
    step = CallFilter(occurrences=records)
    tuned = step.filled(step.learn(scores, table))
    assert tuned.fade[1] > 15 and tuned.f1(scores, table) == 1


@pytest.mark.parametrize("seed", range(10))
def test_thresholds_lie_on_the_flat_top_and_hold_on_new_data(seed):
    rng = np.random.default_rng(seed)
    present = rng.random((2, 600, 3)) < 0.15
    values = 1 / (1 + np.exp(-rng.normal(np.where(present, 2, -2.5), 1)))
    scores = [score_table(part, list("abc")) for part in values]
    tables = [labels_for(*pair) for pair in zip(scores, present, strict=True)]
    tuned = CallFilter().filled(CallFilter().learn(scores[0], tables[0]))
    generous, balanced, cautious = tuned.threshold
    assert generous < balanced < cautious
    best = max(CallFilter(threshold=t).f1(scores[1], tables[1]) for t in np.linspace(0.2, 0.8, 7))
    assert tuned.f1(scores[1], tables[1]) > best - 0.025
    counts = [
        len(tuned.set_params(stance=s).apply(scores[1]))
        for s in ("generous", "balanced", "cautious")
    ]
    assert counts == sorted(counts, reverse=True) and counts[0] > counts[2]


def test_an_owl_that_fires_on_noise_is_damped_and_a_quiet_species_gets_its_own_threshold():
    rows = np.arange(600)
    present = np.c_[rows % 3 == 0, rows % 30 == 1, rows == 2]
    values = np.where(present, [0.95, 0.2, 0.99], [0.4, 0.02, 0.01])
    values[::7, 2] = 0.99
    scores = score_table(values, ["loud", "quiet", "owl"])
    table = labels_for(scores, present)
    learned = CallFilter().learn(scores, table)
    found = CallFilter().filled(learned).apply(scores)
    assert list(learned["damping"]) == ["owl"]
    assert found["label"].value_counts().to_dict() == {"loud": 200, "quiet": 20}
    by_hand = CallFilter(threshold=0.9, damping=None).filled(learned).apply(scores)
    assert set(by_hand["label"]) == {"loud", "owl"}


@pytest.mark.parametrize("seed", range(10))
def test_merging_covers_the_same_time_with_no_two_detections_touching(seed):
    scores = score_table(np.random.default_rng(seed).random((40, 2)), ["owl", "wren"], ["b", "a"])
    merged = CallFilter(threshold=0.4, merge=True).apply(scores)
    assert (merged["end"] - merged["start"]).sum() == 5 * (scores >= 0.4).sum().sum()
    assert merged["path"].unique().tolist() == ["b", "a"]
    for (path, label), rows in merged.groupby(["path", "label"]):
        assert (rows["start"].to_numpy()[1:] > rows["end"].to_numpy()[:-1]).all()
        assert rows["score"].max() == pytest.approx(scores.sort_index().loc[path, label].max())


def test_allowed_species_and_names_that_the_model_lacks():
    scores = score_table([[0.9, 0.9]], ["owl", "wren"])
    assert CallFilter(allowed_species=["wren", "crow"]).apply(scores)["label"].tolist() == ["wren"]
    assert CallFilter(threshold=0.95, merge=True).apply(scores).empty
    with pytest.raises(InputError, match="allowed_species names none"):
        CallFilter(allowed_species=["crow"]).apply(scores)
    with pytest.raises(InputError, match="allowed_species has 'Wren'"):
        CallFilter(allowed_species=["owl", "Wren"]).apply(scores)
    with pytest.raises(InputError, match="damping names crow"):
        CallFilter(damping={"crow": 0.5}).apply(scores)


def test_clock_time_comes_from_the_table_or_the_name():
    paths = ["20240501_235958.WAV", "b.wav", "c.wav", "19700101_000000.WAV"]
    scores = score_table([[0.0], [1.0]] * 4, ["owl"], paths)
    table = pd.DataFrame(
        {"path": paths, "date": [None, "2024-06-01 00:00", "2024-06-01", "2024-06-01"]}
    )
    clock = CallFilter().apply(scores, table)["clock_time"]
    assert clock[:2].tolist() == [
        pd.Timestamp("2024-05-02 00:00:03"),
        pd.Timestamp("2024-06-01 00:00:05"),
    ]
    assert clock[2:].isna().all()
    assert "clock_time" not in CallFilter().apply(scores.loc[["c.wav"]])


@pytest.mark.parametrize("label", ["nocall", "owl", "OWL_CODE"])
def test_one_sided_or_foreign_labels_cant_set_a_threshold(label):
    scores = score_table(np.full((20, 1), 0.5), ["owl"])
    with pytest.raises(
        InputError, match=f"Thresholds need.* name {label}, and the model knows owl"
    ):
        CallFilter().learn(
            scores, label_table(scores.index.to_frame(index=False).assign(label=label))
        )


def test_partial_dates_count_and_a_prior_without_any_is_refused():
    dates = ["2020", "2020-05", "2020-05-01/2020-05-03", "2020/05/01"]
    records = places(*((50, 0, date) for date in dates)).assign(label=list("abcd"))
    distances = birds.range_distances(places((50, 0, "2024-05-01")), records)
    assert distances.round(1).to_dict("list") == {"b": [0.7], "c": [0], "d": [0]}
    with pytest.raises(InputError, match="season=False"):
        CallFilter(occurrences=records[:1]).apply(score_table([[1.0]], ["a"]))
