import numpy as np
import pytest

from kagkeras import RandomCrop, RandomFlip, RandomLight
from kagkeras.errors import MediaError
from kagkeras.training.loader import Loader


class Numbers:
    def __init__(self, count, bad=None):
        self.count, self.bad, self.drawn = count, bad, 0

    def __len__(self):
        return self.count

    def draw(self, index, rng):
        self.drawn += 1
        if index == self.bad:
            raise MediaError("a.jpg", "missing")
        return np.float32([rng.random()]), {"index": np.int32(index)}


def drain(dataset):
    return np.concatenate([np.c_[y["index"], x] for x, y in dataset.as_numpy_iterator()])


def test_each_pass_holds_every_sample_once_and_resuming_changes_nothing():
    loader = Loader(Numbers(10), 4, seed=3, trunk=None)
    rows = drain(loader.dataset(0, 3))
    assert len(rows) == 36 and len(set(rows[:, 1])) == 36
    passes = rows[:30, 0].reshape(3, 10)
    assert (np.sort(passes) == np.arange(10)).all() and (passes[0] != passes[1]).any()
    np.testing.assert_array_equal(drain(loader.dataset(1, 3)), rows[12:])


def test_validation_is_one_pass_in_order():
    rows = drain(Loader(Numbers(10), 4, seed=None, trunk=None).dataset())
    assert rows[:, 0].tolist() == list(range(10))


def test_only_a_few_batches_are_read_ahead():
    samples = Numbers(1_000_000)
    next(iter(Loader(samples, 4, seed=0, trunk=None).dataset()))
    assert samples.drawn < 200


def test_a_readers_error_comes_out_as_itself():
    loader = Loader(Numbers(10, bad=9), 4, seed=None, trunk=None)
    with pytest.raises(MediaError, match=r"a\.jpg"), loader.own_errors():
        drain(loader.dataset())


@pytest.mark.parametrize("step", [RandomCrop(), RandomFlip(), RandomLight()], ids=repr)
@pytest.mark.parametrize("shape", [(1, 1), (40, 9), (16, 16)])
def test_augmentations_follow_their_generator_and_leave_the_photo_alone(step, shape):
    pixels = np.random.default_rng(0).integers(0, 256, (*shape, 3), "uint8")
    pixels.flags.writeable = False
    results = [step.apply(pixels, 16, np.random.default_rng(i % 10)) for i in range(20)]
    assert all(result.dtype == np.uint8 and result.shape[2] == 3 for result in results)
    assert all(map(np.array_equal, results[:10], results[10:]))
    assert shape == (1, 1) or len({result.tobytes() for result in results}) > 3
