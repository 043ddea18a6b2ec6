"""BirdCallDetector."""

import contextlib
import dataclasses
import threading
from collections.abc import Collection, Sequence
from dataclasses import field
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from kagkeras.base import Estimator
from kagkeras.birds import ears, labels
from kagkeras.birds.export import waveform_signature
from kagkeras.birds.front_end import BANDS, FRAMES, PCEN, FrontEnd
from kagkeras.birds.listening import Hearer, listen, score_table
from kagkeras.birds.network import detector, embedding_input, picture_input
from kagkeras.birds.postprocess import CallFilter, TooFewLabelsError
from kagkeras.birds.prior import whereabouts
from kagkeras.birds.samples import CallSamples, Listener, refuse_no_contrast
from kagkeras.birds.timeline import Timeline
from kagkeras.errors import InputError, WeightsError
from kagkeras.learner import Run
from kagkeras.media import audio
from kagkeras.media.audio_cache import AudioCache
from kagkeras.nn.backbones import Backbone, build_backbone
from kagkeras.nn.layers import Tensor
from kagkeras.runtime.export import Signature
from kagkeras.settings import FLAG, NONE, Rule, instance, integer, number, tuple_of
from kagkeras.tables.scores import ScoreBlocks
from kagkeras.tables.splitting import hold_out
from kagkeras.training.loop import Network

_EPOCHS, _LEAST_STEPS, _MOST_EPOCHS = 16, 200, 60
# The last part of training, which takes in the held-out files: its share of the epochs and rate.
_LAST_SHARE, _LAST_RATE = 0.3, 0.5


class BirdCallDetector(Estimator):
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

    The others are those of `kagkeras.base.Estimator`.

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
    _suffixes: ClassVar[Collection[str]] = audio.SUFFIXES
    _cosmetic: ClassVar[Collection[str]] = (*Estimator._cosmetic, "one_pass")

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
        seen = pd.concat([member.labels_seen_ for member in self._panel.members]).drop_duplicates()
        state = super()._pooled(table) | {"labels_seen_": seen.reset_index(drop=True)}
        state["learned_"] |= {} if table is None else self._training_records(table)
        return state

    def _fit(self, run: Run) -> None:
        self._set_classes(run.table, run.validation)
        labels.warn_without_background(run.table)
        self.hearing_ = self._choose_hearing()
        start, backbone, frozen = self._backbone(run.seed)
        sound = AudioCache(audio.AudioReader(self._ear().rate, self.channel))
        self._check_files(run, sound.check, lambda _, checked: sound.keep(*checked))
        table, validation = run.table, run.validation
        self._set_classes(table, validation)
        self.labels_seen_ = table[["path", "start", "end", "label"]].reset_index(drop=True)
        self.learned_ = self._training_records(table)
        network = detector(
            start,
            backbone,
            frozen,
            len(self.classes_),
            sharpness=float(self.sharpness),
            dropout=self.dropout,
            batch_size=self.batch_size,
            seed=run.seed,
        )
        listener = Listener(sound, self._ear(), on_grid="sha256" in self.hearing_)
        self._train_and_calibrate(run, network, listener, table, validation)

    def _train_and_calibrate(
        self,
        run: Run,
        network: Network,
        listener: Listener,
        table: pd.DataFrame,
        validation: pd.DataFrame | None,
    ) -> None:
        """Train without the held-out files, set thresholds on them, and finish on everything."""

        def samples(rows: pd.DataFrame, **options: Any) -> CallSamples:
            files = labels.spans_by_file(rows, self.classes_, keep_new=False)
            for path, spans in files.items():
                labels.refuse_late_labels(path, spans, listener.audio.lengths[path] / listener.rate)
            steps = network.model.output_shape[1]
            return CallSamples(files=files, listener=listener, steps=steps, **options)

        options = {name: getattr(self, name) for name in ("first_seconds", "balance", "mixing")}
        everything = samples(table, **options)
        steps = -(-len(everything) // self.batch_size)
        epochs = self._epochs(int(np.clip(_LEAST_STEPS // steps, _EPOCHS, _MOST_EPOCHS)))
        held, last = np.zeros(len(table), bool), 0
        if validation is None:
            held = hold_out(table, self.group_column, self.holdout, run.seed)
            validation = table[held] if held.any() else None
            last = round(_LAST_SHARE * epochs) if held.any() and self.train_on_holdout else 0
        watched = None if validation is None else samples(validation)
        self._train(run, network, samples(table[~held], **options), watched, epochs - last)
        if validation is not None:
            # The prior, too, must not have seen the held-out files.
            blind = self.postprocessor.filled(self._training_records(table[~held]))
            with contextlib.suppress(TooFewLabelsError):
                self.learned_ |= blind.learn(self._scores(validation).table(), validation)
        if last:
            self._train(run, network, everything, None, last, rate=_LAST_RATE)

    def _member_scores(self, members: Sequence[Self], table: pd.DataFrame) -> list[ScoreBlocks]:
        # What post-processing would refuse is refused now, not after hours of listening.
        whereabouts([], table)
        self.postprocessor_.check_classes(self.classes_)
        paths, stop = list(table["path"].unique()), threading.Event()
        hearers = [Hearer(m._ear(), m._engine(), m._timeline(), m.channel) for m in members]
        files = self._pass(
            paths, partial(listen, hearers, stop, self.verbose), "Listening", stop=stop
        )
        results = files.by_row()
        return [
            ScoreBlocks.of(
                score_table(paths, [rows and rows[number] for rows in results], member._columns())
            )
            for number, member in enumerate(members)
        ]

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

    def _choose_hearing(self) -> dict[str, Any]:
        """What the network's input is made by. It is fixed at ``fit``, whatever is set later."""
        if not ears.is_embedder(self.backbone):
            return {"front_end": dataclasses.replace(self.front_end)}
        path = Path(self.backbone).expanduser().absolute()
        return {"path": path, "sha256": ears.embedder_hash(path)}

    def _ear(self) -> ears.Ear:
        if "front_end" in self.hearing_:
            return ears.spectrogram_ear(self.hearing_["front_end"])
        path = self.hearing_["path"]
        if ears.is_embedder(self.backbone) and Path(self.backbone).expanduser().exists():
            path = Path(self.backbone).expanduser().absolute()
        if ears.embedder_hash(path) != self.hearing_["sha256"]:
            raise WeightsError(
                f"backbone: {path} is not the embedder that the model was fitted on."
            )
        return ears.embedder_ear(path, self.hearing_["sha256"])

    def _timeline(self) -> Timeline:
        ear = self._ear()
        return Timeline(ear.rate, ear.seconds, self.one_pass, float(self.sharpness))

    def _backbone(self, seed: int) -> tuple[Tensor, Backbone, Tensor | None]:
        """The network's input, the backbone on it, and the end of its frozen part."""
        if "front_end" not in self.hearing_:
            silence = np.zeros(self._timeline().length, np.float32)
            backbone = embedding_input(len(next(self._ear().hear([silence]))))
            self._freeze(backbone)
            return backbone.pixels, backbone, None
        start, pixels = picture_input(BANDS, FRAMES, self.image_size)
        backbone = build_backbone(self.backbone, pixels, seed=seed)
        if len(backbone.stages) > 1:  # the time saved is better spent on more epochs
            backbone.general_stages += 1
        return start, backbone, self._freeze(backbone)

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
