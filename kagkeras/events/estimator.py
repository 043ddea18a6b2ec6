"""FrameEventDetector."""

from __future__ import annotations

import itertools
import math
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import field
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.utils.validation import check_is_fitted

from kagkeras.backend import keras
from kagkeras.detecting import Detector, Rows
from kagkeras.errors import InputError
from kagkeras.events import labels
from kagkeras.events.export import frames_signature
from kagkeras.events.metric import (
    DEFAULT_TOLERANCES,
    TOLERANCES,
    Tolerances,
    event_average_precision,
)
from kagkeras.events.postprocess import PeakPicker
from kagkeras.events.targets import refuse_late_labels
from kagkeras.events.temporal import CHUNK, TemporalNetwork, along
from kagkeras.events.timeline import Timeline, central_margin
from kagkeras.learner import Run
from kagkeras.media import video
from kagkeras.media.images import resize
from kagkeras.media.views import UPRIGHT_VIEWS, view
from kagkeras.panel import pooled
from kagkeras.parallel import ahead, fan_out
from kagkeras.progress import progress
from kagkeras.runtime.export import Signature
from kagkeras.runtime.trained import Trained
from kagkeras.settings import AUTO, FLAG, NONE, Rule, instance, integer, number, tuple_of
from kagkeras.tables.scores import ScoreBlocks
from kagkeras.training.augment import AUGMENT, Augmentation

_BATCH_PIXELS, _LEAST_BATCH, _MOST_BATCH = 2_000_000, 4, 16


class FrameEventDetector(Detector):
    """Find the moments when events happen in videos.

    ``fit`` takes a table with ``path``, ``time`` and ``event``, and optionally ``group``. Rows
    whose event is ``start`` and ``end`` bound the labelled stretches, and ``none`` marks a video in
    which nothing happens. ``predict`` gives a table of events, and ``score`` is their mean average
    precision.

    Parameters
    ----------
    tolerances : list of seconds, or a dict of such lists by class
        How far off a detection may be, for ``score``. They also set the width of the targets.
    image_size : (height, width) or "auto"
        ``"auto"`` is the videos' own size, up to as many pixels as 1280 by 720.
    frame_rate : float or "auto"
        Of the steps that the network sees. Frames below are counted at this rate.
    time_stride : int
        The frames between each of the three grey ones that make an input.
    colour : bool
        Look at one colour frame in place of three grey ones.
    temporal : TemporalNetwork or None
    soft_targets : bool
        Gaussian targets. Otherwise they are 1 within half the smallest tolerance.
    background_step : int or "auto"
        An epoch takes one in so many frames without an event. ``"auto"`` is 10, or more if those
        would be over twice as many as the others.
    augment : list of Augmentation, "auto" or None
    mixup : float
        The alpha of the beta distribution that mixes two samples; 0 is off.
    dropout : float
    every : int
        Run the frame network on every so many frames, and interpolate between them.
    crop : float in (0, 1]
        The central share of each side that prediction looks at.
    tta : {1, 2}
        2 averages with the mirrored video, after the sigmoid.
    holdout : float in [0, 0.5]
        The share of videos that the peak picker is set on, unless ``fit`` gets ``validation``.
    postprocessor : PeakPicker

    The others are those of `kagkeras.parameters.SharedParameters`.

    Attributes
    ----------
    frame_rate_ : float
    temporal_model_ : keras.Model or None
        It reads the outputs of ``model_``, the frame network.

    Examples
    --------
    >>> model = FrameEventDetector().fit(read_table("events.csv"))  # doctest: +SKIP
    >>> model.predict("match.mp4")  # doctest: +SKIP
    """

    batch_size: int | Literal["auto"] = "auto"  # type: ignore[assignment]
    freeze_batch_norm: bool = False
    tolerances: Tolerances = DEFAULT_TOLERANCES
    image_size: tuple[int, int] | Literal["auto"] = "auto"
    frame_rate: float | Literal["auto"] = "auto"
    time_stride: int = 1
    colour: bool = False
    temporal: TemporalNetwork | None = field(default_factory=TemporalNetwork)
    soft_targets: bool = True
    background_step: int | Literal["auto"] = "auto"
    augment: Sequence[Augmentation] | str | None = "auto"
    mixup: float = 0.0
    dropout: float = 0.2
    every: int = 1
    crop: float = 1.0
    tta: int = 1
    holdout: float = 0.15
    postprocessor: PeakPicker = field(default_factory=PeakPicker)

    _usual_rate: ClassVar[float] = 2e-3
    _rules: ClassVar[dict[str, Rule]] = {
        "batch_size": integer(1) | AUTO,
        "tolerances": TOLERANCES,
        "image_size": tuple_of(2, integer(8)) | AUTO,
        "frame_rate": number(0, ends="(]") | AUTO,
        "time_stride": integer(1),
        "colour": FLAG,
        "temporal": instance(TemporalNetwork, "a TemporalNetwork") | NONE,
        "soft_targets": FLAG,
        "background_step": integer(1) | AUTO,
        "augment": AUGMENT,
        "mixup": number(0),
        "dropout": number(0, 1, "[)"),
        "every": integer(1),
        "crop": number(0.1, 1),
        "tta": integer(1, len(UPRIGHT_VIEWS)),
        "holdout": number(0, 0.5),
        "postprocessor": instance(PeakPicker, "a PeakPicker"),
    }
    _job: ClassVar[str] = "events"
    _label_column: ClassVar[str] = "event"
    _suffixes: ClassVar[Collection[str]] = video.SUFFIXES
    _times: ClassVar[Sequence[str]] = ("time",)
    _doing: ClassVar[str] = "Watching"
    _files_at_once: ClassVar[int | None] = 2
    _unread: ClassVar[Collection[str]] = (*Detector._unread, "tolerances")

    @property
    def temporal_model_(self) -> keras.Model | None:
        return self._temporal and self._temporal.lend()

    def _labelled(self, X: Any, y: Any) -> pd.DataFrame:
        table = labels.label_table(self._to_label(X, y), y)
        if labels.is_event(table).any():
            labels.labels_by_video(table, labels.event_classes(table))
        return table

    def _fit(self, run: Run) -> None:
        from kagkeras.events.preparing import fit_detector

        self.frame_rate_: float
        self.stride_: int
        self.size_: tuple[int, int]
        self.labels_seen_: pd.DataFrame
        fit_detector(self, run)

    def _learn(self, table: pd.DataFrame) -> dict[str, Any]:
        scores = self._scores(table).table()
        return self._pick_anew(scores, self._checked_labels(scores, table))

    def _checked_labels(
        self, scores: pd.DataFrame, table: pd.DataFrame
    ) -> dict[str, labels.Labels]:
        videos = labels.labels_by_video(table, self.classes_)
        for path, times in scores.index.to_frame(index=False).dropna().groupby("path")["time"]:
            refuse_late_labels(path, times.to_numpy(), videos[path])
        return videos

    def _calibrated(self, scores: ScoreBlocks, table: pd.DataFrame) -> dict[str, Any]:
        videos = labels.labels_by_video(table, self.classes_)
        return self._pick_anew(scores.table(), videos) if labels.is_event(table).any() else {}

    def _check_postprocessor(self, table: pd.DataFrame) -> None:
        self.postprocessor.check_classes(labels.event_classes(table))

    def _pooled(self, table: pd.DataFrame | None) -> dict[str, Any]:
        """Widths count frames, so only members of the first one's rate have a say in them."""
        alike = [
            member.learned_
            for member in self._panel.members
            if math.isclose(member.frame_rate_, self.frame_rate_, rel_tol=0.1)
        ]
        learned = pooled(alike) | {"frame_rate": self.frame_rate_}
        return super()._pooled(table) | {"learned_": learned}

    def _pick_anew(
        self, scores: pd.DataFrame, videos: Mapping[str, labels.Labels]
    ) -> dict[str, Any]:
        picker = self.postprocessor.filled({"frame_rate": self.frame_rate_})
        return picker.learn_from(scores, videos, self.tolerances, self.learned_)

    def _metric(self, scores: ScoreBlocks, table: pd.DataFrame) -> float:
        labels.refuse_partly_seen(self.labels_seen_, table, self.classes_)
        values = scores.table()
        self._checked_labels(values, table)
        peaks = self.postprocessor_.peaks(values)
        read = table["path"].isin(peaks["path"][peaks["event"].notna()])
        if not read.any():
            raise InputError("Every video was skipped, so there is nothing to score.")
        return event_average_precision(table[read], peaks.dropna(), self.tolerances)

    def _scanner(
        self, members: Sequence[Self], stop: Event, verbose: int
    ) -> Callable[[str], list[Rows]]:
        for member in members:
            member._engine()

        def watch(path: str) -> list[Rows]:
            frames = itertools.takewhile(lambda _: not stop.is_set(), video.frames(path))
            total = math.ceil(video.stated_duration(path) * self.frame_rate_) if verbose else 0
            bar = progress(
                frames, total=total, title=Path(path).name[-15:], verbose=verbose, leave=False
            )
            lock = threading.Lock()
            return fan_out(bar, [partial(member._watch, lock) for member in members])

        return watch

    def _watch(self, lock: threading.Lock, frames: Iterator[video.Frame]) -> Rows:
        """The time and scores of each frame. Members share the frames, and take turns on them."""
        timeline, times = self._timeline(), list[float]()
        painter = video.Painter(self.size_, colour=not self.stride_)

        def paint(frame: video.Frame) -> np.ndarray:
            with lock:
                return painter(frame)

        inputs = map(self._cropped, timeline.inputs(timeline.pictures(frames, paint, times)))
        with closing(ahead(inputs)) as decoded:
            outputs = self._outputs(decoded, lambda: int(timeline.nearest_steps(times[-1])) + 1)
            scores = self._probabilities(outputs)
        return np.array(times)[:, None], timeline.at_frames(scores, np.array(times))

    def _cropped(self, pixels: np.ndarray) -> np.ndarray:
        top, left = (central_margin(side, self.crop) for side in self.size_)
        return resize(pixels[top : self.size_[0] - top, left : self.size_[1] - left], *self.size_)

    def _outputs(
        self, inputs: Iterable[np.ndarray], steps: Callable[[], int]
    ) -> Iterator[np.ndarray]:
        """For every step, the frame network's output for each view."""
        views = UPRIGHT_VIEWS[: self.tta]
        outputs = self._engine().run(view(pixels, number) for pixels in inputs for number in views)
        stacked: Iterable[np.ndarray] = map(np.stack, zip(*[outputs] * len(views), strict=True))
        if not self._has_features():
            stacked = map(expit, stacked)
        return self._timeline().filled(stacked, steps)

    def _probabilities(self, outputs: Iterable[np.ndarray]) -> np.ndarray:
        """For every step, each class's probability, averaged over the views."""
        if self._temporal is None:
            return np.array([views.mean(axis=0) for views in outputs])[:, :-1]
        shape = (CHUNK + 2 * self._reach(), *self._engine().output_shape)
        engine = self._temporal.engine("float32", len(UPRIGHT_VIEWS), shape)
        chunks = along(lambda views: np.stack(list(engine.run(views))), self._reach(), outputs)
        return np.concatenate([expit(logits[..., :-1]).mean(axis=0) for logits in chunks])

    def _signature(self) -> Signature:
        temporal = self._temporal and self._temporal.model
        return frames_signature(
            self._model, temporal, self._timeline(), self._reach(), self.crop, self.tta
        )

    def _timeline(self) -> Timeline:
        return Timeline(self.frame_rate_, self.stride_, self.every)

    def _has_features(self) -> bool:
        return self._engine().output_shape[-1] > len(self.classes_) + 1

    def _reach(self) -> int:
        layers = self._temporal.layers if self._temporal else []
        return sum(layer.get("dilation", 0) for layer in layers)

    @property
    def _temporal(self) -> Trained | None:
        check_is_fitted(self)
        return vars(self)["temporal_model_"]

    def _batch_size(self) -> int:
        if self.batch_size != "auto":
            return self.batch_size
        return int(np.clip(_BATCH_PIXELS // math.prod(self.size_), _LEAST_BATCH, _MOST_BATCH))
