import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from kagkeras.leaves import evidence
from kagkeras.leaves.evidence import compress, weigh_labels


def clusters(seed, counts=(150, 150, 150), gap=3.0):
    rng = np.random.default_rng(seed)
    truth = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    features = rng.normal(size=(len(truth), 40))
    features[np.arange(len(truth)), truth] += gap
    return features / 6, truth, rng


def weigh(features, given, units=None):
    return weigh_labels(features, given, np.arange(len(given)) if units is None else units, 0)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("steps", [(1, 3), (1, 2)], ids=["to any class", "to the next class"])
def test_flipped_labels_are_found_and_corrected(seed, steps):
    features, truth, rng = clusters(seed)
    flipped = rng.random(450) < 0.25
    found = weigh(features, (truth + flipped * rng.integers(*steps, 450)) % 3)
    assert average_precision_score(flipped, found.doubt) > 0.93
    assert np.mean(found.posterior.argmax(axis=1) == truth) > 0.93
    assert found.doubt.mean() == pytest.approx(flipped.mean(), abs=0.05)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("gap", [0.0, 2.0, 5.0], ids=["blind", "weak", "strong"])
def test_clean_labels_are_left_alone_however_good_the_features(seed, gap):
    features, truth, _ = clusters(seed, (300, 100, 50), gap)
    assert np.mean(weigh(features, truth).doubt > 0.5) < 0.02


def test_a_wrong_label_cant_vouch_for_itself_through_its_group():
    features, truth, rng = clusters(0, (40, 40, 40), gap=5)
    features = np.c_[features, rng.normal(size=(120, 300)) / 18]
    flipped = np.arange(120) < 20
    given, units = (truth + flipped) % 3, np.arange(120).repeat(4)
    assert weigh(features[units], given[units], units).doubt[flipped[units]].mean() > 0.6
    assert weigh(features[units], given[units]).doubt[flipped[units]].mean() < 0.2


def test_a_class_with_one_group_or_a_few_photos_keeps_its_labels():
    features, truth, rng = clusters(0, (150, 150, 30, 2))
    given = np.where((truth < 2) & (rng.random(332) < 0.2), 1 - truth, truth)
    units = np.unique(np.where(truth == 2, -1, np.arange(332)), return_inverse=True)[1]
    assert weigh(features, given, units).doubt[truth >= 2].max() == 0


def test_two_photos_give_no_evidence():
    assert weigh(compress(np.eye(2, dtype="f")), np.array([0, 1])).doubt.tolist() == [0, 0]


def test_rows_past_the_basis_are_projected_as_those_in_it(monkeypatch):
    monkeypatch.setattr(evidence, "_BASIS_ROWS", 50)
    rows = np.c_[np.random.default_rng(0).normal(size=(50, 20)), np.ones(50)].astype("f")
    small = compress(iter(np.tile(rows, (8, 1))))
    np.testing.assert_allclose(small[-50:], small[:50], atol=1e-4)
    np.testing.assert_allclose(np.linalg.norm(small, axis=1), 1, atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_flips_between_tight_clusters_are_all_flagged(seed):
    features, truth, rng = clusters(seed, gap=30)
    flipped = rng.random(450) < 0.2
    found = weigh(features / 5, (truth + flipped * rng.integers(1, 3, 450)) % 3)
    assert ((found.doubt > 0.5) == flipped).all()
