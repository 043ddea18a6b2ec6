"""Trials for the threshold, from photos and animals that the network has not seen."""

import numpy as np
import pandas as pd

from kagkeras.errors import InputError, some
from kagkeras.individuals.catalogue import Catalogue, blended
from kagkeras.individuals.postprocess import true_numbers
from kagkeras.individuals.thresholds import DEPTH, SCORES, make_trials
from kagkeras.tables.scores import NOT_COMPARABLE, best_of, blocks

# Trials are kept for each of these, so that ``blend`` can be changed without a new fit.
BLENDS = np.linspace(0, 1, 11)
MOST_TRIALS = 4000
_LEAST_ANIMALS = 4
_NEW_SHARES = (0.15, 0.5)
_CLOSING = 0.9


def hold_out_animals(animals: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Mark every row of about this share of the animals, but at most half of the rows."""
    numbers, names = pd.factorize(animals)
    if not share or len(names) < _LEAST_ANIMALS:
        return np.zeros(len(animals), bool)
    counts, order = np.bincount(numbers), rng.permutation(len(names))
    order = order[counts[order] <= len(animals) / 4][: max(1, round(share * len(names)))]
    within = counts[order].cumsum() <= min(len(animals) / 2, MOST_TRIALS / 2)
    return np.isin(numbers, order[within])


def hold_out_groups(
    animals: np.ndarray, units: np.ndarray, share: float, rng: np.random.Generator
) -> np.ndarray:
    """Mark whole groups, with about this share of the rows, whose animals are in others too."""
    numbers = pd.factorize(animals)[0]
    left, held = np.bincount(numbers), np.zeros(len(animals), bool)
    wanted = min(share * len(animals), MOST_TRIALS / 2)
    members, taken = list(pd.Series(units).groupby(units).indices.values()), 0
    for unit in rng.permutation(len(members)):
        rows = members[unit]
        seen, counts = np.unique(numbers[rows], return_counts=True)
        useful = counts[left[seen] > counts].sum() > len(rows) / 2
        fits = taken + len(rows) <= 1.5 * wanted or (not taken and len(rows) <= len(animals) / 2)
        if useful and fits and taken < 0.75 * wanted:
            held[rows], taken = True, taken + len(rows)
            left[seen] -= counts
    return held


def expected_new_share(animals: np.ndarray, units: np.ndarray) -> float:
    """Good and Turing's estimate: the share of photos whose animal was seen in one group only."""
    sightings = pd.Series(units).groupby(pd.factorize(animals)[0]).transform("nunique")
    return float(np.clip((sightings == 1).mean(), *_NEW_SHARES))


def refuse_gallery_photos(rows: pd.Index) -> None:
    if len(rows):
        raise InputError(
            f"The photo in row {some(rows)} is in the gallery, so it would match itself and set "
            "the threshold too high. Give photos that were neither fitted on nor enrolled."
        )


def run_trials(
    catalogue: Catalogue,
    queries: pd.DataFrame,
    vectors: np.ndarray,
    *,
    as_new: bool = False,
) -> pd.DataFrame:
    """Match labelled photos at every ``blend``.

    If they have a ``unit``, the gallery's photos of that unit are hidden: those share light and
    water with the query, as a later photo won't. ``as_new`` hides the query's own animal.
    """
    photos, centres, trials = catalogue.photos, catalogue.centres, []
    truth, sides = true_numbers(queries, catalogue.animals), queries["side"].to_numpy()
    for rows in blocks(len(queries), len(photos.rows)):
        cosines = photos.cosines(vectors[rows], sides[rows])
        if "unit" in queries:
            together = photos.rows["unit"].to_numpy()[:, None] == queries["unit"].to_numpy()[rows]
            cosines[together] = NOT_COMPARABLE
        nearest = photos.by_animal(cosines)
        own = np.arange(nearest.shape[1]) == truth[rows, None]
        if as_new:
            nearest[own] = NOT_COMPARABLE
        hidden = nearest == NOT_COMPARABLE
        central = np.where(
            hidden, nearest, centres.by_animal(centres.cosines(vectors[rows], sides[rows]))
        )
        # An animal that has no photo to compare with tells nothing about the threshold.
        usable = ~(own & hidden).any(axis=1) | as_new
        numbers = np.full(len(rows), -1) if as_new else truth[rows]
        for blend in BLENDS:
            animals, scores = best_of(blended(nearest, central, blend)[usable], DEPTH)
            guessed = [catalogue.species.get(name, "") for name in catalogue.animals[animals[:, 0]]]
            given = queries["species"].to_numpy()[rows][usable]
            species = np.where(given != "", given, np.array(guessed, object))
            trials.append(
                make_trials(animals, scores, numbers[usable], species).assign(blend=blend)
            )
    return pd.concat(trials, ignore_index=True)


def trials_within(catalogue: Catalogue, rng: np.random.Generator) -> pd.DataFrame:
    """The last resort: the gallery against itself, each photo as known and as new."""
    rows = rng.permutation(len(catalogue.photos.rows))[: MOST_TRIALS // 8]
    queries, vectors = catalogue.photos.rows.iloc[rows], catalogue.photos.vectors[rows]
    both = [run_trials(catalogue, queries, vectors, as_new=as_new) for as_new in (False, True)]
    return pd.concat(both, ignore_index=True)


def completed(trials: pd.DataFrame, spare: pd.DataFrame, least: int) -> pd.DataFrame:
    """Add the spare trials of known animals, or of new ones, if there are too few of that kind."""
    kinds = at_blend(trials, 0)["new"]
    scarce = [new for new in (False, True) if (kinds == new).sum() < least]
    return pd.concat([trials, spare[spare["new"].isin(scarce)]], ignore_index=True)


def after_more_training(trials: pd.DataFrame) -> pd.DataFrame:
    """The trials as the finished network would score them. Its last epochs draw photos closer."""
    return trials.assign(**(1 - _CLOSING * (1 - trials[SCORES])))


def at_blend(trials: pd.DataFrame, blend: float) -> pd.DataFrame:
    gaps = (trials["blend"] - blend).abs()
    return trials[trials["blend"] == trials["blend"].iloc[gaps.argmin()]] if len(trials) else trials
