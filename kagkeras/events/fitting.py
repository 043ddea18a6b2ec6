"""The course of a detector's fit: the frame network, the temporal one, and the peak picker."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from kagkeras.errors import InputError
from kagkeras.events.labels import inside
from kagkeras.events.network import temporal_network
from kagkeras.events.samples import FrameSamples
from kagkeras.events.targets import LabelledVideo
from kagkeras.events.temporal import (
    Stretch,
    TemporalNetwork,
    WindowSamples,
    with_context,
    worth_learning,
)
from kagkeras.learner import Run
from kagkeras.media.frame_cache import FrameCache
from kagkeras.parallel import ahead
from kagkeras.progress import progress
from kagkeras.runtime.trained import Trained
from kagkeras.training.appearance import RandomLight
from kagkeras.training.augment import RandomAffine, RandomPerspective, augmented, chosen
from kagkeras.training.loop import Network
from kagkeras.training.methods import WarmupCosine

if TYPE_CHECKING:
    from kagkeras.events.estimator import FrameEventDetector

_AUGMENT = (
    RandomAffine(rotation=4.0, shear=3.0, scale=1.12, stretch=1.1, shift=0.04),
    RandomPerspective(shift=0.02),
    RandomLight(brightness=0.25, contrast=0.25),
)
_SAMPLES, _LEAST_EPOCHS, _MOST_EPOCHS = 20_000, 2, 12
# The last part of training, which takes in the held-out videos: its share of the run and rate.
_LAST_SHARE, _LAST_RATE = 0.3, 0.5
_TEMPORAL_STEPS, _TEMPORAL_EPOCHS = 36_000, 10
_TEMPORAL_PLAN: dict[str, Any] = {
    "batch_size": 16,
    "optimizer": "adamw",
    "around": (0, 0),
    "schedule": WarmupCosine(),
    "weight_decay": 0.05,
    "accumulation_steps": 1,
    "ema": 0.0,
    "average_epochs": 1,
    "callbacks": None,
}
_TEMPORAL_RATE = 5e-3

Videos = Sequence[LabelledVideo]


@dataclass
class Fit:
    """One fit of a detector. ``held`` sets the peak picker, and joins training if ``rejoin``."""

    detector: "FrameEventDetector"
    run: Run
    cache: FrameCache
    videos: Videos
    held: Videos
    rejoin: bool

    def train(self, network: Network) -> None:
        detector, temporal = self.detector, self.detector.temporal
        self.augment = chosen(detector.augment, _AUGMENT)
        self.rng = np.random.default_rng(self.run.seed)
        self._keep_frames()
        training = self._samples(self.videos)
        auto = int(np.clip(round(_SAMPLES / len(training)), _LEAST_EPOCHS, _MOST_EPOCHS))
        epochs = detector._epochs(auto)
        last = round(_LAST_SHARE * epochs) if self.rejoin and not temporal else 0
        watch = self.held and (not self.rejoin or detector.callbacks or detector.average_epochs > 1)
        watched = self._samples(self.held, augment=(), mixup=0.0) if watch else None
        detector._train(self.run, network, training, watched or None, epochs - last)
        if temporal:
            self._train_temporal(temporal)
        else:
            self._calibrate(self._stretches(self.held, 0))
        if last:
            everything = self._samples([*self.videos, *self.held])
            detector._train(self.run, network, everything, None, last, _LAST_RATE)

    def _keep_frames(self) -> None:
        stride = self.detector._timeline().stride
        wanted = [
            (video.path, [n for a, b in with_context(video, stride) for n in video.shown[a:b]])
            for video in (*self.videos, *self.held)
        ]
        self.cache.keep(wanted)

    def _samples(self, videos: Videos, **options: Any) -> FrameSamples:
        return FrameSamples(
            videos=videos,
            cache=self.cache,
            timeline=self.detector._timeline(),
            background_step=self.detector.background_step,
            **{"augment": self.augment, "mixup": float(self.detector.mixup), **options},
        )

    def _train_temporal(self, temporal: TemporalNetwork) -> None:
        detector, reach = self.detector, temporal.reach
        videos = worth_learning(self.videos, _TEMPORAL_STEPS, self.rng)
        steps = sum(int(np.diff(with_context(video, reach)).sum()) for video in videos)
        views = int(np.clip(_TEMPORAL_STEPS // steps, 1, temporal.views)) if self.augment else 1
        stretches = self._stretches(list(videos) * views, reach, augment=True)
        held = self._stretches(self.held, reach)
        network = temporal_network(
            stretches[0].outputs.shape[-1],
            len(detector.classes_),
            layers=temporal.layers,
            width=temporal.width,
            seed=self.run.seed,
        )
        last = round(_LAST_SHARE * temporal.batches) if self.rejoin else 0
        self._temporal_phase(network, reach, stretches, temporal.batches - last, 1.0)
        self._calibrate(held)
        if last:
            self._temporal_phase(network, reach, stretches + held * views, last, _LAST_RATE)

    def _temporal_phase(
        self, network: Network, reach: int, stretches: list[Stretch], batches: int, rate: float
    ) -> None:
        epochs = min(batches, _TEMPORAL_EPOCHS)
        count = math.ceil(batches / epochs) * _TEMPORAL_PLAN["batch_size"]
        samples = WindowSamples(stretches, reach, count)
        plan = {**_TEMPORAL_PLAN, "epochs": epochs, "learning_rate": _TEMPORAL_RATE * rate}
        self.detector._run_loop(self.run, network, samples, None, **plan)
        self.detector.__dict__["temporal_model_"] = Trained(network.model)

    def _stretches(self, videos: Videos, reach: int, augment: bool = False) -> list[Stretch]:
        """The frame network's outputs around all that is labelled, with one change per stretch."""
        detector, timeline = self.detector, self.detector._timeline()
        spans = [(video, a, b) for video in videos for a, b in with_context(video, reach).tolist()]
        seeds = self.rng.integers(2**31, size=len(spans))

        def inputs(video: LabelledVideo, first: int, end: int, seed: int) -> Iterator[np.ndarray]:
            for pixels in timeline.inputs(self.cache.read(video.path, video.shown[first:end])):
                yield detector._cropped(
                    augmented(pixels, self.augment, detector.size_, np.random.default_rng(seed))
                    if augment
                    else pixels
                )

        stretches, total = [], sum(end - first for _, first, end in spans)
        bar = progress(None, total=total, title="Watching", verbose=detector.verbose)
        with bar:
            for (video, first, end), seed in zip(spans, seeds, strict=True):
                pictures = ahead(inputs(video, first, end, seed))
                outputs = detector._outputs(pictures, partial(int, end - first))
                stretches.append(Stretch(video, first, np.stack(list(outputs), dtype=np.float16)))
                bar.update(end - first)
        return stretches

    def _calibrate(self, stretches: list[Stretch]) -> None:
        """Each stretch stands for a video of its own, since no peak reaches across a gap."""
        detector, tracks, labels = self.detector, {}, {}
        for number, (video, first, outputs) in enumerate(stretches):
            frames, steps = np.unique(video.shown[first : first + len(outputs)], return_index=True)
            times = video.times[frames]
            scores = detector._probabilities(outputs.astype("float32"))
            tracks[str(number)] = times[:, None], scores[steps]
            margin = 1 / detector.frame_rate_
            labels[str(number)] = video.between(times[0] - margin, times[-1] + margin).labels
        if any((part.classes >= 0).any() for part in labels.values()):
            detector.learned_ |= detector._pick_anew(detector._score_table(tracks), labels)


def split_in_time(videos: Videos, share: float) -> tuple[list[LabelledVideo], list[LabelledVideo]]:
    """Hold out a run of each video's events: the last one that leaves it all of its classes."""
    kept, held = [], []
    for video in videos:
        labelled = inside(video.labels.times, video.labels.intervals)
        times, classes = video.labels.times[labelled], video.labels.classes[labelled]
        count, cuts = round(share * len(times)), np.r_[0, (times[1:] + times[:-1]) / 2, np.inf]
        spare = (
            (cuts[first], cuts[first + count])
            for first in range(len(times) - count, -1, -1)
            if count and set(np.delete(classes, np.s_[first : first + count])) == set(classes)
        )
        if span := next(spare, None):
            held.append(video.between(*span))
            video = replace(video, labelled=video.labelled & ~held[-1].labelled)
        kept.append(video)
    return kept, held


def refuse_unlabelled_classes(videos: Videos, classes: np.ndarray) -> None:
    peaks = np.max([video.targets[video.labelled].max(axis=0, initial=0) for video in videos], 0)
    if missing := classes[peaks != 1].tolist():
        raise InputError(
            f"No event {missing[0]!r} lies between a 'start' and an 'end' row of its video, and "
            "only those stretches count as labelled."
        )
