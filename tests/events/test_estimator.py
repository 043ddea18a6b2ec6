import copy
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kagkeras
from kagkeras.backend import keras, tf
from kagkeras.errors import InputError
from kagkeras.media.video import Painter, frames
from tests.helpers import same_weights
from tests.videos import flashes, flashing, record, tiny_spotter

EVENTS = {37: "bright", 60: "dark", 70: "bright"}


@pytest.fixture(scope="module")
def match(tmp_path_factory):
    pictures = flashing(90, EVENTS, np.random.default_rng(5))
    return record(tmp_path_factory.mktemp("match") / "match.mp4", pictures)


@pytest.fixture(scope="module")
def solution(clips):
    """The 6th place's settings, on a tiny network."""
    augment = [
        kagkeras.RandomAffine(flip=True),
        kagkeras.RandomPerspective(),
        kagkeras.RandomLight(),
    ]
    method = {"temporal": None, "soft_targets": False, "time_stride": 2, "background_step": 3}
    method |= {"augment": augment, "mixup": 0.2, "average_epochs": 3, "epochs": 10}
    return tiny_spotter(crop=0.875, tta=2, precision="mixed_bfloat16", **method).fit(clips)


def found(model, path):
    return list(model.predict(path)[["time", "event"]].round(3).itertuples(index=False, name=None))


def test_a_flash_on_frame_37_is_reported_at_1_48_s(spotter, solution, match):
    for model in (spotter, solution):
        assert found(model, match) == [(1.48, "bright"), (2.4, "dark"), (2.8, "bright")]
    scores, events = spotter.predict_scores(match), spotter.predict(match)
    np.testing.assert_allclose(scores.index.get_level_values("time"), np.arange(90) / 25)
    assert events["score"][0] == scores["bright"].iloc[37]
    assert spotter.model_.input_shape == (None, 24, 32, 3)


@pytest.mark.parametrize("kind", ["double rate", "uneven and late", "large and turned"])
def test_another_camera_gives_the_same_moments(spotter, match, tmp_path, kind):
    pictures, options = flashing(90, EVENTS, np.random.default_rng(5)), {}
    if kind == "double rate":
        pictures, options = pictures.repeat(2, axis=0), {"rate": 50}
    elif kind == "uneven and late":
        kept = np.r_[0, 5, 6, 30:42, 55:90]
        pictures, options = pictures[kept], {"times": 3 + kept / 25}
    else:
        pictures = np.rot90(pictures.repeat(3, axis=1).repeat(3, axis=2), -1, axes=(1, 2))
        options = {"rotation": 90}
    assert found(spotter, record(tmp_path / "other.mov", pictures, **options)) == found(
        spotter, match
    )


def test_one_long_video_with_intervals_typed_by_a_person(tmp_path, match):
    events = {frame: ("bright", "dark")[frame % 2] for frame in range(10, 1000, 15)}
    path = record(
        tmp_path / "long.avi", flashing(1000, events, np.random.default_rng(0)), codec="mpeg4"
    )
    rows = [f"long.avi;0:{n / 25:05.2f};{name}" for n, name in events.items() if n < 600]
    text = ["Path;Time;Event", "long.avi;0;Start", *rows, "long.avi;00:00:24,1;End"]
    (tmp_path / "labels.csv").write_text("\n".join(text))
    train = kagkeras.read_table(tmp_path / "labels.csv")
    model = tiny_spotter(colour=True).fit(train)
    assert "threshold" in model.learned_, "it is set on the last of the labelled time"
    assert found(model, path) == [(round(n / 25, 3), name) for n, name in events.items()]
    assert model.score(train) == 1
    with pytest.raises(InputError, match=r"fit saw an event at 0\.4 s"):
        model.score(train.drop(3))


def test_mixed_rates_and_sizes_train_together(clips, match, tmp_path):
    rng = np.random.default_rng(0)
    slow = record(tmp_path / "slow.mkv", flashing(20, {7: "dark"}, rng).repeat(2, axis=2), rate=10)
    empty = record(tmp_path / "empty.avi", flashing(20, {}, rng), rate=20, codec="mpeg4")
    extra = pd.DataFrame({"path": [slow, empty], "time": [0.7, None], "event": ["dark", "None"]})
    model = tiny_spotter().fit(pd.concat([clips, extra]), validation=flashes(tmp_path, 6, seed=1))
    assert model.frame_rate_ == pytest.approx(25) and model.history_["val_loss"].notna().all()
    assert found(model, slow) == [(0.7, "dark")] and not found(model, empty)
    assert found(model, match)[0] == (1.48, "bright")


@pytest.mark.parametrize("name", ["spotter", "solution"])
def test_the_saved_model_takes_frames(request, name, match, tmp_path):
    model = copy.copy(request.getfixturevalue(name))
    model.set_params(precision="float32", every=2, tta=2, crop=0.875).export(tmp_path / "export")
    saved = tf.saved_model.load(str(tmp_path / "export"))
    result = saved.serve(np.stack(list(map(Painter(None, colour=True), frames(match)))))
    scores = model.predict_scores(match)
    np.testing.assert_allclose(result["scores"], scores, atol=0.03)
    assert float(result["rate"]) == pytest.approx(25) and scores.max(axis=None) > 0.5


def test_the_solution_interpolates_between_every_second_frame(solution, match):
    whole = solution.predict_scores(match).to_numpy()
    half = copy.copy(solution).set_params(every=2).predict_scores(match).to_numpy()
    np.testing.assert_allclose(half[::2], whole[::2], atol=1e-6)
    np.testing.assert_allclose(half[1:-1:2], (whole[:-2:2] + whole[2::2]) / 2, atol=1e-6)


def test_what_fit_fixed_is_not_changed_by_later_parameters(spotter, match, tmp_path):
    changed = copy.copy(spotter).set_params(colour=True, temporal=None, frame_rate=5, time_stride=3)
    changed.save(tmp_path / "model")
    loaded = kagkeras.load(tmp_path / "model")
    pd.testing.assert_frame_equal(loaded.predict_scores(match), spotter.predict_scores(match))
    assert same_weights(loaded.temporal_model_, spotter.temporal_model_)


def test_a_long_video_takes_no_more_memory_than_its_scores(spotter, tmp_path):
    peaks = []
    for count in (1200, 6000):
        path = record(
            tmp_path / f"{count}.mp4", np.zeros((count, 24, 32, 3), "uint8"), preset="ultrafast"
        )
        tracemalloc.start()
        assert spotter.predict(path).empty
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert (peaks[1] - peaks[0]) / 4800 < 24 * 32 / 3


def test_a_broken_video_is_never_taken_for_a_quiet_one(spotter, match, tmp_path):
    (tmp_path / "cut.mp4").write_bytes(Path(match).read_bytes()[:-400])
    with pytest.raises(InputError, match=r"cut.mp4 \(breaks off or is damaged at \d"):
        spotter.predict([match, tmp_path / "cut.mp4"])
    with pytest.warns(UserWarning, match="cut.mp4"):
        events = (
            copy.copy(spotter).set_params(on_error="skip").predict([tmp_path / "cut.mp4", match])
        )
    assert events["event"].tolist() == [None, *EVENTS.values()]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda t: t.assign(time=t["time"] * 1000),
            r"has \d+ s for .*0_000.mp4, which ends at 0.44",
        ),
        (lambda t: t.drop(columns="time"), "one column named 'time'"),
        (lambda t: t.assign(event="none"), "names no event"),
        (lambda t: t.replace({"dark": "start"}), "another name to an event of your own"),
        (
            lambda t: pd.concat(
                [t[:1], t[:1].assign(time=0, event="start"), t[:1].assign(time=0.01, event="end")]
            ),
            "No event 'bright' lies between",
        ),
    ],
)
def test_a_bad_table_is_named(clips, change, message):
    with pytest.raises(InputError, match=message):
        tiny_spotter().fit(change(clips))


def test_times_in_milliseconds_are_refused_by_tune_and_score_too(spotter, match):
    table = pd.DataFrame({"path": [match], "time": [1480], "event": ["bright"]})
    for method in (copy.copy(spotter).tune, spotter.score):
        with pytest.raises(InputError, match=r"1480 s for .* which ends at 3\.56"):
            method(table)


def test_all_videos_can_be_trained_on_and_a_killed_fit_resumes(clips, match, tmp_path):
    class Killer(keras.callbacks.Callback):
        def on_epoch_end(self, epoch, logs):
            if epoch == 1:
                raise KeyboardInterrupt

    params = {"holdout": 0, "average_epochs": 3, "checkpoint_dir": tmp_path}
    whole = tiny_spotter(**params).fit(clips)
    assert "threshold" not in whole.learned_ and len(found(whole, match)) == 3
    with pytest.raises(KeyboardInterrupt):
        tiny_spotter(callbacks=[Killer()], **params).fit(clips)
    resumed = tiny_spotter(callbacks=[Killer()], **params).fit(clips)
    assert same_weights(resumed.model_, whole.model_)
    assert same_weights(resumed.temporal_model_, whole.temporal_model_)
