"""Probabilities to labels, allowing for classes being more or less common in the field."""

from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd

from kagkeras.postprocessing import Postprocessor
from kagkeras.settings import AUTO, Rule, dict_of, number, one_of
from kagkeras.tables.checking import class_numbers

Shares = dict[Any, float] | Literal["auto", "uniform"]


def _shares_rule(share: Rule) -> Rule:
    return Rule(
        f"a dict from each class to {share.expected}, not all 0",
        lambda v: dict_of(share).accepts(v) and any(v.values()),
    ) | one_of("auto", "uniform")


class ShareCorrection(Postprocessor):
    """Weigh each probability by its class's share in the field over its share in training.

    This is Bayes' rule for a change of class shares (Saerens, Latinne and Decaestecker, 2002).

    Parameters
    ----------
    field_shares : dict, "uniform" or "auto"
        How common each class is where the model is used; counts will do. ``"auto"`` makes no
        correction until ``tune`` counts the labels of a field sample.
    training_shares : dict, "uniform" or "auto"
        ``"auto"`` is set by ``fit``.

    Examples
    --------
    >>> scores = pd.DataFrame({"healthy": [0.4], "rust": [0.6]})
    >>> ShareCorrection(field_shares={"healthy": 9, "rust": 1}).apply(scores).tolist()
    ['healthy']
    """

    field_shares: Shares = "auto"
    training_shares: Shares = "auto"

    _rules: ClassVar[dict[str, Rule]] = {
        "field_shares": _shares_rule(number(0)),
        "training_shares": _shares_rule(number(0, ends="(]")),
    }

    def learn(self, scores: pd.DataFrame, table: pd.DataFrame) -> dict[str, Any]:
        classes = scores.columns.to_numpy()
        numbers = class_numbers(table["label"], classes, allow_new=False)
        # One extra photo of each class, so that a class the sample missed can still be predicted.
        counts = np.bincount(numbers, minlength=len(classes)) + 1
        return {"field_shares": shares_of(classes, counts)}

    def probabilities(self, scores: pd.DataFrame) -> np.ndarray:
        """The corrected probabilities. A row of NaN, from a skipped photo, stays so."""
        values = scores.to_numpy(dtype=float)
        if not AUTO.accepts(self.field_shares):
            weights = self._vector("field_shares", scores) / self._vector("training_shares", scores)
            values = np.maximum(values, 1e-30) * weights
        return values / values.sum(axis=1, keepdims=True)

    def apply(self, scores: pd.DataFrame, table: pd.DataFrame | None = None) -> np.ndarray:
        """The likeliest class of each row, or None for a skipped photo."""
        probabilities = self.probabilities(scores)
        labels = scores.columns.to_numpy()[probabilities.argmax(axis=1)]
        skipped = np.isnan(probabilities).any(axis=1)
        if skipped.any():
            labels = labels.astype(object)
            labels[skipped] = None
        return labels

    def _vector(self, name: str, scores: pd.DataFrame) -> np.ndarray:
        self.check_classes(scores.columns.to_numpy())
        shares = getattr(self, name)
        return np.array([shares[c] if isinstance(shares, dict) else 1.0 for c in scores.columns])


def shares_of(classes: np.ndarray, counts: np.ndarray) -> dict[Any, float]:
    """Each class's share of the counts."""
    return dict(zip(classes.tolist(), (counts / counts.sum()).tolist(), strict=True))
