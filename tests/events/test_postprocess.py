import numpy as np
import pandas as pd
import pytest

from kagkeras import PeakPicker
from kagkeras.errors import InputError
from kagkeras.metrics import event_average_precision


def scores_of(rate=25, **classes):
    count = len(next(iter(classes.values())))
    index = pd.MultiIndex.from_product([["a.mp4"], np.arange(count) / rate], names=["path", "time"])
    return pd.DataFrame(classes, index)


@pytest.mark.parametrize("seed", range(12))
def test_peaks_are_the_highest_smoothed_frames_in_turn(seed):
    rng = np.random.default_rng(seed)
    values, window, ignore = rng.random(200), int(rng.integers(1, 8)), int(rng.integers(0, 12))
    left, expected = pd.Series(values).rolling(window, 1, center=True).mean(), {}
    while len(left):
        expected[left.idxmax()] = left.max()
        left = left[np.abs(left.index - left.idxmax()) > ignore]
    picker = PeakPicker(window_size=window, ignore_width=ignore, threshold=0.6)
    peaks = picker.peaks(scores_of(kick=values))
    assert dict(zip((peaks["time"] * 25).round(), peaks["score"], strict=True)) == pytest.approx(
        expected
    )
    assert peaks["time"].is_monotonic_increasing
    events = picker.apply(scores_of(kick=values).sample(frac=1, random_state=0))
    pd.testing.assert_frame_equal(events, peaks[peaks["score"] >= 0.6].reset_index(drop=True))


@pytest.mark.parametrize("rate", [10, 25, 60])
def test_widths_cover_the_same_seconds_at_any_rate(rate):
    times = np.arange(4 * rate) / rate
    values = sum(
        top * np.exp(-(((times - at) / 0.05) ** 2)) for at, top in ((1, 1), (1.3, 0.8), (2, 0.8))
    )
    picker = PeakPicker(ignore_width=10, frame_rate=25, threshold=0.5)
    assert picker.apply(scores_of(rate, kick=values))["time"].tolist() == [1, 2]


def test_learning_smooths_a_noisy_class_and_keeps_close_events_of_a_sharp_one_apart():
    def simulated(seed):
        rng, frames = np.random.default_rng(seed), np.arange(3000)
        slow, quick = np.arange(50, 3000, 100), np.r_[20:3000:100, 24:3000:100]
        bumps = np.exp(-(((frames[:, None] - slow) / 5) ** 2)).sum(axis=1)
        scores = scores_of(
            slow=(0.3 * bumps + rng.uniform(0, 0.35, 3000)),
            quick=0.3 * np.isin(frames, quick) + rng.uniform(0, 0.1, 3000),
        )
        names = ["slow"] * len(slow) + ["quick"] * len(quick)
        return scores, pd.DataFrame(
            {"path": "a.mp4", "time": np.r_[slow, quick] / 25, "event": names}
        )

    limits = {"slow": [0.1], "quick": [0.03]}
    picker = PeakPicker().filled(PeakPicker().learn(*simulated(0), limits))
    assert picker.window_size["slow"] > 1 == picker.window_size["quick"]
    assert picker.ignore_width["quick"] < 4 and 0.1 < picker.threshold["quick"] < 0.3
    scores, truth = simulated(1)
    assert event_average_precision(truth, picker.apply(scores), limits) > 0.9
    assert 85 <= len(picker.apply(scores)) <= 95
    fixed = PeakPicker(window_size=2)
    assert fixed.learn(scores, truth, limits)["window_size"] == {"slow": 2, "quick": 2}
    with pytest.raises(InputError, match="threshold must name each class"):
        PeakPicker(threshold={"slow": 0.5}).apply(scores)
