"""Where ``"new_individual"`` goes in a list of candidates, learned from trials.

A trial is one labelled photo's result: its ``species``, whether its animal is ``new``, the ``rank``
of its animal among the candidates (0 beyond the fifth), and the five best scores.
"""

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

DEPTH = 5
SCORES = [f"score_{rank}" for rank in range(1, DEPTH + 1)]
ENOUGH_TRIALS = 10
_ENOUGH_FOR_A_SPECIES = 20
_LEVELS, _LEAST_SHARE = 1024, 0.005
_NEW_ALONE_QUANTILE = 0.9


def make_trials(
    animals: np.ndarray, scores: np.ndarray, truth: np.ndarray, species: np.ndarray
) -> pd.DataFrame:
    """Trials from what `best_of` gave. ``truth`` is each animal's number, or -1 for a new one."""
    hit = (animals == truth[:, None]) & (animals >= 0)
    trials = pd.DataFrame(scores, columns=SCORES).assign(
        species=species, new=truth < 0, rank=(hit.argmax(axis=1) + 1) * hit.any(axis=1)
    )
    return trials[animals[:, 0] >= 0]


def choose_threshold(trials: pd.DataFrame, new_share: float) -> float:
    """The threshold with the best MAP@5, if this share of the photos shows new animals.

    The curve is smoothed by Silverman's rule, so that a few trials don't put it on a lucky spike.
    """
    scores, new = trials[SCORES].to_numpy(), trials["new"].to_numpy()
    new_share = float(np.clip(new_share, _LEAST_SHARE, 1 - _LEAST_SHARE))
    if not new.any():
        return float(np.quantile(scores[:, 0], 1 - _NEW_ALONE_QUANTILE)) if len(new) else 0.0
    if new.all():
        mistaken = min(1, (1 - _NEW_ALONE_QUANTILE) * (1 - new_share) / new_share)
        return float(np.quantile(scores[:, 0], 1 - mistaken))
    # What is gained as the threshold rises past each score: a new animal moves up a place past
    # any candidate, and a known one moves down a place when the threshold passes its own score.
    ranks = np.arange(1, DEPTH + 1)
    step = 1 / ranks - (ranks < DEPTH) / (ranks + 1)
    own = trials["rank"].to_numpy()[:, None] == ranks
    gains = step * np.where(
        new[:, None], new_share / new.sum(), (new_share - 1) / (~new).sum() * own
    )
    counted = (gains != 0) & ~np.isnan(scores)
    spread = np.sqrt(np.mean([scores[kind, 0].var() for kind in (new, ~new)]))
    width = max(1.06 * spread * len(trials) ** -0.2, np.ptp(scores[counted]) / _LEVELS, 1e-6)
    span = (scores[counted].min() - 4 * width, scores[counted].max() + 4 * width)
    steps, edges = np.histogram(scores[counted], _LEVELS, span, weights=gains[counted])
    curve = gaussian_filter1d(steps.cumsum(), width / (edges[1] - edges[0]), mode="nearest")
    return float(np.median(edges[1:][curve >= curve.max() - 1e-9]))


def choose_species_thresholds(trials: pd.DataFrame, new_share: float) -> dict[str, float]:
    """A threshold for each species that has enough trials of both kinds, if there are several."""
    groups = trials[trials["species"] != ""].groupby("species")
    return {
        species: choose_threshold(own, new_share)
        for species, own in groups
        if len(groups) > 1 and min(own["new"].sum(), (~own["new"]).sum()) >= _ENOUGH_FOR_A_SPECIES
    }
