"""The course of an ensemble's fit: members, held-out scores, scales, weights and thresholds."""

import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from kagkeras.ensemble.folds import HeldOut, Split, StoredScores, averaged, make_splits
from kagkeras.ensemble.members import fit_members
from kagkeras.ensemble.resuming import Progress
from kagkeras.errors import InputError, naming
from kagkeras.learner import fitted_part, unwrapped
from kagkeras.panel import common_scales
from kagkeras.tables.scores import ScoreBlocks

if TYPE_CHECKING:
    from kagkeras.ensemble.estimator import Ensemble

_WEIGHT_FACTORS, _WEIGHT_ROUNDS = (0.5, 2, 0.2, 5, 0), 2
# A smaller gain in the job's metric is taken for luck.
_LEAST_GAIN = 0.002


def fit_ensemble(ensemble: "Ensemble", X: Any, y: Any, validation: Any) -> None:
    first, count = ensemble._first, len(ensemble.estimators)
    given = all(map(fitted_part, ensemble.estimators))
    folded = ensemble.cv is not None and not given
    _refuse_leaks(ensemble, folded, validation)
    checked = first._validation_table(validation)
    table = None if given else _training_table(ensemble, X, y)
    progress, splits = Progress(ensemble, [table, checked]), list[Split]()
    if table is not None and folded:
        estimators = list(map(unwrapped, ensemble.estimators))
        splits = make_splits(ensemble.cv, table, estimators, progress.seed)

    parts: list[Any] = splits or [(slice(None), None)]
    rows = [None if table is None else table.iloc[train] for train, _ in parts]
    folds, held = fit_members(ensemble, rows, validation, progress), []
    for members, (train, test) in zip(folds, splits, strict=False):
        assert table is not None
        held.append(_held_out(members, range(count), first._labelled(table.iloc[test], None)))
        for member in members:
            member._take_in(table.iloc[np.setdiff1d(np.arange(len(table)), train)])
    ensemble.members_ = [member for members in folds for member in members]
    ensemble.weights_, ensemble.scales_ = np.full(count, 1 / count), None
    ensemble.weights_, ensemble.shared_, ensemble.learned_ = ensemble._weights(), {}, {}
    ensemble.shared_ = ensemble._lead()._pooled(
        None if table is None else first._labelled(table, None)
    )
    ensemble.learned_ = ensemble.shared_.pop("learned_")

    evidence = held
    if checked is not None:
        evidence = [_held_out(ensemble.members_, list(range(count)) * len(folds), checked)]
    if evidence:
        _learn(ensemble, evidence)
    if held and table is not None:
        _store(ensemble, held, table, splits)
    progress.finish()


def _refuse_leaks(ensemble: "Ensemble", folded: bool, validation: Any) -> None:
    if folded and any(map(fitted_part, ensemble.estimators)):
        raise InputError(
            "estimators: a fitted member may have seen the rows that a fold holds out. Pass only "
            "fitted members, or only unfitted ones, or cv=None."
        )
    learns = ensemble.normalise or isinstance(ensemble.weights, str)
    if learns and not folded and validation is None:
        raise InputError(
            'normalise and weights="auto" are learned on held-out scores. Without folds to fit, '
            "they need fit(..., validation=table)."
        )


def _training_table(ensemble: "Ensemble", X: Any, y: Any) -> pd.DataFrame:
    """The table with ``y`` in it. What would fail only after hours of training fails here."""
    first = ensemble._first
    table = first._to_label(X, y)
    labelled = first._labelled(table, y)
    if y is not None:
        table[first._label_column] = (
            pd.Series(np.ravel(np.asarray(y, object))).infer_objects().array
        )
    first._twin(postprocessor=ensemble.postprocessor or first.postprocessor)._check_postprocessor(
        labelled
    )
    peers: list[Any] = []
    for number, estimator in enumerate(ensemble.estimators):
        member = clone(unwrapped(estimator))
        with naming(f"estimators[{number}]"):
            peers.append(member.set_params(**member._from_peers(peers)))
    return table


def _held_out(members: list[Any], origins: Any, table: pd.DataFrame) -> HeldOut:
    members = [member._twin() for member in members]  # as they are before they take in more rows
    scores = members[0]._member_scores(members, table)
    return HeldOut(members[0]._as_known(table), members, scores, origins)


def _learn(ensemble: "Ensemble", evidence: list[HeldOut]) -> None:
    table, panel = pd.concat([part.table for part in evidence]), ensemble._panel()
    if ensemble.normalise:
        by_origin = [
            [
                s
                for part in evidence
                for s, o in zip(part.scores, part.origins, strict=True)
                if o == origin
            ]
            for origin in range(len(ensemble.weights_))
        ]
        ensemble.scales_ = common_scales(by_origin, panel.link)

    def scores(weights: np.ndarray) -> ScoreBlocks:
        return averaged(evidence, panel, weights, ensemble.scales_)

    start = ensemble.learned_
    ensemble.learned_ = start | ensemble._lead()._calibrated(scores(ensemble.weights_), table)
    if isinstance(ensemble.weights, str):
        lead = ensemble._lead()
        ensemble.weights_ = _best_weights(
            ensemble.weights_, lambda w: lead._metric(scores(w), table)
        )
        ensemble.learned_ = start
        ensemble.learned_ = start | ensemble._lead()._calibrated(scores(ensemble.weights_), table)


def _best_weights(weights: np.ndarray, metric: Callable[[np.ndarray], float]) -> np.ndarray:
    """Scale one weight at a time, for as long as that clearly helps."""
    best = metric(weights)
    for _, member in itertools.product(range(_WEIGHT_ROUNDS), range(len(weights))):
        own = np.arange(len(weights)) == member
        trials = [weights * np.where(own, factor, 1) for factor in _WEIGHT_FACTORS]
        for trial in (trial / trial.sum() for trial in trials if trial.any()):
            if (value := metric(trial)) > best + _LEAST_GAIN:
                best, weights = value, trial
    return weights


def _store(
    ensemble: "Ensemble", held: list[HeldOut], table: pd.DataFrame, splits: list[Split]
) -> None:
    """Keep the out-of-fold scores, in the order of the table's rows or files."""
    panel = ensemble._panel()
    scores = averaged(held, panel, ensemble.weights_, ensemble.scales_)
    ensemble.folds_ = np.full(len(table), -1)
    for number, (_, test) in enumerate(splits):
        ensemble.folds_[test] = number
    if scores.labels.nlevels == 1:
        places = np.concatenate([test for _, test in splits])
    else:
        places = pd.Index(table["path"].unique()).get_indexer(
            scores.labels.get_level_values("path")
        )
    order = np.argsort(places, kind="stable")
    ensemble.oof_ = StoredScores.of(scores, order, may_shorten=panel.link == "cosine")
