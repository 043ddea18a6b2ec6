"""How often labels are wrong, estimated from held-out scores by maximum likelihood.

P(label | photo) is the sum over classes of softmax(sharpness * scores + bias) times
P(label | class), a table of flip rates. Noise shows as errors that persist where the scores are
confident. Where they say little, noise can't be told from plain doubt, and the labels are believed.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax, xlogy

_LEAST_NOISE, _MOST_NOISE = 1e-3, 0.6
# A flip rate is held as its odds against the right label, which is always the likeliest.
_MOST_ODDS = 0.8
# In nats: what each unit of noise must earn, and what the scores must add to the class shares.
_NOISE_COST = 5.0
_LEAST_GAIN = 8.0
_ROWS_PER_RATE = 20


class _Fit(NamedTuple):
    cost: float
    probe: np.ndarray
    joint: np.ndarray


def infer_classes(
    scores: np.ndarray, labels: np.ndarray, *, cautious: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Class probabilities from held-out scores: without, and with, the one-hot labels given.

    One rate for all flips is tried against a rate for each pair of classes, which catches
    diseases that are mistaken for each other. The Bayesian information criterion picks.
    If ``cautious``, scores that predict little better than the class shares find no noise.
    """
    scores = scores / (scores.std() + 1e-12)
    rows, classes = labels.shape
    fits = [_fit(scores, labels, rates=1, start=0.1, most=_MOST_NOISE)]
    pairs = classes * (classes - 1)
    if rows >= _ROWS_PER_RATE * pairs:
        fits.append(_fit(scores, labels, rates=pairs, start=0.1, most=_MOST_NOISE))
    best = min(fits, key=lambda fit: fit.cost)
    counts = labels.sum(axis=0)
    gain = np.log(best.joint.sum(axis=1)).sum() - xlogy(counts, counts / rows).sum()
    if cautious and gain < _LEAST_GAIN:
        best = _fit(scores, labels, rates=1, start=_LEAST_NOISE, most=_LEAST_NOISE)
    return best.probe, best.joint / best.joint.sum(axis=1, keepdims=True)


def _log_separation(scores: np.ndarray) -> float:
    """The log of the sharpness that would be right if the scores formed Gaussian clusters.

    Where clusters are tight, the labels alone can't tell a soft softmax from a sharp one with
    noise; the gap between the clusters can.
    """
    rows, classes = scores.shape
    winners = np.eye(classes)[scores.argmax(axis=1)]
    centres = winners @ (winners.T @ scores / np.maximum(1, winners.sum(axis=0))[:, None])
    gap = np.sum(centres * winners) / rows * classes / (classes - 1)
    spread = np.sum((scores - centres) ** 2) / rows / (classes - 1)
    return float(np.log(np.clip(gap / (spread + 1e-9), 1, 20)))


def _fit(scores: np.ndarray, labels: np.ndarray, *, rates: int, start: float, most: float) -> _Fit:
    """Fit the log of the sharpness, the biases and this many flip rates, in that order in ``x``."""
    rows, classes = labels.shape
    wrong = ~np.eye(classes, dtype=bool)
    usual = _log_separation(scores)
    noise_cost = _NOISE_COST * wrong / classes

    def model(x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        odds = np.eye(classes)
        odds[wrong] = x[1 + classes :]
        totals = odds.sum(axis=1, keepdims=True)
        probe = softmax(scores * np.exp(x[0]) + x[1 : 1 + classes], axis=1)
        return probe, probe * (labels @ (odds / totals).T), odds / totals, totals

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        probe, joint, flips, totals = model(x)
        likelihood = joint.sum(axis=1, keepdims=True)
        # Weak priors steady the sharpness and biases, also when the classes don't overlap.
        excess, bias = x[0] - usual, x[1 : 1 + classes]
        penalty = np.sum(noise_cost * flips) + excess**2 / 2 + bias @ bias / 8
        by_logit = probe - joint / likelihood
        by_flip = noise_cost - (probe / likelihood).T @ labels
        by_odds = ((by_flip - (by_flip * flips).sum(axis=1, keepdims=True)) / totals)[wrong]
        gradient = np.r_[
            np.sum(by_logit * scores) * np.exp(x[0]) + excess,
            by_logit.sum(axis=0) + bias / 4,
            by_odds.reshape(rates, -1).sum(axis=1),
        ]
        return penalty - np.log(likelihood).sum(), gradient

    def odds_at(noise: float) -> float:
        return noise / (1 - noise) / (classes - 1)

    limits = (odds_at(_LEAST_NOISE), min(_MOST_ODDS, odds_at(most)) if rates == 1 else _MOST_ODDS)
    result = minimize(
        objective,
        np.r_[usual, np.zeros(classes), np.full(rates, odds_at(start))],
        jac=True,
        method="L-BFGS-B",
        bounds=[(-6, 4)] + [(None, None)] * classes + [limits] * rates,
    )
    return _Fit(result.fun + rates * np.log(rows) / 2, *model(result.x)[:2])
