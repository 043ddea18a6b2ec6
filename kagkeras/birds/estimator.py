"""BirdCallDetector."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import field
from functools import partial
from threading import Event
from typing import Any, ClassVar, Self

import pandas as pd

from kagkeras.base import Estimator
from kagkeras.birds import ears, labels
from kagkeras.birds.export import waveform_signature
from kagkeras.birds.front_end import PCEN, FrontEnd
from kagkeras.birds.listening import Hearer, listen
from kagkeras.birds.postprocess import CallFilter, TooFewLabelsError
from kagkeras.birds.prior import whereabouts
from kagkeras.birds.samples import refuse_no_contrast
from kagkeras.birds.timeline import Timeline
from kagkeras.detecting import Detector, Rows
from kagkeras.errors import InputError, WeightsError
from kagkeras.learner import Run
from kagkeras.media import audio
from kagkeras.paths import expanded
from kagkeras.runtime.export import Signature
from kagkeras.settings import FLAG, NONE, Rule, instance, integer, number, tuple_of
from kagkeras.tables.scores import ScoreBlocks


class BirdCallDetector(Detector):
    """Find species in recordings of any length.

    ``fit`` takes a table with ``path`` and ``label``, and optionally ``secondary_labels``,
    ``start``, ``end``, ``latitude``, ``longitude``, ``date`` and ``group``. The label ``nocall``
    marks background. ``predict`` gives a table of detections in rows of five seconds, and
    ``score`` is BirdCLEF's row-wise F1.

    Parameters
    ----------
    backbone : str, path or keras.Model
        As for every estimator, or the path of BirdNET (TFLite) or Perch (SavedModel).
    front_end : PCEN or Mel
    image_size : (height, width) or None
        What the front end's picture of 128 bands by 500 frames is resized to.
    channel : int or None
        The channel to listen to, from 0. None mixes them down.
    exhaustive : bool
        Whether time outside timed labels holds none of the species. Otherwise it is unknown.
    first_seconds : float or None
        Train only on this much of a file that is labelled as a whole.
    balance : float in [0, 1]
        At 1 every species is drawn equally often; at 0, as often as it is labelled.
    mixing : float in [0, 1]
        The share of training windows that are laid over another.
    sharpness : float
        How time steps are pooled: near 0 by their mean, and when large by their maximum.
    dropout : float
    one_pass : bool
        Run the network once over the recording, not once for each second.
    holdout : float in [0, 0.5]
        The share of files that thresholds are set on, unless ``fit`` is given ``validation``.
    train_on_holdout : bool
        Whether those files then join the last epochs.
    postprocessor : CallFilter

    The others are those of `kagkeras.parameters.SharedParameters`.

    Examples
    --------
    >>> model = BirdCallDetector().fit(read_table("calls.csv"))  # doctest: +SKIP
    >>> model.predict("night_recordings/")  # doctest: +SKIP
    """

    front_end: FrontEnd = field(default_factory=PCEN)
    image_size: tuple[int, int] | None = None
    channel: int | None = None
    exhaustive: bool = False
    first_seconds: float | None = None
    balance: float = 0.5
    mixing: float = 0.5
    sharpness: float = 1.0
    dropout: float = 0.2
    one_pass: bool = True
    holdout: float = 0.2
    train_on_holdout: bool = True
    postprocessor: CallFilter = field(default_factory=CallFilter)

    _rules: ClassVar[dict[str, Rule]] = {
        "front_end": instance(FrontEnd, "a PCEN or a Mel"),
        "image_size": tuple_of(2, integer(16)) | NONE,
        "channel": integer(0) | NONE,
        "exhaustive": FLAG,
        "first_seconds": number(0, ends="(]") | NONE,
        "balance": number(0, 1),
        "mixing": number(0, 1),
        "sharpness": number(0.01, 2),
        "dropout": number(0, 1, "[)"),
        "one_pass": FLAG,
        "holdout": number(0, 0.5),
        "train_on_holdout": FLAG,
        "postprocessor": instance(CallFilter, "a CallFilter"),
    }
    _job: ClassVar[str] = "birds"
    _times: ClassVar[Sequence[str]] = ("start", "end")
    _doing: ClassVar[str] = "Listening"
    _files_a_task: ClassVar[int] = 4
    _suffixes: ClassVar[Collection[str]] = audio.SUFFIXES
    _cosmetic: ClassVar[Collection[str]] = (*Estimator._cosmetic, "one_pass")
    _unread: ClassVar[Collection[str]] = (*Detector._unread, "exhaustive")

    def _labelled(self, X: Any, y: Any) -> pd.DataFrame:
        return labels.label_table(self._to_label(X, y), y, exhaustive=self.exhaustive)

    def _learn(self, table: pd.DataFrame) -> dict[str, Any]:
        labels.warn_without_background(table)
        return self._unlearned().learn(self._scores(table).table(), table)

    def _calibrated(self, scores: ScoreBlocks, table: pd.DataFrame) -> dict[str, Any]:
        calls, seen = self._unlearned(), table["path"].isin(self.labels_seen_["path"]).any()
        if seen and isinstance(self.postprocessor.occurrences, str):
            calls.occurrences = None  # the prior holds these very recordings
        with contextlib.suppress(TooFewLabelsError):
            return calls.learn(scores.table(), table)
        return {}

    def _unlearned(self) -> CallFilter:
        records = {name: value for name, value in self.learned_.items() if name == "occurrences"}
        return self.postprocessor.filled(records)

    def _check_postprocessor(self, table: pd.DataFrame) -> None:
        self._set_classes(table, None)
        self._training_records(table)

    def _pooled(self, table: pd.DataFrame | None) -> dict[str, Any]:
        state = super()._pooled(table)
        state["learned_"] |= {} if table is None else self._training_records(table)
        return state

    def _fit(self, run: Run) -> None:
        from kagkeras.birds.fitting import fit_detector

        self.hearing_: dict[str, Any]
        self.labels_seen_: pd.DataFrame
        fit_detector(self, run)

    def _member_scores(self, members: Sequence[Self], table: pd.DataFrame) -> list[ScoreBlocks]:
        whereabouts([], table)  # a bad date is refused before hours of listening
        return super()._member_scores(members, table)

    def _scanner(
        self, members: Sequence[Self], stop: Event, verbose: int
    ) -> Callable[[str], list[Rows]]:
        hearers = [Hearer(m._ear(), m._engine(), m._timeline(), m.channel) for m in members]
        return partial(listen, hearers, stop, verbose)

    def _metric(self, scores: ScoreBlocks, table: pd.DataFrame) -> float:
        labels.refuse_partly_seen(self.labels_seen_, table)
        return float(self.postprocessor_.f1(scores.table(), table))

    def _signature(self) -> Signature:
        hear, owner = self._ear().traceable()
        return waveform_signature(
            lambda sound: self._model(hear(sound), training=False), self._timeline(), owner
        )

    def _set_classes(self, table: pd.DataFrame, validation: pd.DataFrame | None) -> None:
        if not labels.calls(table).any():
            raise InputError(f"Column 'label' names no species, only {labels.NOCALL!r}.")
        self.classes_ = labels.species_of(table)
        self.postprocessor.check_classes(self.classes_)
        refuse_no_contrast(labels.spans_by_file(table, self.classes_), self.classes_)
        whereabouts([], table)
        if validation is not None:
            labels.spans_by_file(validation, self.classes_)
            whereabouts([], validation)

    def _ear(self) -> ears.Ear:
        if "front_end" in self.hearing_:
            return ears.spectrogram_ear(self.hearing_["front_end"])
        path = self.hearing_["path"]
        if ears.is_embedder(self.backbone) and expanded(self.backbone).exists():
            path = expanded(self.backbone).absolute()
        if ears.embedder_hash(path) != self.hearing_["sha256"]:
            raise WeightsError(
                f"backbone: {path} is not the embedder that the model was fitted on."
            )
        return ears.embedder_ear(path, self.hearing_["sha256"])

    def _timeline(self) -> Timeline:
        ear = self._ear()
        return Timeline(ear.rate, ear.seconds, self.one_pass, float(self.sharpness))

    def _training_records(self, table: pd.DataFrame) -> dict[str, Any]:
        """Where and when each species was recorded. Sites may be secret, so only on request."""
        if not isinstance(self.postprocessor.occurrences, str):
            return {}
        places = whereabouts(list(table["path"].unique()), table).drop(columns="clock")
        if places["latitude"].isna().all():
            raise InputError('occurrences="training" needs latitude and longitude in the table.')
        heard = table[labels.calls(table)][["path", "label"]].drop_duplicates()
        records = heard.join(places, on="path").drop(columns="path")
        return {"occurrences": records.reset_index(drop=True)}
