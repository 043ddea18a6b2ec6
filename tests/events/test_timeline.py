import numpy as np
import pytest

from kagkeras.events.fitting import split_in_time
from kagkeras.events.labels import WHOLE, Labels
from kagkeras.events.samples import FrameSamples
from kagkeras.events.targets import label_video
from kagkeras.events.temporal import along, worth_learning
from kagkeras.events.timeline import Timeline, common_size, frame_rate
from kagkeras.media.video import Frame
from kagkeras.training.appearance import RandomLight
from kagkeras.training.augment import RandomAffine, RandomPerspective

TIMES = np.arange(250) / 25


def labelled(times, classes, intervals=WHOLE, soft=False, frames=TIMES):
    labels = Labels(np.array(times), np.array(classes), np.array(intervals))
    return label_video("a", frames, labels, Timeline(25, 1), [[0.2, 0.5], [0.01]], soft)


class Numbers:
    """A video whose frames are as bright as their number."""

    def read(self, path, numbers):
        return [np.full((8, 12), number, "uint8") for number in numbers]


@pytest.mark.parametrize("seed", range(12))
def test_a_stream_gives_the_inputs_that_training_looks_up(seed):
    rng = np.random.default_rng(seed)
    times = np.cumsum([0, *rng.choice([0.01, 0.04, 0.2], rng.choice([0, 1, 60]))])
    timeline, seen = Timeline(25, int(rng.integers(1, 4)), int(rng.integers(1, 4))), []
    frames = (Frame(time, np.full((2, 2), n, "uint8")) for n, time in enumerate(times))
    inputs = timeline.inputs(timeline.pictures(frames, lambda frame: frame.picture, seen))
    shown = timeline.shown(times)
    steps = np.arange(0, len(shown), timeline.every)[:, None] + timeline.stride * np.arange(-1, 2)
    assert [x[0, 0].tolist() for x in inputs] == shown[steps.clip(0, len(shown) - 1)].tolist()
    assert seen == times.tolist() and (times[shown] <= np.arange(len(shown)) / 25 + 0.0201).all()


def test_outputs_are_interpolated_between_the_frames_that_were_seen():
    assert list(Timeline(25, 1, 2).filled([0.0, 1.0, 0.5], lambda: 6)) == [
        0,
        0.5,
        1,
        0.75,
        0.5,
        0.5,
    ]
    scores = Timeline(25, 1).at_frames(np.array([[0.0], [1], [0]]), np.arange(5) / 50)
    assert scores[:, 0].tolist() == pytest.approx([0, 0.5, 1, 0.5, 0])


@pytest.mark.parametrize("count", [1, 5, 1021, 1024, 1027, 1030, 2500])
def test_a_run_in_chunks_equals_the_whole(count):
    values = np.random.default_rng(count).random((count, 2, 1))
    found = np.concatenate(list(along(lambda x: x[:, :-6] + 2 * x[:, 6:], 3, values)), axis=1)
    padded = np.pad(values, ((3, 3), (0, 0), (0, 0)), "edge")
    np.testing.assert_array_equal(found, (padded[:-6] + 2 * padded[6:]).swapaxes(0, 1))


def test_rate_and_size_come_from_the_videos():
    assert frame_rate((np.arange(300) / 29.97).round(3)) == pytest.approx(29.97, abs=0.01)
    assert frame_rate(np.cumsum([0.08] * 24 + [0.04] * 16)) == pytest.approx(25)
    assert common_size([(160, 160)], 1280 * 720) == (160, 160)
    assert common_size([(1080, 1920), (360, 640), (2160, 3840)], 1280 * 720) == (720, 1280)


def test_targets_cover_half_the_smallest_tolerance_and_always_the_nearest_frame():
    hard = labelled([1.01, 4.015], [0, 1]).targets
    assert np.flatnonzero(hard[:, 0]).tolist() == [23, 24, 25, 26, 27]
    assert np.flatnonzero(hard[:, 1]).tolist() == [100]
    soft = labelled([1.01], [0], soft=True).targets[:, 0]
    assert soft[25] == 1 and soft[21] == soft[29] == pytest.approx(
        np.exp(-0.5 * (0.16 / 0.175) ** 2)
    )


def test_samples_are_event_frames_and_every_tenth_of_the_labelled_background():
    video = labelled([1.0, 8.0], [0, 1], intervals=[[0.12, 1.9]])
    samples = FrameSamples(
        videos=[video], cache=Numbers(), timeline=Timeline(25, 2), background_step=10
    )
    rng = np.random.default_rng(0)
    draws = [samples.draw(index, rng) for _ in range(80) for index in range(len(samples))]
    assert len(samples) == 5 + 4
    for pixels, target in draws:
        before, frame, after = pixels[0, 0].tolist()
        assert (before, after) == (frame - 2, frame + 2)
        assert target.tolist() == ([1, 0, 0] if 23 <= frame <= 27 else [0, 0, 1])
    assert {pixels[0, 0, 1] for pixels, _ in draws} == set(range(3, 48))


def test_augmentation_treats_the_three_frames_alike_and_mixup_mixes_targets_too():
    class Still:
        def read(self, path, numbers):
            return [np.random.default_rng(0).integers(0, 255, (8, 12), "uint8")] * 3

    common = {"videos": [labelled([9.0], [1])], "timeline": Timeline(25, 1), "background_step": 300}
    augment, rng = (
        [RandomAffine(flip=True), RandomPerspective(), RandomLight()],
        np.random.default_rng(0),
    )
    pixels, _ = FrameSamples(cache=Still(), augment=augment, **common).draw(0, rng)
    assert pixels.shape == (8, 12, 3) and not np.ptp(pixels, axis=2).any()
    assert (pixels[..., 0] != Still().read("a", [])[0]).mean() > 0.8

    mixed = FrameSamples(cache=Numbers(), mixup=5.0, **common)
    shares = [mixed.draw(0, rng)[1] for _ in range(30)]
    assert any(0.2 < share[1] < 0.8 for share in shares) and np.allclose(np.sum(shares, axis=1), 1)


def test_a_hold_out_in_time_leaves_a_rare_last_event_to_train_on():
    video = labelled(np.arange(10) + 0.4, [0] * 9 + [1])
    [kept], [held] = split_in_time([video], 0.2)
    assert held.labels.times.tolist() == [7.4, 8.4] and (kept.labelled != held.labelled).all()


def test_long_quiet_videos_are_thinned_but_no_event_is_lost():
    video = labelled([100.0, 3000.0], [0, 1], frames=np.arange(100_000) / 25)
    [thinned] = worth_learning([video], 5000, np.random.default_rng(0))
    assert 4500 < thinned.labelled.sum() <= 5000 and thinned.labelled[video.targets.any(1)].all()
