import numpy as np
import pytest
from scipy.special import expit

from kagkeras.backend import tf
from kagkeras.birds.export import waveform_signature
from kagkeras.birds.timeline import Timeline
from kagkeras.media.audio import windows
from kagkeras.nn.sound import PooledCrossEntropy


def test_a_second_is_the_mean_of_its_windows_and_a_row_the_maximum_of_its_seconds():
    logits = np.random.default_rng(0).normal(size=(8, 1, 1)).astype("f")
    edges, rows = Timeline(10, 5, False, 1.0).rows(np.arange(50, 121, 10), logits)
    seconds = [expit(logits[max(0, s - 4) : s + 1]).mean() for s in range(12)]
    assert edges.tolist() == [0, 5, 10, 12]
    np.testing.assert_allclose(rows[:, 0], [max(seconds[i : i + 5]) for i in (0, 5, 10)], 1e-5)


def run(timeline, sound, steps):
    """With a network whose logits are the means of equal parts of the window."""
    ends, heard = zip(*windows([sound], timeline.length, timeline.hop), strict=True)
    return timeline.rows(np.array(ends), np.reshape(heard, (len(ends), steps, -1, 1)).mean(axis=2))


def test_one_pass_equals_a_pass_per_window_for_a_network_without_context():
    sound = np.random.default_rng(0).normal(0, 4, 600).astype("f")
    once, each = (run(Timeline(20, 5, one_pass, 1.0), sound, 10)[1] for one_pass in (True, False))
    np.testing.assert_allclose(once, each, 1e-5)


@pytest.mark.parametrize(("seconds", "steps"), [(5, 10), (5, 2), (3, 1)])
@pytest.mark.parametrize("one_pass", [True, False])
def test_any_length_gives_true_times_and_the_export_agrees(seconds, steps, one_pass):
    timeline, rng = Timeline(20, seconds, one_pass, 0.7), np.random.default_rng(0)
    signature = waveform_signature(
        lambda x: tf.reduce_mean(tf.reshape(x, (1, steps, -1, 1)), axis=2), timeline
    )
    serve = tf.function(signature.function, input_signature=[signature.input], autograph=False)
    for size in [1, 59, 60, 61, 99, 100, 101, 104, 200, 201, 203, *rng.integers(1, 700, 20)]:
        sound = rng.normal(0, 9, size).astype("f")
        (edges, rows), exported = run(timeline, sound, steps), serve(sound)
        assert 0 <= size / 20 - edges[-1] <= 0.1001 and (np.diff(edges)[:-1] == 5).all()
        assert np.isfinite(rows).all()
        np.testing.assert_allclose(exported["scores"], rows, atol=1e-5)
        np.testing.assert_allclose(exported["end"], edges[1:])


def test_the_loss_pools_only_the_steps_that_are_known():
    logits = np.float32([[[2, 1, 9], [0, -1, 9], [50, 50, 9]]])
    targets = np.float32([[[1, -1, 0], [1, -1, 0], [0, 0, 0]]])
    present, absent = np.log(np.exp(logits[0, :2, :2]).mean(axis=0))
    expected = -np.log(expit(present)) - np.log(expit(-absent))
    assert float(PooledCrossEntropy(1.0)(targets, logits)) == pytest.approx(expected, 1e-5)
