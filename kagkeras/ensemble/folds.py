"""An ensemble's folds, and the scores that its members gave the rows they weren't fitted on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from kagkeras.errors import InputError, some
from kagkeras.panel import Panel
from kagkeras.settings import Settings
from kagkeras.tables.checking import column
from kagkeras.tables.scores import NOT_COMPARABLE, ScoreBlocks, best_of, blocks
from kagkeras.tables.splitting import GroupedKFold, linked_rows

Split = tuple[np.ndarray, np.ndarray]

_MOST_STORED_SCORES, _LEAST_STORED_CANDIDATES = 25_000_000, 20


def make_splits(cv: Any, table: pd.DataFrame, members: Sequence[Any], seed: int) -> list[Split]:
    """Row positions to train on and to score, for each fold. Every member's groups stay whole."""
    labels, names = table[members[0]._label_column], [member.group_column for member in members]
    if isinstance(cv, int | np.integer):
        cv = GroupedKFold(int(cv), random_state=seed)
    if isinstance(cv, GroupedKFold):
        units = linked_rows(table, cv.group_column)
        for name in dict.fromkeys(names):
            units = linked_rows(table.assign(path=units.astype(str)), name)
        pairs: Any = cv.split(table, labels, units)
    elif isinstance(cv, list | tuple):
        pairs = cv
    elif cv.get_metadata_routing().consumes("split", ["groups"]):
        pairs = cv.split(table, labels, column(table, names[0]))
    else:
        pairs = cv.split(table, labels)
    rows, pairs = np.arange(len(table)), list(pairs)
    try:
        splits = [(rows[train], rows[test]) for train, test in pairs]
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(
            "cv must hold a pair of lists of row positions for each fold. For a fold number in "
            "each row, use sklearn.model_selection.PredefinedSplit."
        ) from error
    tests = np.concatenate([[], *(test for _, test in splits)])
    if not splits or len(set(tests)) < len(tests) or not all(len(test) for _, test in splits):
        raise InputError("cv must test some rows in every fold, and no row in more than one.")
    paths = table["path"].to_numpy()
    for train, test in splits:
        if shared := sorted(set(paths[train]) & set(paths[test])):
            raise InputError(
                f"cv puts rows of {some(shared, 3)} on both sides of a fold. Give a number of "
                "folds, or a GroupedKFold."
            )
    return splits


@dataclass
class HeldOut:
    """Rows that one member of each estimator hasn't seen, with those members and their scores."""

    table: pd.DataFrame
    members: Sequence[Any]
    scores: Sequence[ScoreBlocks]
    origins: Sequence[int]  # each member's place among the ensemble's estimators


def averaged(
    parts: Sequence[HeldOut], whole: Panel, weights: np.ndarray, scales: Any
) -> ScoreBlocks:
    """All held-out scores as one table, in the parts' order, with a column for every class."""
    tables = [
        replace(
            whole,
            members=part.members,
            weights=list(weights[list(part.origins)]),
            scales=scales and [scales[origin] for origin in part.origins],
        ).average(part.scores)
        for part in parts
    ]
    absent = NOT_COMPARABLE if whole.link == "cosine" else 0.0
    return ScoreBlocks.stacked(tables, whole.classes, absent)


class StoredScores(Settings):
    """A score table as a model file keeps it. Of a huge one, only each row's best are kept."""

    labels: pd.DataFrame
    classes: np.ndarray
    values: np.ndarray
    columns: np.ndarray | None

    @classmethod
    def of(cls, scores: ScoreBlocks, order: np.ndarray, *, may_shorten: bool) -> "StoredScores":
        count, columns = len(scores.labels), None
        if may_shorten and count * len(scores.classes) > _MOST_STORED_SCORES:
            best = [
                best_of(scores.block(rows), _LEAST_STORED_CANDIDATES)
                for rows in blocks(count, scores.width)
            ]
            columns, values = (np.concatenate(part)[order] for part in zip(*best, strict=True))
        else:
            values = scores.table().to_numpy()[order]
        labels = scores.labels[order].to_frame(index=False)
        return cls(
            labels=labels, classes=scores.classes, values=values.astype(np.float32), columns=columns
        )

    def table(self) -> pd.DataFrame:
        values = self.values
        if self.columns is not None:
            values = np.full((len(values), len(self.classes) + 1), NOT_COMPARABLE, np.float32)
            np.put_along_axis(values, self.columns, self.values, axis=1)
            values = values[:, :-1]
        index = self.labels.set_index(list(self.labels)).index
        return pd.DataFrame(values, index, pd.Index(self.classes, dtype=self.classes.dtype))
