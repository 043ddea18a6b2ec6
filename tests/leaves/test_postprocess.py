import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score

from kagkeras import ShareCorrection, metrics
from kagkeras.errors import InputError


@pytest.mark.parametrize("seed", range(20))
def test_the_correction_is_bayes_rule_under_the_field_shares(seed):
    rng = np.random.default_rng(seed)
    likelihood = rng.random((30, 4))
    training, field = rng.dirichlet(np.ones(4), 2)

    def posterior(shares):
        return likelihood * shares / (likelihood @ shares)[:, None]

    correction = ShareCorrection(
        field_shares=dict(enumerate(field * 50)), training_shares=dict(enumerate(training))
    )
    scores = pd.DataFrame(posterior(training))
    np.testing.assert_allclose(correction.probabilities(scores), posterior(field))
    assert (correction.apply(scores) == posterior(field).argmax(axis=1)).all()
    assert (ShareCorrection().apply(scores) == posterior(training).argmax(axis=1)).all()


def test_only_auto_values_are_learned():
    scores, table = pd.DataFrame(columns=["a", "b"]), pd.DataFrame({"label": ["a"] * 8})
    learned = ShareCorrection().learn(scores, table)
    assert ShareCorrection().filled(learned).field_shares == {"a": 0.9, "b": 0.1}
    assert ShareCorrection(field_shares="uniform").filled(learned).field_shares == "uniform"


def test_bad_shares_are_named():
    with pytest.raises(InputError, match="field_shares must name each class once: 'a', 'b'"):
        ShareCorrection(field_shares={"a": 1}).apply(pd.DataFrame({"a": [0.5], "b": [0.5]}))
    with pytest.raises(InputError, match="field_shares must be"):
        ShareCorrection(field_shares={"a": -1, "b": 2}).check_params()


@pytest.mark.parametrize("seed", range(10))
def test_accuracy_agrees_with_scikit_learn(seed):
    truth, predictions = np.random.default_rng(seed).choice(["a", "b", "c"], (2, 50))
    shuffled_index = pd.Series(truth, index=np.arange(50)[::-1])
    assert metrics.accuracy(shuffled_index, predictions) == accuracy_score(truth, predictions)
    with pytest.raises(InputError, match="same number"):
        metrics.accuracy(truth, predictions[:1])
