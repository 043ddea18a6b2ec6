"""Label treatments: the distribution over classes that the network should give each photo."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from kagkeras.errors import InputError, naming, some
from kagkeras.settings import NONE, Rule, Settings, instance, number

if TYPE_CHECKING:
    from kagkeras.leaves.evidence import Evidence


class LabelTreatment(Settings):
    """Base of label treatments. Validation labels never pass through one."""

    def targets(self, labels: pd.DataFrame, evidence: Evidence) -> np.ndarray:
        """Targets for one-hot ``labels``, indexed by path. A row of zeros is left out."""
        raise NotImplementedError


class SoftLabels(LabelTreatment):
    """Train on each class's probability of being the true one, given the photo and its label.

    When the evidence finds no noise in a data set, these are the given labels.

    Parameters
    ----------
    trust : float in [0, 1]
        The share of each target that stays with the given label whatever the evidence says.
    """

    trust: float = 0.0

    _rules: ClassVar[dict[str, Rule]] = {"trust": number(0, 1)}

    def targets(self, labels: pd.DataFrame, evidence: Evidence) -> np.ndarray:
        return self.trust * labels.to_numpy() + (1 - self.trust) * evidence.posterior


class DropLabels(LabelTreatment):
    """Leave out the photos whose out-of-fold prediction is another class, with great confidence.

    Parameters
    ----------
    confidence : float in [0.5, 1]
        The prediction's probability must be above this.
    scores : DataFrame or None
        Out-of-fold probabilities by path, such as an ensemble's ``oof_scores_``; photos that it
        lacks keep their labels. None takes those of the probe behind ``label_issues_``.
    """

    confidence: float = 0.9
    scores: pd.DataFrame | None = None

    _rules: ClassVar[dict[str, Rule]] = {
        "confidence": number(0.5, 1),
        "scores": instance(pd.DataFrame, "a score table") | NONE,
    }

    def targets(self, labels: pd.DataFrame, evidence: Evidence) -> np.ndarray:
        return labels.to_numpy() * ~self._overruled(labels, evidence).any(axis=1, keepdims=True)

    def _overruled(self, labels: pd.DataFrame, evidence: Evidence) -> np.ndarray:
        """For each photo and class, whether that is predicted surely and isn't the label."""
        if self.scores is None:
            predicted = evidence.probe
        else:
            with naming("label_treatment__scores"):
                predicted = _aligned(self.scores, labels)
        return (predicted > self.confidence) & (labels.to_numpy() == 0)


class Relabel(DropLabels):
    """As `DropLabels`, but those photos take the predicted class."""

    def targets(self, labels: pd.DataFrame, evidence: Evidence) -> np.ndarray:
        return super().targets(labels, evidence) + self._overruled(labels, evidence)


class DistilledLabels(LabelTreatment):
    """The given class keeps 1, and each other gets ``weight`` times its teachers' probability.

    Targets don't sum to 1, so train on them with cross-entropy.

    Parameters
    ----------
    teachers : list
        Fitted classifiers or ensembles, or score tables by path. Inside an `Ensemble`, a number
        stands for that earlier member, as fitted on the same fold.
    weight : float in [0, 1]

    Examples
    --------
    >>> taught = pd.DataFrame([[0.6, 0.3, 0, 0.1]], ["a.jpg"])
    >>> DistilledLabels(teachers=[taught]).targets(pd.DataFrame([[0, 0, 0, 1]], ["a.jpg"]), None)
    array([[0.42, 0.21, 0.  , 1.  ]])
    """

    teachers: list[Any]
    weight: float = 0.7

    _rules: ClassVar[dict[str, Rule]] = {
        "teachers": Rule(
            "a list of fitted classifiers, score tables or numbers of members",
            lambda v: (
                isinstance(v, list | tuple)
                and len(v) > 0
                and all(isinstance(t, pd.DataFrame | int) or hasattr(t, "classes_") for t in v)
            ),
        ),
        "weight": number(0, 1),
    }

    def targets(self, labels: pd.DataFrame, evidence: Evidence) -> np.ndarray:
        with naming("label_treatment__teachers"):
            if any(isinstance(teacher, int) for teacher in self.teachers):
                raise InputError("a number stands for a member, so it needs an Ensemble.")
            tables = [
                t if isinstance(t, pd.DataFrame) else t.predict_scores(labels.index.unique())
                for t in self.teachers
            ]
            each = np.array([_aligned(table, labels) for table in tables])
        mean = each.sum(axis=0) / np.maximum(each.any(axis=2).sum(axis=0), 1)[:, None]
        return np.maximum(labels.to_numpy(), self.weight * mean)

    def __sklearn_clone__(self) -> Self:
        return type(self)(**self.get_params(deep=False))  # the teachers stay fitted


def _aligned(scores: pd.DataFrame, labels: pd.DataFrame) -> np.ndarray:
    """The scores in the labels' order, with 0 where there is none."""
    if not labels.index.isin(scores.index).any() or not labels.columns.isin(scores.columns).any():
        raise InputError(
            f"it must have training paths as its index, such as {labels.index[0]!r}, and classes "
            f"as its columns: {some(labels.columns)}."
        )
    once = scores.groupby(level=0).mean()
    return once.reindex(index=labels.index, columns=labels.columns).fillna(0).to_numpy()
