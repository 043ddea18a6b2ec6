"""Folds that keep each file, and each group of files, on one side."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_random_state

from kagkeras.errors import InputError, some
from kagkeras.settings import instance, integer
from kagkeras.tables.balancing import even_out
from kagkeras.tables.checking import as_table, column, is_blank


class GroupedKFold(BaseCrossValidator):
    """K folds that never part rows of one file or one group, with classes spread evenly.

    Pass it as ``cv`` to ``cross_val_score`` or ``GridSearchCV``: it reads paths, groups and labels
    from the table, so it needs neither ``y`` nor ``groups``, though it uses them when given.

    Parameters
    ----------
    n_splits : int
    group_column : str
        Rows that share a value here stay together, and a blank joins nothing. The default,
        ``"group"``, may be absent from the table.
    label_column : str
        Spread over the folds. Without it, ``individual`` or ``event`` is, if the table has one.
    source_column : str
        If the table has it, the classes are spread within each source of data.
    train_only : list
        Sources whose rows, and the rows grouped with them, are in every training part.
    random_state : int, RandomState or None

    Examples
    --------
    >>> table = pd.DataFrame({"path": ["a", "a", "b", "c"], "group": [1, 1, 2, 2]})
    >>> sorted(test.tolist() for _, test in GroupedKFold(2).split(table))
    [[0, 1], [2, 3]]
    """

    def __init__(
        self,
        n_splits: int = 5,
        *,
        group_column: str = "group",
        label_column: str = "label",
        source_column: str = "source",
        train_only: Sequence[Any] = (),
        random_state: Any = 0,
    ) -> None:
        self.n_splits = n_splits
        self.group_column = group_column
        self.label_column = label_column
        self.source_column = source_column
        self.train_only = train_only
        self.random_state = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def split(
        self, X: Any, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the row positions of each training part and its test part."""
        folds = self.folds(X, y, groups)
        for fold in range(self.n_splits):
            yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)

    def folds(self, X: Any, y: Any = None, groups: Any = None) -> np.ndarray:
        """The number of the fold that tests each row; -1 for one that is only trained on."""
        integer(2).check("n_splits", self.n_splits)
        table = as_table(X)
        if groups is not None:
            table[self.group_column] = np.asarray(groups, dtype=object)
        units = linked_rows(table, self.group_column)
        tested = ~np.isin(units, units[self._train_only(table)])
        units = pd.factorize(units[tested])[0]
        if (count := len(np.unique(units))) < self.n_splits:
            raise InputError(
                f"n_splits={self.n_splits} needs as many separate files or groups; X has {count}."
            )
        kinds, folds = self._strata(table, y)[tested], np.full(len(table), -1)
        folds[tested] = assign_folds(
            units, pd.factorize(kinds)[0], self.n_splits, self.random_state
        )
        return folds

    def balanced(self, X: Any, folds: Any, correct: Any, tolerance: float = 0.004) -> np.ndarray:
        """New fold numbers, whose accuracies are within ``tolerance`` if that can be reached.

        ``correct`` says for each tested row whether its out-of-fold prediction was right. The best
        and worst folds trade files or groups of one size, class and source until they are even.
        The spread between such folds no longer measures uncertainty.
        """
        table, folds, correct = as_table(X), np.array(folds), np.asarray(correct)
        tested = folds >= 0
        if (
            folds.shape != (len(table),)
            or correct.shape != (tested.sum(),)
            or correct.dtype != bool
        ):
            raise InputError(
                "folds must have a number for each row of X, and correct a bool for each row whose "
                "fold isn't -1."
            )
        units = linked_rows(table, self.group_column)[tested]
        kinds = self._strata(table, None)[tested]
        folds[tested] = even_out(units, kinds, folds[tested], correct, tolerance)
        return folds

    def _strata(self, table: pd.DataFrame, y: Any) -> np.ndarray:
        blank = [0] * len(table)
        names = [name for name in (self.label_column, "individual", "event") if name in table]
        labels = y if y is not None else table[names[0]] if names else blank
        classes, sources = (
            pd.factorize(np.asarray(values, dtype=object).ravel(), use_na_sentinel=False)[0]
            for values in (labels, table.get(self.source_column, blank))
        )
        return classes * len(table) + sources

    def _train_only(self, table: pd.DataFrame) -> np.ndarray:
        """Sources are compared as text, since `read_table` keeps 2019 as text."""
        instance((list, tuple, set), "a list of sources").check("train_only", self.train_only)
        if not self.train_only:
            return np.zeros(len(table), bool)
        sources, wanted = column(table, self.source_column).map(str), set(map(str, self.train_only))
        if missing := wanted - set(sources):
            raise InputError(
                f"train_only names {some(sorted(missing))}, but the sources are "
                f"{some(sources.unique())}."
            )
        return sources.isin(wanted).to_numpy()


def linked_rows(table: pd.DataFrame, group_column: str | None) -> np.ndarray:
    """Number the rows so that those linked by a shared file or group get the same number."""
    misspelt = group_column in [str(name).strip().lower() for name in table.columns]
    if group_column not in table and (misspelt or group_column not in (None, "group")):
        column(table, str(group_column))
    files = pd.factorize(table["path"].map(os.path.realpath))[0]
    if group_column not in table:
        return files
    grouped = ~is_blank(table[group_column])
    groups = pd.factorize(table[group_column][grouped])[0] + len(table)
    links = coo_array((np.ones(len(groups)), (files[grouped], groups)), (2 * len(table),) * 2)
    return pd.factorize(connected_components(links, directed=False)[1][files])[0]


def separable_units(table: pd.DataFrame, group_column: str) -> np.ndarray:
    """As `linked_rows`, but a single group, which can't be held out, is parted by file."""
    units = linked_rows(table, group_column)
    return units if units.any() else linked_rows(table, None)


def assign_folds(
    units: np.ndarray, classes: np.ndarray, n_folds: int, random_state: Any
) -> np.ndarray:
    """Each row's fold. Units go, largest first, to the fold that most lacks their classes."""
    content = coo_array((np.ones(len(units)), (units, classes))).tocsr()
    sizes, totals = content.sum(axis=1), content.sum(axis=0)
    order = check_random_state(random_state).permutation(len(sizes))
    held, filled = np.zeros((n_folds, len(totals))), np.zeros(n_folds)
    folds = np.empty(len(sizes), int)
    for unit in order[np.argsort(-sizes[order], kind="stable")]:
        cells = slice(*content.indptr[unit : unit + 2])
        present, counts = content.indices[cells], content.data[cells]
        crowding = held[:, present] @ (counts / totals[present])
        fold = folds[unit] = np.lexsort((filled, crowding))[0]
        held[fold, present] += counts
        filled[fold] += sizes[unit]
    return folds[units]


def hold_out(
    table: pd.DataFrame, group_column: str, share: float, seed: int, label: str = "label"
) -> np.ndarray:
    """Mark about this share of the files and groups, leaving most of each label's rows unmarked."""
    units, classes = separable_units(table, group_column), pd.factorize(table[label])[0]
    folds = assign_folds(units, classes, round(1 / share), seed) if share else units * 0
    totals, best = np.bincount(classes), np.zeros(len(table), bool)
    for fold in np.unique(folds):
        held = folds == fold
        drained = np.bincount(classes[held], minlength=len(totals)) > totals / 2
        held &= ~np.isin(units, units[drained[classes]])
        if abs(held.mean() - share) < abs(best.mean() - share) or not best.any():
            best = held
    return best
