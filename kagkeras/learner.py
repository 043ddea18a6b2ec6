"""What everything that trains a network shares: ``fit``, ``save`` and ``export``."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from kagkeras.backend import keras, replicas
from kagkeras.batch import ACTIVE, Outcomes, Unit, no_batch_run
from kagkeras.errors import InputError, MediaError, naming
from kagkeras.media.checking import attempts, failures, gather
from kagkeras.parameters import SharedParameters
from kagkeras.runtime import modelfile
from kagkeras.runtime.engine import Engine
from kagkeras.runtime.export import Signature, write_saved_model
from kagkeras.runtime.fingerprint import fingerprint
from kagkeras.runtime.readings import Reading
from kagkeras.runtime.trained import Trained
from kagkeras.settings import (
    NONE,
    instance,
)
from kagkeras.training.checkpoint import Checkpoint
from kagkeras.training.devices import mirrored_on

if TYPE_CHECKING:
    from kagkeras.nn.backbones import Backbone
    from kagkeras.training.loader import Samples
    from kagkeras.training.loop import Network


@dataclass
class Run:
    """What one call of ``fit`` hands to a job."""

    table: pd.DataFrame
    validation: pd.DataFrame | None
    seed: int
    checkpoint: Checkpoint | None
    phase: int = 0

    @property
    def tables(self) -> list[pd.DataFrame]:
        return [self.table] if self.validation is None else [self.table, self.validation]

    def keep(self, readable: Sequence[Any]) -> None:
        """Keep only the marked rows of each table."""
        if not all(mask.any() for mask in readable):
            raise InputError("Every file of a table was skipped, so nothing is left to use.")
        self.table = self.table[readable[0]]
        self.validation = None if self.validation is None else self.validation[readable[1]]


class Learner(SharedParameters):
    """Base of the estimators and of `BoxCropper`.

    A subclass sets ``_suffixes``, and implements ``_labelled``, ``_fit``, ``_read`` and
    ``_signature``.

    Attributes
    ----------
    model_ : keras.Model
    history_ : DataFrame
        One row for each epoch.
    skipped_ : DataFrame
        ``path`` and ``reason`` of the files that ``fit`` left out.
    """

    _job: ClassVar[str]
    _suffixes: ClassVar[Collection[str]]
    _usual_rate: ClassVar[float] = 5e-4
    # Parameters that don't change the trained weights, so that a fit resumes across them.
    _cosmetic: ClassVar[Collection[str]] = ("callbacks", "checkpoint_dir", "verbose")
    # Parameters and learned attributes that `_read` doesn't depend on.
    _unread: ClassVar[Collection[str]] = (
        *("callbacks", "checkpoint_dir", "devices", "on_error", "random_state", "verbose"),
        *("epochs", "learning_rate", "optimizer", "schedule", "weight_decay", "group_column"),
        *("frozen_stages", "freeze_batch_norm", "freeze_depthwise", "accumulation_steps", "ema"),
        *("average_epochs", "history_", "skipped_"),
    )
    _files_a_task: ClassVar[int] = 1

    def fit(self, X: Any, y: Any = None, *, validation: pd.DataFrame | None = None) -> Self:
        """Train on a table of files and labels. If it fails, an earlier fit is left whole.

        Parameters
        ----------
        X : DataFrame, paths or folder
        y : array-like, optional
            Stands for the label column.
        validation : DataFrame, optional
            A labelled table that is scored after each epoch, for ``history_`` and callbacks.
        """
        self.check_params()
        setters = (keras.callbacks.LearningRateScheduler, keras.callbacks.ReduceLROnPlateau)
        if self.schedule and any(isinstance(c, setters) for c in self.callbacks or []):
            raise InputError(
                "callbacks: one of them sets the learning rate, so pass schedule=None."
            )
        table = self._labelled(X, y)
        run = self._begin(table, self._validation_table(validation))
        draft = type(self)(**self.get_params(deep=False))
        with mirrored_on(self.devices), no_batch_run():
            draft._fit(run)
            for name, value in draft.learned_state().items():
                if isinstance(value, Trained) and replicas() > 1:  # back to plain variables
                    draft.__dict__[name] = Trained(stored=value.stored())
        self.replace_learned(draft)
        if run.checkpoint:
            run.checkpoint.remove()
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, atomically, that `kagkeras.load` reads. Callbacks are left out."""
        check_is_fitted(self)
        modelfile.write(self, path)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write a TensorFlow SavedModel that needs nothing from kagkeras."""
        self._check_ready()
        write_saved_model(path, self._exported(), vars(self).get("classes_"))

    @property
    def model_(self) -> keras.Model:
        """The trained Keras model. Changes to its weights show in the next prediction."""
        return self._trained.lend()

    @property
    def _model(self) -> keras.Model:
        return self._trained.model

    @property
    def _trained(self) -> Trained:
        check_is_fitted(self)
        return vars(self)["model_"]

    def _fit(self, run: Run) -> None:
        """Call `_train`, and set all else that is learned."""
        raise NotImplementedError

    def _labelled(self, X: Any, y: Any) -> pd.DataFrame:
        """The checked table to train or score on."""
        raise NotImplementedError

    def _signature(self) -> Signature:
        raise NotImplementedError

    def _exported(self) -> Signature:
        """`_signature`, keeping the network's variables too."""
        signature = self._signature()
        return signature._replace(keep=[[v.value for v in self._model.variables], signature.keep])

    def _check_files(
        self, run: Run, read: Callable[[str], Any], keep: Callable[[str, Any], object]
    ) -> None:
        """Read each file once, drop the rows of those that are skipped, and set ``skipped_``."""
        paths = list(dict.fromkeys(path for table in run.tables for path in table["path"]))
        kept = (
            content if isinstance(content, MediaError) else keep(path, content)
            for path, content in zip(paths, attempts(read, paths), strict=True)
        )
        self.skipped_ = failures(self._gather(enumerate(kept), len(paths), "Checking files"))
        run.keep([~table["path"].isin(self.skipped_["path"]) for table in run.tables])

    def _gather(self, outcomes: Iterable[Any], total: int, title: str, **how: Any) -> list[Any]:
        how = {"on_error": self.on_error, "verbose": self.verbose, **how}
        return gather(outcomes, total, title, **how)

    def _read(
        self, members: Sequence[Self], units: Sequence[Unit], verbose: int, strict: bool = False
    ) -> Outcomes:
        """For each unit in turn, what the members' networks make of it, or its error.

        If ``strict``, only errors matter after the first one.
        """
        raise NotImplementedError

    def _readings(
        self, members: Sequence[Self], units: Sequence[Unit], title: str, **how: Any
    ) -> list[Reading | None]:
        """`_read`, through the `BatchRun` if there is one. A skipped file gives None."""
        verbose, batch = how.get("verbose", self.verbose), ACTIVE.get()
        strict = how.get("on_error", self.on_error) == "raise"
        source: Any = (
            batch.outcomes(members, units, verbose)
            if batch
            else self._read(members, units, verbose, strict)
        )
        with closing(source):
            found = self._gather(source if batch else enumerate(source), len(units), title, **how)
        return [None if isinstance(outcome, MediaError) else outcome for outcome in found]

    def _reader(self) -> Self:
        """A copy with only what `_read` depends on, to name readings by and to send to workers."""
        reader = object.__new__(type(self))
        reader.__dict__.update(
            {k: v for k, v in self.stored_state().items() if k not in self._unread}
        )
        return reader

    def _freeze(self, backbone: Backbone) -> keras.KerasTensor | None:
        """Prepare the backbone for `_train`, and return the end of its frozen part."""
        usual = self._usual_rate * backbone.pace
        self._peak_rate = usual if self.learning_rate == "auto" else self.learning_rate
        return backbone.freeze(
            self.frozen_stages, batch_norm=self.freeze_batch_norm, depthwise=self.freeze_depthwise
        )

    def _batch_size(self) -> int:
        return self.batch_size

    def _epochs(self, auto: int) -> int:
        return auto if self.epochs == "auto" else self.epochs

    def _train(
        self,
        run: Run,
        network: Network,
        samples: Samples,
        validation: Samples | None,
        epochs: int,
        rate: float = 1.0,
        around: tuple[int, int] = (0, 0),
    ) -> None:
        """Train the network, and set ``model_`` and ``history_``.

        A later call goes on from the last, with the schedule anew at ``rate`` times its height,
        unless ``around`` counts the epochs before and after that share one schedule.
        """
        plan = {"epochs": epochs, "learning_rate": self._peak_rate * rate, "around": around}
        earlier = [self.history_] if run.phase else []
        history = pd.concat([*earlier, self._run_loop(run, network, samples, validation, **plan)])
        self.history_: pd.DataFrame = history.set_axis(
            pd.RangeIndex(1, len(history) + 1, name="epoch")
        )
        self.__dict__["model_"] = Trained(network.model)
        if self.callbacks:
            self._trained.lend()

    def _run_loop(
        self, run: Run, network: Network, samples: Samples, validation: Samples | None, **plan: Any
    ) -> pd.DataFrame:
        """The fit's next phase. Our parameters fill in the fields of `Plan` that aren't given."""
        from kagkeras.training.loop import train
        from kagkeras.training.plan import Plan

        known: dict[str, Any] = vars(self) | {"batch_size": self._batch_size()} | plan
        known["seed"] = run.seed + run.phase
        known["checkpoint"] = run.checkpoint and run.checkpoint.of_phase(run.phase)
        run.phase += 1
        return train(
            network, samples, validation, Plan(**{f.name: known[f.name] for f in fields(Plan)})
        )

    def _lead(self) -> Self:
        """The estimator that does the work. An `Ensemble` answers with one that stands for it."""
        return self

    def _engine(self) -> Engine:
        return self._trained.engine(self.precision, self._batch_size())

    def _validation_table(self, validation: Any) -> pd.DataFrame | None:
        (instance(pd.DataFrame, "a labelled table") | NONE).check("validation", validation)
        with naming("validation"):
            return None if validation is None else self._labelled(validation, None)

    def _check_ready(self) -> None:
        check_is_fitted(self)
        self.check_params()

    def _begin(self, table: pd.DataFrame, validation: pd.DataFrame | None) -> Run:
        seed = seed_from(self.random_state)
        if self.checkpoint_dir is None:
            return Run(table, validation, seed, None)
        digest = fingerprint([*self._identity(), table, validation])
        checkpoint = Checkpoint(self.checkpoint_dir, digest)
        begun = checkpoint.seed()
        return Run(table, validation, seed if begun is None else begun, checkpoint)

    def _identity(self) -> list[Any]:
        """What decides the trained weights, besides the data."""
        params = {k: v for k, v in self.get_params(deep=False).items() if k not in self._cosmetic}
        return [type(self).__name__, params]

    def stored_state(self) -> dict[str, Any]:
        return {**super().stored_state(), "callbacks": None}

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        # Used callbacks hold open files and the like.
        return {**state, "callbacks": None} if self.learned_state() else state

    def __sklearn_clone__(self) -> Self:
        params: dict[str, Any] = {**self.get_params(deep=False), "callbacks": None}
        # A fitted cropper or teacher is a given, as a pretrained backbone is.
        twin = type(self)(
            **{k: v if fitted_part(v) else clone(v, safe=False) for k, v in params.items()}
        )
        twin.callbacks = self.callbacks and [copy.copy(callback) for callback in self.callbacks]
        return twin

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags


def seed_from(random_state: Any) -> int:
    """A seed, drawn without touching NumPy's global generator."""
    source = np.random.RandomState() if random_state is None else random_state
    return int(check_random_state(source).randint(2**31))


def unwrapped(value: Any) -> Any:
    """What a ``FrozenEstimator`` holds; any other value as it is."""
    return value.estimator if isinstance(value, FrozenEstimator) else value


def fitted_part(value: Any) -> Any:
    """The fitted learner that a parameter holds, frozen or not; otherwise None."""
    part = unwrapped(value)
    return part if isinstance(part, Learner) and part.learned_state() else None
