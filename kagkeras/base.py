"""The contract that every estimator follows, written once."""

import os
from collections.abc import Collection
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

import kagkeras
from kagkeras.errors import InputError, ModelFileError, some
from kagkeras.learner import Learner
from kagkeras.postprocessing import Postprocessor
from kagkeras.runtime import modelfile
from kagkeras.runtime.codec import class_name
from kagkeras.settings import Settings
from kagkeras.tables.checking import as_table, with_labels


class Estimator(Learner):
    """Base of all estimators: table, samples, network, score table, answers.

    A job sets ``_suffixes``, gives ``postprocessor`` a default, and implements ``_fit``, which
    sets ``classes_`` and ``learned_``, ``_scores``, ``_metric`` and ``_signature``.

    Parameters
    ----------
    postprocessor : Postprocessor

    The others are those of `kagkeras.learner.Learner`.

    Attributes
    ----------
    classes_ : ndarray
    """

    postprocessor: Postprocessor

    _label_column: ClassVar[str] = "label"
    _cosmetic: ClassVar[Collection[str]] = (*Learner._cosmetic, "postprocessor")

    def predict_scores(self, X: Any) -> pd.DataFrame:
        """The network's scores, with one column for each class, in ``classes_`` order."""
        self._check_ready()
        return self._scores(as_table(X, self._suffixes))

    def postprocess(self, scores: pd.DataFrame, X: Any = None) -> Any:
        """Turn a score table into answers, without running the network."""
        self._check_ready()
        if not isinstance(scores, pd.DataFrame) or set(scores.columns) != set(self.classes_):
            raise InputError(
                f"scores must be a DataFrame with one column for each class: {some(self.classes_)}."
            )
        ordered = scores.iloc[:, [list(scores.columns).index(name) for name in self.classes_]]
        ordered = ordered.set_axis(self._columns(), axis="columns")
        table = None if X is None else as_table(X, self._suffixes)
        return self.postprocessor_.apply(ordered, table)

    def predict(self, X: Any) -> Any:
        """The answers: ``postprocess(predict_scores(X), X)``."""
        table = as_table(X, self._suffixes)
        return self.postprocess(self.predict_scores(table), table)

    def score(self, X: Any, y: Any = None) -> float:
        """The job's metric on a labelled table. Higher is better."""
        self._check_ready()
        table = self._labelled(X, y)
        return self._metric(self._scores(table), table)

    def tune(self, X: Any, y: Any = None) -> Self:
        """Learn the post-processing values left at ``"auto"`` anew. The network is unchanged."""
        self._check_ready()
        learned = self._learn(self._labelled(X, y))
        self.learned_: dict[str, Any] = {**self.learned_, **learned}
        return self

    @property
    def postprocessor_(self) -> Any:
        """``postprocessor`` with the learned values filled in."""
        return self.postprocessor.filled(self.learned_)

    def _scores(self, table: pd.DataFrame) -> pd.DataFrame:
        raise NotImplementedError

    def _metric(self, scores: pd.DataFrame, table: pd.DataFrame) -> float:
        raise NotImplementedError

    def _learn(self, table: pd.DataFrame) -> dict[str, Any]:
        """What ``tune`` learns from a labelled table."""
        return self.postprocessor.learn(self._scores(table), table)

    def _columns(self) -> pd.Index:
        self.classes_: np.ndarray
        return pd.Index(self.classes_, dtype=self.classes_.dtype)

    def _labelled(self, X: Any, y: Any) -> pd.DataFrame:
        return with_labels(as_table(X, self._suffixes), self._label_column, y)


def load(path: str | os.PathLike[str]) -> Any:
    """The estimator that ``save`` wrote. It uses no network and runs no stored code."""
    estimator = modelfile.read(path, _find_class)
    if not isinstance(estimator, Learner):
        raise ModelFileError(f"{path} holds no estimator.")
    return estimator


def _find_class(name: str) -> type[Settings]:
    """A public class of ours, or a user's subclass that is already imported."""
    if name in kagkeras.__all__:
        getattr(kagkeras, name)
    classes = [Settings]
    for cls in classes:
        classes += cls.__subclasses__()
    for cls in reversed(classes):
        if class_name(cls) == name:
            return cls
    raise ModelFileError(
        f"it needs the class {name}. Import it first, or upgrade kagkeras if it is one of ours."
    )
