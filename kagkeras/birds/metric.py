"""BirdCLEF 2021's row-wise F1, and average precision by species."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from kagkeras.birds.labels import NOCALL, judge, label_table
from kagkeras.errors import InputError


def row_f1(truth: Iterable[Any], predictions: Iterable[Any]) -> float:
    """The mean over rows of the F1 between two sets of species.

    A row is a collection of names, or text with spaces between them. An empty row is ``nocall``,
    which counts as a name.

    Examples
    --------
    >>> row_f1(["amerob norcar", "nocall"], ["amerob blujay", []])
    0.75
    """

    def names(row: Any) -> set[Any]:
        return set(row.split() if isinstance(row, str) else row) or {NOCALL}

    true, found = list(map(names, truth)), list(map(names, predictions))
    if len(true) != len(found) or not true:
        raise InputError(
            "truth and predictions must have the same number of rows, and at least one; "
            f"got {len(true)} and {len(found)}."
        )
    counts = np.array([(len(a & b), len(a), len(b)) for a, b in zip(true, found, strict=True)])
    return float(_f1(*counts.T).mean())


def f1_by_row(truth: np.ndarray, found: np.ndarray) -> np.ndarray:
    """The same on matrices. Truth is 1 or -1, or 0 where a find is neither right nor wrong."""
    present, found = truth > 0, found & (truth != 0)
    return _f1((present & found).sum(axis=1), present.sum(axis=1), found.sum(axis=1))


def _f1(hits: np.ndarray, true: np.ndarray, found: np.ndarray) -> np.ndarray:
    return np.where(true + found > 0, 2 * hits / np.maximum(1, true + found), 1.0)


def precision_and_recall(truth: np.ndarray, found: np.ndarray, classes: Any) -> pd.DataFrame:
    """For each class, from matrices as in `f1_by_row`, with how often it is ``present``."""
    present, found = (part[:, : len(classes)] for part in (truth > 0, found & (truth != 0)))
    hits = pd.Series((present & found).sum(axis=0), classes)
    shares = {"precision": hits / found.sum(axis=0), "recall": hits / present.sum(axis=0)}
    return pd.DataFrame({**shares, "present": present.sum(axis=0)})


def species_average_precision(
    truth: pd.DataFrame, scores: pd.DataFrame, *, exhaustive: bool = False
) -> pd.Series:
    """Each species' average precision, from a label table and a score table.

    A file that is labelled as a whole counts once, by its best row. Secondary labels and time
    outside timed labels count neither way. A species that is never present gets NaN.
    """
    from sklearn.metrics import average_precision_score  # slow to import, and prediction needn't

    judged = judge(scores, label_table(truth, exhaustive=exhaustive))
    precisions = [
        average_precision_score(y[y != 0] > 0, x[y != 0]) if (y > 0).any() else np.nan
        for x, y in zip(judged.best(scores).T, judged.truth.T, strict=True)
    ]
    return pd.Series(precisions[: scores.shape[1]], scores.columns, name="average_precision")
