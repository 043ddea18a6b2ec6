"""Scores to detections: prior, damping, thresholds, allowed species and merging."""

from collections.abc import Collection
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd

from kagkeras.birds import thresholds
from kagkeras.birds.labels import Judged, judge
from kagkeras.birds.metric import f1_by_row
from kagkeras.birds.prior import apply_prior, range_distances, range_weights, whereabouts
from kagkeras.birds.thresholds import Thresholds
from kagkeras.errors import InputError, some
from kagkeras.postprocessing import Postprocessor
from kagkeras.settings import AUTO, FLAG, NONE, Rule, dict_of, instance, number, one_of, tuple_of

_KEYS = ["path", "start", "end"]
# Without and with season: the share of records, and where the fade begins and ends, in degrees.
_USUAL_SHARE = {False: 0.02, True: 0.06}
_USUAL_FADE = {False: (2.0, 7.0), True: (4.0, 12.0)}
_FADE_SCALES = (1, 1.5, 0.7, 2, 0.5, 3, 5)
_LEAST_FADE_GAIN = 0.002
_LEAST_PRESENT, _LEAST_ABSENT = 3, 5
_SCORE = number(0, 1, "(]")
_LEVEL = _SCORE | Rule(
    "three such, rising", lambda v: tuple_of(3, _SCORE).accepts(v) and sorted(v) == list(v)
)


class TooFewLabelsError(InputError):
    """The labels can't set a threshold."""


class CallFilter(Postprocessor):
    """Turns a score table into detections. ``fit`` and ``tune`` learn what is left at ``"auto"``.

    Parameters
    ----------
    threshold : float, (generous, balanced, cautious) or "auto"
    stance : {"balanced", "generous", "cautious"}
        Which of three thresholds is used.
    species_thresholds : dict, "auto" or None
        Species that have their own. They are learned only if ``threshold`` is too.
    damping : dict, "auto" or None
        Factors below 1 for species whose false alarms outnumber their true finds.
    occurrences : DataFrame, "training" or None
        Records with ``label``, ``latitude``, ``longitude`` and ``date``. They turn on the prior.
    season : bool
        Whether the time of year counts in the prior.
    nearest_share : float or None
        Distance is to the record at this share of the species' records; None is 0.06 with season
        and 0.02 without.
    fade : (float, float) or "auto"
        The degrees at which the prior begins to fade, and at which it is gone.
    floor : float
        The share of its odds that a species keeps out of its range.
    allowed_species : collection or None
    merge : bool
        Join a species' adjacent rows into one detection.
    """

    threshold: float | tuple[float, float, float] | Literal["auto"] = "auto"
    stance: Literal["generous", "balanced", "cautious"] = "balanced"
    species_thresholds: dict[Any, Any] | Literal["auto"] | None = "auto"
    damping: dict[Any, float] | Literal["auto"] | None = "auto"
    occurrences: pd.DataFrame | Literal["training"] | None = None
    season: bool = True
    nearest_share: float | None = None
    fade: tuple[float, float] | Literal["auto"] = "auto"
    floor: float = 0.05
    allowed_species: Collection[Any] | None = None
    merge: bool = False

    _rules: ClassVar[dict[str, Rule]] = {
        "threshold": _LEVEL | AUTO,
        "stance": one_of(*Thresholds._fields),
        "species_thresholds": dict_of(_LEVEL) | AUTO | NONE,
        "damping": dict_of(number(0, 1)) | AUTO | NONE,
        "occurrences": instance(pd.DataFrame, "a DataFrame") | one_of("training") | NONE,
        "season": FLAG,
        "nearest_share": number(0, 1) | NONE,
        "fade": Rule(
            "two rising numbers", lambda v: tuple_of(2, number(0)).accepts(v) and v[0] < v[1]
        )
        | AUTO,
        "floor": number(0, 1),
        "allowed_species": instance((list, tuple, set, np.ndarray, pd.Series), "a list") | NONE,
        "merge": FLAG,
    }

    def filled(self, learned: dict[str, Any]) -> Self:
        values = {name: learned[name] for name in learned if name != "occurrences"}
        if not AUTO.accepts(self.threshold):
            values.pop("species_thresholds", None)
        copy = super().filled(values)
        if isinstance(self.occurrences, str) and "occurrences" in learned:
            copy.occurrences = learned["occurrences"]
        return copy

    def learn(self, scores: pd.DataFrame, table: pd.DataFrame) -> dict[str, Any]:
        """Each step is learned on the output of the steps before it."""
        judged = judge(scores, table)
        _refuse_too_little(judged, scores.columns, table)
        learned: dict[str, Any] = {}
        distances = self._distances(scores, whereabouts(_paths(scores), table))
        if distances is not None and AUTO.accepts(self.fade):
            learned["fade"] = self._best_fade(scores, distances, judged)
        if AUTO.accepts(self.damping):
            values = judged.best(self.filled(learned)._adjusted(scores, distances))
            level = self._level(self._common(values, judged))
            factors = thresholds.damping_factors(values, judged.truth, level).tolist()
            learned["damping"] = {c: f for c, f in zip(scores, factors, strict=False) if f < 1}
        values = judged.best(self.filled(learned)._adjusted(scores, distances))
        if AUTO.accepts(self.threshold):
            common = thresholds.choose_thresholds(values, judged.truth)
            own = thresholds.species_thresholds(values, judged.truth, common)
            learned["threshold"] = tuple(common)
            learned["species_thresholds"] = {
                name: tuple(own[i]) for i, name in enumerate(scores) if i in own
            }
        return learned

    def apply(self, scores: pd.DataFrame, table: pd.DataFrame | None = None) -> pd.DataFrame:
        """The detections, with ``raw_score``, and ``clock_time`` if any is known."""
        if list(scores.index.names) != _KEYS:
            raise InputError(f"scores must be indexed by {some(_KEYS)}.")
        places = whereabouts(_paths(scores), table)
        adjusted = self._adjusted(scores, self._distances(scores, places))
        found = detect(adjusted, self._levels(scores.columns), raw_scores=scores)
        if self.merge:
            found = merge_detections(found)
        if places["clock"].notna().any():
            clocks = places["clock"].to_dict()
            found["clock_time"] = [
                clocks[path] and pd.Timestamp(clocks[path]) + pd.Timedelta(seconds=start)
                for path, start in zip(found["path"], found["start"], strict=True)
            ]
        return found

    def f1(self, scores: pd.DataFrame, table: pd.DataFrame) -> float:
        """The row-wise F1 of the detections, on the time that the labels speak for."""
        judged = judge(scores, table)
        return float(f1_by_row(judged.truth, judged.best(self.heard(scores, table))).mean())

    def heard(self, scores: pd.DataFrame, table: pd.DataFrame | None) -> pd.DataFrame:
        """For each row and species of a score table, whether it is detected."""
        distances = self._distances(scores, whereabouts(_paths(scores), table))
        return self._adjusted(scores, distances) >= self._levels(scores.columns)

    def check_classes(self, classes: Collection[Any]) -> None:
        """Raise `InputError` if a parameter names a species that the model doesn't know."""
        for name in ("species_thresholds", "damping"):
            named = getattr(self, name)
            if isinstance(named, dict) and (unknown := set(named) - set(classes)):
                raise InputError(f"{name} names {some(unknown)}; the species are {some(classes)}.")
        # These may well name more species than the model has, but not only others.
        lists = {"allowed_species": self.allowed_species}
        if isinstance(self.occurrences, pd.DataFrame):
            usable = range_distances(self.occurrences[:1], self.occurrences, season=self.season)
            if usable.columns.empty:
                raise InputError(
                    "occurrences: no record has place and date. Without dates, use season=False."
                )
            lists["occurrences"] = self.occurrences["label"]
        spelt = {str(name).casefold() for name in classes}
        for name, species in lists.items():
            if species is None:
                continue
            if near := [
                s for s in set(species) - set(classes) if str(s).strip().casefold() in spelt
            ]:
                raise InputError(
                    f"{name} has {some(map(repr, near))}; the species are {some(classes)}."
                )
            if set(species).isdisjoint(classes):
                raise InputError(f"{name} names none of the model's species: {some(classes)}.")

    def _distances(self, scores: pd.DataFrame, places: pd.DataFrame) -> pd.DataFrame | None:
        self.check_classes(scores.columns)
        if isinstance(self.occurrences, str):
            raise InputError(
                'occurrences="training" must be set before fit. Or pass the training table itself.'
            )
        if self.occurrences is None:
            return None
        share = _USUAL_SHARE[self.season] if self.nearest_share is None else self.nearest_share
        records = self.occurrences[self.occurrences["label"].isin(scores.columns)]
        return range_distances(places, records, season=self.season, share=share)

    def _adjusted(self, scores: pd.DataFrame, distances: pd.DataFrame | None) -> pd.DataFrame:
        if distances is not None:
            fade = _USUAL_FADE[self.season] if isinstance(self.fade, str) else self.fade
            scores = apply_prior(scores, range_weights(distances, *fade), self.floor)
        factors = np.ones(scores.shape[1], np.float32)
        if isinstance(self.damping, dict):
            factors[:] = [self.damping.get(name, 1) for name in scores.columns]
        scores = scores * factors
        return (
            scores if self.allowed_species is None else allow_species(scores, self.allowed_species)
        )

    def _best_fade(
        self, scores: pd.DataFrame, distances: pd.DataFrame, judged: Judged
    ) -> tuple[float, float]:
        """The usual fade, unless a wider or narrower one is clearly better."""
        full, none = _USUAL_FADE[self.season]
        best, chosen = -1.0, (full, none)
        for scale in _FADE_SCALES:
            fade = (full * scale, none * scale)
            values = judged.best(self.filled({"fade": fade})._adjusted(scores, distances))
            f1 = f1_by_row(judged.truth, values >= self._level(self._common(values, judged))).mean()
            if f1 > best + _LEAST_FADE_GAIN:
                best, chosen = f1, fade
        return chosen

    def _common(self, values: np.ndarray, judged: Judged) -> Any:
        if AUTO.accepts(self.threshold):
            return thresholds.choose_thresholds(values, judged.truth)
        return self.threshold

    def _level(self, threshold: Any) -> float:
        if isinstance(threshold, tuple | list):
            return float(getattr(Thresholds(*threshold), self.stance))
        return 0.5 if AUTO.accepts(threshold) else float(threshold)

    def _levels(self, classes: pd.Index) -> np.ndarray:
        own = self.species_thresholds if isinstance(self.species_thresholds, dict) else {}
        return np.array([self._level(own.get(name, self.threshold)) for name in classes])


def allow_species(scores: pd.DataFrame, allowed: Collection[Any]) -> pd.DataFrame:
    """The scores with those of all other species set to 0."""
    return scores * scores.columns.isin(list(allowed))


def detect(
    scores: pd.DataFrame, threshold: float | np.ndarray, *, raw_scores: pd.DataFrame | None = None
) -> pd.DataFrame:
    """A row for each score at or above the threshold, which may differ by column.

    A skipped file gets one row with no label, so that it isn't taken for a silent one.
    """
    values = scores.to_numpy()
    found, skipped = values >= threshold, np.isnan(values).all(axis=1)
    found[skipped, 0] = True
    rows, columns = np.nonzero(found)
    labels = scores.columns.to_numpy()[columns]
    table = scores.index[rows].to_frame(index=False)
    table["label"] = np.where(skipped[rows], None, labels) if skipped.any() else labels
    table["score"] = values[rows, columns]
    table["raw_score"] = (scores if raw_scores is None else raw_scores).to_numpy()[rows, columns]
    return table


def merge_detections(detections: pd.DataFrame, gap: float = 0.0) -> pd.DataFrame:
    """Join a species' detections that are at most ``gap`` seconds apart, keeping the best scores.

    Examples
    --------
    >>> rows = {"path": "a.wav", "start": [0, 5, 20], "end": [5, 10, 25], "label": "owl"}
    >>> merge_detections(pd.DataFrame(rows))[["start", "end"]].to_numpy().tolist()
    [[0, 10], [20, 25]]
    """
    table = detections.reset_index(drop=True).sort_values("start", kind="stable")
    tracks = table.groupby(["path", "label"], sort=False, dropna=False).ngroup()
    reached = table["end"].groupby(tracks).cummax().groupby(tracks).shift()
    runs = (~(table["start"] <= reached + gap + 1e-9)).groupby(tracks).cumsum()
    how = {name: "max" if name in ("end", "score", "raw_score") else "first" for name in table}
    merged = table.groupby([tracks, runs], sort=False).agg(how).reset_index(drop=True)
    files = pd.Index(detections["path"].unique()).get_indexer(merged["path"])
    return merged.iloc[np.lexsort((merged["start"], files))].reset_index(drop=True)


def _refuse_too_little(judged: Judged, classes: pd.Index, table: pd.DataFrame) -> None:
    """With only calls to go by, everything would pass; with only quiet, nothing would."""
    known = judged.truth[:, : len(classes)]
    present, absent = (known > 0).sum(), (known < 0).sum()
    if present < _LEAST_PRESENT or absent < _LEAST_ABSENT:
        raise TooFewLabelsError(
            f"Thresholds need at least {_LEAST_PRESENT} cases of a known species being present and "
            f"{_LEAST_ABSENT} of one being absent; these labels give {present} and {absent}. They "
            f"name {some(table['label'].unique())}, and the model knows {some(classes)}."
        )


def _paths(scores: pd.DataFrame) -> list[str]:
    return list(scores.index.unique("path"))
