"""Ensemble."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import field
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from kagkeras.base import Estimator
from kagkeras.ensemble.fitting import fit_ensemble
from kagkeras.ensemble.folds import StoredScores
from kagkeras.learner import Learner, fitted_part, unwrapped
from kagkeras.panel import Panel
from kagkeras.postprocessing import Postprocessor
from kagkeras.runtime import modelfile
from kagkeras.settings import AUTO, FLAG, JOBS, NONE, Rule, Settings, integer, number, tuple_of


def _offers(name: str) -> Callable[["Ensemble"], bool]:
    return lambda ensemble: hasattr(type(ensemble._first), name)


class Ensemble(Settings):
    """Average the scores of several estimators of one job, and post-process them once.

    It has the methods of its job. Each file is decoded once for all members.

    Parameters
    ----------
    estimators : list
        Unfitted ones are fitted on each fold. If all are fitted, they are used as they are.
    cv : int, splitter, list of (train, test) positions, or None
        A number makes folds that keep files and groups together. None fits once, on everything.
    weights : list, "auto" or None
        One for each estimator. ``"auto"`` searches them on the held-out scores.
    normalise : bool
        Give each estimator's logits the same level and spread, as measured on held-out scores.
    postprocessor : Postprocessor or None
        None takes the first estimator's. Its ``"auto"`` values are learned on held-out scores.
    n_jobs : int or None
        How many members are fitted at once, as in joblib, whose back end may be a cluster.
    on_error, verbose : as for the members, or None to leave theirs.
    random_state : int, RandomState or None
        Seeds the folds, and the members that have no seed of their own.

    Attributes
    ----------
    members_ : list
        The fitted members, fold by fold.
    weights_ : ndarray
    oof_scores_ : DataFrame
        The score table of the training data, each row from the members that didn't see it.
    folds_ : ndarray
        The fold that held out each training row, or -1.

    Examples
    --------
    >>> members = [NoisyLeafClassifier(image_size=size) for size in (224, 288)]  # doctest: +SKIP
    >>> Ensemble(members, cv=5).fit(read_table("train.csv")).oof_scores_  # doctest: +SKIP
    """

    estimators: Sequence[Any] = field(kw_only=False)
    cv: Any = field(default=5, kw_only=False)
    weights: Sequence[float] | Literal["auto"] | None = field(default=None, kw_only=False)
    normalise: bool = False
    postprocessor: Postprocessor | None = None
    n_jobs: int | None = None
    on_error: Literal["raise", "skip"] | None = None
    random_state: int | np.random.RandomState | None = None
    verbose: int | None = None

    _rules: ClassVar[dict[str, Rule]] = {
        "estimators": Rule(
            "a list of estimators of one job, none of them an Ensemble",
            lambda v: (
                isinstance(v, list | tuple)
                and all(isinstance(unwrapped(member), Estimator) for member in v)
                and len({unwrapped(member)._job for member in v}) == 1
            ),
        ),
        "cv": integer(2)
        | Rule(
            "a splitter, a list of folds",
            lambda v: hasattr(v, "get_n_splits") or isinstance(v, list | tuple),
        )
        | NONE,
        "normalise": FLAG,
        "n_jobs": JOBS,
        "on_error": Learner._rules["on_error"] | NONE,
        "random_state": Learner._rules["random_state"],
        "verbose": Learner._rules["verbose"] | NONE,
    }

    def fit(self, X: Any = None, y: Any = None, *, validation: pd.DataFrame | None = None) -> Self:
        """Fit the members, and learn post-processing. If it fails, an earlier fit is left whole.

        With ``validation``, that is learned there and not out of fold. Fitted members need no
        ``X``, and learn nothing from it, since they may have seen it.
        """
        self.check_params()
        draft = type(self)(**self.get_params(deep=False))
        self.members_: list[Any]
        self.weights_: np.ndarray
        self.scales_: list[list[float]] | None
        self.shared_: dict[str, Any]
        self.learned_: dict[str, Any]
        self.folds_: np.ndarray
        self.oof_: StoredScores
        fit_ensemble(draft, X, y, validation)
        self.replace_learned(draft)
        return self

    def predict_scores(self, X: Any) -> pd.DataFrame:
        """The weighted mean of the members' score tables."""
        return self._lead().predict_scores(X)

    def postprocess(self, scores: pd.DataFrame, X: Any = None) -> Any:
        return self._lead().postprocess(scores, X)

    def predict(self, X: Any) -> Any:
        return self._lead().predict(X)

    def score(self, X: Any, y: Any = None) -> float:
        return self._lead().score(X, y)

    def tune(self, X: Any, y: Any = None) -> Self:
        """Learn the post-processing values left at ``"auto"`` anew. Weights and scales stay."""
        self.learned_ = self._lead().tune(X, y).learned_
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file with all the members, that `kagkeras.load` reads."""
        check_is_fitted(self)
        modelfile.write(self, path)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write one SavedModel, with the inputs and outputs of the job's own."""
        self._lead().export(path)

    @available_if(_offers("predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        return self._lead().predict_proba(X)

    @available_if(_offers("transform"))
    def transform(self, X: Any) -> np.ndarray:
        """The members' embeddings side by side, scaled so that cosines are their weighted mean."""
        return self._lead().transform(X)

    @available_if(_offers("predict_top"))
    def predict_top(self, X: Any, k: int = 5) -> pd.DataFrame:
        return self._lead().predict_top(X, k)

    @available_if(_offers("group_new"))
    def group_new(self, X: Any, threshold: float | None = None) -> pd.DataFrame:
        return self._lead().group_new(X, threshold)

    @available_if(_offers("enroll"))
    def enroll(self, X: Any, y: Any = None) -> Self:
        return self._edit(lambda member: member.enroll(X, y))

    @available_if(_offers("forget"))
    def forget(self, ids: Any = (), *, photos: Any = ()) -> Self:
        return self._edit(lambda member: member.forget(ids, photos=photos))

    @available_if(_offers("rename"))
    def rename(self, mapping: Mapping[Any, Any]) -> Self:
        return self._edit(lambda member: member.rename(mapping))

    @property
    def classes_(self) -> np.ndarray:
        return self._panel().classes

    @property
    def postprocessor_(self) -> Any:
        return self._lead().postprocessor_

    @property
    def oof_scores_(self) -> pd.DataFrame:
        check_is_fitted(self)
        if "oof_" not in vars(self):
            raise AttributeError("oof_scores_ needs members that were fitted on folds.")
        return self.oof_.table()

    @property
    def label_issues_(self) -> pd.DataFrame:
        return self._lead().label_issues_

    @property
    def gallery_(self) -> pd.DataFrame:
        return self._lead().gallery_

    @property
    def skipped_(self) -> pd.DataFrame:
        return self._lead().skipped_

    def check_params(self, prefix: str = "") -> None:
        self._rules["estimators"].check(f"{prefix}estimators", self.estimators)
        super().check_params(prefix)
        listed = tuple_of(len(self.estimators), number(0))
        weights = Rule(f"{listed.expected}, not all 0", lambda v: listed.accepts(v) and any(v))
        given = self.weights.tolist() if isinstance(self.weights, np.ndarray) else self.weights
        (weights | AUTO | NONE).check(f"{prefix}weights", given)
        (self._first._rules["postprocessor"] | NONE).check(
            f"{prefix}postprocessor", self.postprocessor
        )

    def set_params(self, **params: Any) -> Self:
        if self.postprocessor is None and any(key.startswith("postprocessor__") for key in params):
            params = {"postprocessor": clone(self._first.postprocessor), **params}
        return super().set_params(**params)

    def stored_state(self) -> dict[str, Any]:
        """A splitter is code, so the folds that it made stand in for it."""
        state = super().stored_state()
        if hasattr(self.cv, "split"):
            state["cv"] = max(2, int(self.folds_.max()) + 1) if "folds_" in state else None
        return state

    @property
    def _first(self) -> Any:
        if not self._rules["estimators"].accepts(self.estimators):
            raise AttributeError("estimators holds no estimators of one job.")
        return unwrapped(self.estimators[0])

    def _overrides(self) -> dict[str, Any]:
        own = {"on_error": self.on_error, "verbose": self.verbose}
        return {name: value for name, value in own.items() if value is not None}

    def _weights(self) -> np.ndarray:
        """Those that are set, before or after ``fit``, win over the learned ones."""
        if self.weights is None or isinstance(self.weights, str):
            return self.weights_
        return np.divide(self.weights, np.sum(self.weights))

    def _panel(self) -> Panel:
        check_is_fitted(self)
        origins = np.arange(len(self.members_)) % len(self.weights_)
        scales = self.scales_ and [self.scales_[origin] for origin in origins]
        return Panel(self.members_, self.members_[0]._link, list(self._weights()[origins]), scales)

    def _lead(self) -> Any:
        """An estimator of the job that takes its scores from all the members."""
        self.check_params()
        panel = self._panel()
        lead = self.members_[0]._twin(**self.shared_, **self._overrides())
        lead.postprocessor = self.postprocessor or self._first.postprocessor
        lead.classes_, lead.learned_, lead._members = panel.classes, self.learned_, panel
        return lead

    def _edit(self, change: Callable[[Any], Any]) -> Self:
        """Change copies, so that a refusal leaves every member as it was."""
        check_is_fitted(self)
        self.members_ = [change(member._twin(**self._overrides())) for member in self.members_]
        return self

    def __sklearn_clone__(self) -> Self:
        params = self.get_params(deep=False)
        members = [m if fitted_part(m) else clone(m) for m in params.pop("estimators")]
        return type(self)(members, **{k: clone(v, safe=False) for k, v in params.items()})

    def __sklearn_tags__(self) -> Tags:
        return self._first.__sklearn_tags__()
