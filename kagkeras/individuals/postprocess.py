"""Scores to ranked candidates, with ``"new_individual"`` among them."""

from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from kagkeras.errors import InputError, some
from kagkeras.individuals import thresholds
from kagkeras.individuals.columns import NEW, read_species
from kagkeras.postprocessing import Postprocessor
from kagkeras.settings import AUTO, NONE, Rule, Settings, dict_of, instance, integer, number
from kagkeras.tables.checking import class_numbers, is_blank, optional_column
from kagkeras.tables.scores import NOT_COMPARABLE, ScoreBlocks, best_of, blocks

# In place of an animal's number.
NOBODY, NEW_NUMBER = -1, -2
_USUAL_NEW_SHARE = 0.2


class Ranking(NamedTuple):
    """Each row's candidates, as class numbers, `NEW_NUMBER` or `NOBODY`, and their scores."""

    animals: np.ndarray
    scores: np.ndarray

    def names(self, classes: np.ndarray) -> np.ndarray:
        return np.array([*classes.tolist(), NEW, None], object)[self.animals]


class ClassBalancing(Settings):
    """Swap neighbouring candidates when the better one has already come first too often.

    Photos take their turns from the most confident down, so the order of rows doesn't matter.
    An answer then depends on the other photos of the batch.

    Parameters
    ----------
    most_firsts : int
        The number of photos for which an animal comes first unchallenged.
    margin : float
        Only scores that differ by less than this are swapped.
    """

    most_firsts: int = 5
    margin: float = 0.05

    _rules: ClassVar[dict[str, Rule]] = {"most_firsts": integer(1), "margin": number(0, 2)}

    def apply(self, ranking: Ranking) -> Ranking:
        animals, scores = ranking.animals.copy(), ranking.scores.copy()
        firsts = np.zeros(max(animals.max(initial=0), 0) + 3, int)  # the last two stay 0
        for row in np.argsort(-scores[:, 0], kind="stable"):
            full = firsts[animals[row]] >= self.most_firsts
            close = scores[row, :-1] - scores[row, 1:] < self.margin
            for rank in np.flatnonzero(full[:-1] & ~full[1:] & close):
                for values in (animals, scores):
                    values[row, [rank, rank + 1]] = values[row, [rank + 1, rank]]
            firsts[animals[row, 0]] += animals[row, 0] >= 0
        return Ranking(animals, scores)


class CandidateRanker(Postprocessor):
    """Rank the animals by score, and put ``"new_individual"`` where the scores fall too low.

    Parameters
    ----------
    threshold : float or "auto"
        The score of ``"new_individual"``. ``"auto"`` is set by ``fit`` and ``tune``.
    species_thresholds : dict, "auto" or None
        Thresholds for single species. ``"auto"`` learns one for each species that has enough
        held-out photos, unless you set ``threshold``.
    new_share : float or "auto"
        The share of photos that you expect to show new animals; more raises the thresholds.
        ``fit`` estimates it from the animals that were seen only once, and ``tune`` counts it.
    encounter_column : str or None
        Rows that share a value here show one animal, and are matched by their mean scores.
    balancing : ClassBalancing or None
    species : dict or "auto"
        Each animal's species, from the gallery. A photo whose own is not given takes that of its
        best candidate.

    Examples
    --------
    >>> scores = pd.DataFrame({"ada": [0.9, 0.3], "bo": [0.2, 0.4]})
    >>> CandidateRanker(threshold=0.5).apply(scores).tolist()
    ['ada', 'new_individual']
    """

    threshold: float | Literal["auto"] = "auto"
    species_thresholds: dict[str, float] | Literal["auto"] | None = "auto"
    new_share: float | Literal["auto"] = "auto"
    encounter_column: str | None = None
    balancing: ClassBalancing | None = None
    species: dict[Any, str] | Literal["auto"] = "auto"

    _rules: ClassVar[dict[str, Rule]] = {
        "threshold": number(-1, 1) | AUTO,
        "species_thresholds": dict_of(number(-1, 1)) | AUTO | NONE,
        "new_share": number(0, 1) | AUTO,
        "encounter_column": instance(str, "a column name") | NONE,
        "balancing": instance(ClassBalancing, "a ClassBalancing") | NONE,
        "species": instance(dict, "a dict from animals to species") | AUTO,
    }

    def learn(self, scores: pd.DataFrame, table: pd.DataFrame) -> dict[str, Any]:
        trials = self.trials(ScoreBlocks.of(scores), table)
        return {"trials": trials, "new_share": float(trials["new"].mean())}

    def filled(self, learned: dict[str, Any]) -> Self:
        """Thresholds are worked out here, from the trials, so that ``new_share`` can change."""
        ranker = super().filled({k: v for k, v in learned.items() if k != "trials"})
        if "trials" in learned and ranker.threshold == "auto":
            share = _USUAL_NEW_SHARE if ranker.new_share == "auto" else ranker.new_share
            ranker.threshold = thresholds.choose_threshold(learned["trials"], share)
            if ranker.species_thresholds == "auto":
                ranker.species_thresholds = thresholds.choose_species_thresholds(
                    learned["trials"], share
                )
        return ranker

    def apply(self, scores: pd.DataFrame, table: pd.DataFrame | None = None) -> np.ndarray:
        """The best candidate of each row, or None for a skipped photo."""
        similarities = ScoreBlocks.of(scores)
        return self.rank(similarities, table, 1).names(similarities.classes)[:, 0]

    def rank(self, similarities: ScoreBlocks, table: pd.DataFrame | None, k: int) -> Ranking:
        """The first ``k`` candidates of each row."""
        if self.threshold == "auto":
            raise InputError("threshold is not set. Give a number, or use a fitted postprocessor_.")
        encounters = self.encounters(len(similarities.labels), table)
        depth = min(k, len(similarities.classes)) + 1
        found, read = _shortlist(similarities, encounters, depth)
        species = self._species(similarities.classes, found, table, encounters)
        limits = self.thresholds_of(species)[:, None]
        place, ranks = (found.scores >= limits).sum(axis=1, keepdims=True), np.arange(depth)

        def with_new(values: np.ndarray, new: Any) -> np.ndarray:
            moved = np.take_along_axis(values, ranks - (ranks > place), axis=1)
            return np.where(ranks == place, new, moved)

        ranking = Ranking(with_new(found.animals, NEW_NUMBER), with_new(found.scores, limits))
        unread = ~np.isin(np.arange(len(place)), encounters[read])
        ranking.animals[unread], ranking.scores[unread] = NOBODY, np.nan
        if self.balancing:
            ranking = self.balancing.apply(ranking)
        animals, scores = (values[encounters, :k] for values in ranking)
        animals[~read], scores[~read] = NOBODY, np.nan
        return Ranking(animals, scores)

    def thresholds_of(self, species: Any) -> np.ndarray:
        """The threshold for each of these species."""
        own = self.species_thresholds if isinstance(self.species_thresholds, dict) else {}
        limits = {_key(name): limit for name, limit in own.items()}
        return np.array([limits.get(_key(name), self.threshold) for name in species], float)

    def check_species(self, known: set[str]) -> None:
        """Refuse a threshold for a species that the gallery doesn't have."""
        if isinstance(self.species_thresholds, dict):
            odd = [name for name in self.species_thresholds if _key(name) not in map(_key, known)]
            if odd:
                raise InputError(
                    f"species_thresholds names {some(map(repr, odd))}, but the gallery's species "
                    f"are: {some(sorted(known - {''})) or 'none'}."
                )

    def trials(self, similarities: ScoreBlocks, table: pd.DataFrame) -> pd.DataFrame:
        """The result of each photo of a labelled table, matched alone."""
        rows = np.arange(len(similarities.labels))
        found, _ = _shortlist(similarities, rows, thresholds.DEPTH)
        species = self._species(similarities.classes, found, table, rows)
        return thresholds.make_trials(*found, true_numbers(table, similarities.classes), species)

    def encounters(self, count: int, table: pd.DataFrame | None) -> np.ndarray:
        """A number for each row, from 0, that rows of one encounter share."""
        if table is not None and len(table) != count:
            raise InputError(f"X has {len(table)} rows, but scores has {count}.")
        if self.encounter_column is None or table is None or table.shape[1] == 1:
            return np.arange(count)
        if self.encounter_column not in table:
            raise InputError(
                f"encounter_column is {self.encounter_column!r}, but the table's columns are "
                f"{some(map(repr, table.columns))}."
            )
        cells = optional_column(table, self.encounter_column)
        alone = count + np.arange(count)
        return pd.factorize(np.where(is_blank(cells), alone, pd.factorize(cells)[0]))[0]

    def _species(
        self, classes: np.ndarray, found: Ranking, table: pd.DataFrame | None, units: np.ndarray
    ) -> np.ndarray:
        known = self.species if isinstance(self.species, dict) else {}
        best = found.animals[:, 0]
        species = np.array([known.get(name, "") for name in classes[best]], object)
        species[best < 0] = ""
        if table is not None:
            given = read_species(table)
            species[units[given != ""]] = given[given != ""]
        return species


def true_numbers(table: pd.DataFrame, classes: np.ndarray) -> np.ndarray:
    """Each row's animal by its place in ``classes``; -1 for any other."""
    named = (table["individual"] != NEW).to_numpy(bool)
    numbers = np.full(len(table), -1)
    if named.any():
        numbers[named] = class_numbers(table["individual"][named], classes, allow_new=True)
    return numbers


def _shortlist(
    similarities: ScoreBlocks, encounters: np.ndarray, depth: int
) -> tuple[Ranking, np.ndarray]:
    """The best animals of each encounter, and which rows were read."""
    order = np.argsort(encounters, kind="stable")
    bounds = np.r_[0, np.cumsum(np.bincount(encounters))]
    total, read = len(bounds) - 1, np.zeros(len(encounters), bool)
    found = Ranking(np.empty((total, depth), int), np.empty((total, depth)))
    width = similarities.width * -(-len(encounters) // max(total, 1))
    for block in blocks(total, width):
        rows = order[bounds[block[0]] : bounds[block[-1] + 1]]
        scores = similarities.block(rows)
        read[rows] = ~np.isnan(scores[:, 0])
        if len(rows) > len(block):
            # A photo has no say about an animal that is known only from the other side.
            usable, starts = scores > NOT_COMPARABLE, bounds[block] - bounds[block[0]]
            counts = np.add.reduceat(usable, starts, dtype=np.float32)
            sums = np.add.reduceat(np.where(usable, scores, 0), starts)
            scores = np.where(counts > 0, sums / np.maximum(counts, 1), NOT_COMPARABLE)
        found.animals[block], found.scores[block] = best_of(scores, depth)
    return found, read


def _key(species: Any) -> str:
    return str(species).casefold()
