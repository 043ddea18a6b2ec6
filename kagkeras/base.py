"""The contract that every estimator follows, written once."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

import kagkeras
from kagkeras.backend import tf
from kagkeras.errors import InputError, ModelFileError, some
from kagkeras.learner import Learner
from kagkeras.panel import Link, Panel, pooled
from kagkeras.postprocessing import Postprocessor
from kagkeras.runtime import modelfile
from kagkeras.runtime.codec import class_name
from kagkeras.runtime.export import Signature
from kagkeras.settings import Settings
from kagkeras.tables.checking import as_table, with_labels
from kagkeras.tables.scores import ScoreBlocks


class Estimator(Learner):
    """Base of all estimators: table, samples, network, score table, answers.

    A job sets ``_job`` and ``_suffixes``, gives ``postprocessor`` a default, and implements
    ``_fit``, which sets ``classes_`` and ``learned_``, ``_read``, ``_member_scores``,
    ``_metric``, ``_learn`` and ``_signature``.

    Parameters
    ----------
    postprocessor : Postprocessor

    The others are those of `kagkeras.parameters.SharedParameters`.

    Attributes
    ----------
    classes_ : ndarray
    """

    postprocessor: Postprocessor

    _link: ClassVar[Link] = "sigmoid"
    _label_column: ClassVar[str] = "label"
    _cosmetic: ClassVar[Collection[str]] = (*Learner._cosmetic, "postprocessor")
    _unread: ClassVar[Collection[str]] = (*Learner._unread, "postprocessor", "learned_")

    def predict_scores(self, X: Any) -> pd.DataFrame:
        """The network's scores, with one column for each class, in ``classes_`` order."""
        self._check_ready()
        return self._scores(as_table(X, self._suffixes)).table()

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

    def _member_scores(self, members: Sequence[Self], table: pd.DataFrame) -> list[ScoreBlocks]:
        """Each member's score table, from one reading of the files. Alone, it is the only one."""
        raise NotImplementedError

    def _metric(self, scores: ScoreBlocks, table: pd.DataFrame) -> float:
        raise NotImplementedError

    def _learn(self, table: pd.DataFrame) -> dict[str, Any]:
        """What ``tune`` learns from a labelled table."""
        raise NotImplementedError

    def _scores(self, table: pd.DataFrame) -> ScoreBlocks:
        return self._panel.average(self._member_scores(self._panel.members, table))

    @property
    def _panel(self) -> Panel:
        """Whose scores are used: its own, unless it stands for an `Ensemble`."""
        return vars(self).get("_members") or Panel([self], self._link)

    def _exported(self) -> Signature:
        panel = self._panel
        parts = [Learner._exported(member) for member in panel.members]
        if len(rates := {round(part.rate or 0, 1) for part in parts}) > 1:
            raise InputError(
                f"One SavedModel can't take its input at several rates: {some(rates)}."
            )

        def serve(x: tf.Tensor) -> dict[str, tf.Tensor]:
            outputs = [part.function(x) for part in parts]
            scores = panel.mean([output["scores"] for output in outputs], tf.experimental.numpy)
            return {**outputs[0], "scores": scores, **self._more_outputs(outputs, scores)}

        return Signature(parts[0].input, serve, [part.keep for part in parts])

    def _more_outputs(self, outputs: list[dict[str, Any]], scores: Any) -> dict[str, Any]:
        """What the SavedModel works out from the members' outputs and their mean scores."""
        return {}

    # The rest is asked only by an Ensemble.

    def _from_peers(self, peers: Sequence[Self]) -> dict[str, Any]:
        """New values for the parameters that refer to earlier members by their numbers."""
        return {}

    def _check_postprocessor(self, table: pd.DataFrame) -> None:
        """Raise now what post-processing would raise after a fit on this table."""

    def _judgeable(self, validation: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame | None:
        """The part of a validation table that a fit on these rows can use."""
        return validation

    def _as_known(self, table: pd.DataFrame) -> pd.DataFrame:
        """Held-out labels, as the right answers for this member."""
        return table

    def _take_in(self, table: pd.DataFrame) -> None:
        """Use the rows that this member's fold held out, once they have been scored."""

    def _pooled(self, table: pd.DataFrame | None) -> dict[str, Any]:
        """Learned attributes for all members together. ``table`` is what they were fitted on."""
        members = self._panel.members
        skipped = pd.concat([member.skipped_ for member in members]).drop_duplicates()
        return {
            "learned_": pooled([member.learned_ for member in members]),
            "skipped_": skipped.reset_index(drop=True),
        }

    def _calibrated(self, scores: ScoreBlocks, table: pd.DataFrame) -> dict[str, Any]:
        """What post-processing learns from held-out scores."""
        return {}

    def _twin(self, **params: Any) -> Self:
        """A copy that shares the networks and their compiled engine."""
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self), **params)
        return twin

    def _columns(self) -> pd.Index:
        self.classes_: np.ndarray
        return pd.Index(self.classes_, dtype=self.classes_.dtype)

    def _labelled(self, X: Any, y: Any) -> pd.DataFrame:
        return with_labels(self._to_label(X, y), self._label_column, y)

    def _to_label(self, X: Any, y: Any) -> pd.DataFrame:
        """``X`` as a table. Without ``y``, a folder's subfolders give the labels."""
        return as_table(X, self._suffixes, self._label_column if y is None else None)


def peer(peers: Sequence[Any], value: Any) -> Any:
    """The earlier member of an ensemble that a number stands for; any other value as it is."""
    if not isinstance(value, int):
        return value
    if not 0 <= value < len(peers):
        raise InputError(f"{value} is not the number of an earlier member of the ensemble.")
    return peers[value]


def load(path: str | os.PathLike[str]) -> Any:
    """The estimator that ``save`` wrote. It uses no network and runs no stored code."""
    estimator = modelfile.read(path, _find_class)
    if not hasattr(estimator, "save"):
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
