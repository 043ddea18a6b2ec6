"""The course of a detector's fit: train, set the thresholds, and finish on all files."""

import contextlib
import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from kagkeras.birds import ears, labels
from kagkeras.birds.estimator import BirdCallDetector
from kagkeras.birds.front_end import BANDS, FRAMES
from kagkeras.birds.network import detector, embedding_input, picture_input
from kagkeras.birds.postprocess import TooFewLabelsError
from kagkeras.birds.samples import CallSamples, Listener
from kagkeras.learner import Run
from kagkeras.media import audio
from kagkeras.media.audio_cache import AudioCache
from kagkeras.nn.backbones import Backbone, build_backbone
from kagkeras.nn.layers import Tensor
from kagkeras.paths import expanded
from kagkeras.tables.splitting import hold_out
from kagkeras.training.loop import Network

_EPOCHS, _LEAST_STEPS, _MOST_EPOCHS = 16, 200, 60
# The last part of training, which takes in the held-out files: its share of the epochs and rate.
_LAST_SHARE, _LAST_RATE = 0.3, 0.5


def fit_detector(model: BirdCallDetector, run: Run) -> None:
    model._set_classes(run.table, run.validation)
    labels.warn_without_background(run.table)
    model.hearing_ = _choose_hearing(model)
    start, backbone, frozen = _backbone(model, run.seed)
    sound = AudioCache(audio.AudioReader(model._ear().rate, model.channel))
    model._check_files(run, sound.check, lambda _, checked: sound.keep(*checked))
    table, validation = run.table, run.validation
    model._set_classes(table, validation)
    model.labels_seen_ = table[["path", "start", "end", "label"]].reset_index(drop=True)
    model.learned_ = model._training_records(table)
    network = detector(
        start,
        backbone,
        frozen,
        len(model.classes_),
        sharpness=float(model.sharpness),
        dropout=model.dropout,
        batch_size=model.batch_size,
        seed=run.seed,
    )
    listener = Listener(sound, model._ear(), on_grid="sha256" in model.hearing_)
    _train_and_calibrate(model, run, network, listener, table, validation)


def _train_and_calibrate(
    model: BirdCallDetector,
    run: Run,
    network: Network,
    listener: Listener,
    table: pd.DataFrame,
    validation: pd.DataFrame | None,
) -> None:
    """Train without the held-out files, set thresholds on them, and finish on everything."""

    def samples(rows: pd.DataFrame, **options: Any) -> CallSamples:
        files = labels.spans_by_file(rows, model.classes_, keep_new=False)
        for path, spans in files.items():
            labels.refuse_late_labels(path, spans, listener.audio.lengths[path] / listener.rate)
        steps = network.model.output_shape[1]
        return CallSamples(files=files, listener=listener, steps=steps, **options)

    options = {name: getattr(model, name) for name in ("first_seconds", "balance", "mixing")}
    everything = samples(table, **options)
    steps = -(-len(everything) // model.batch_size)
    epochs = model._epochs(int(np.clip(_LEAST_STEPS // steps, _EPOCHS, _MOST_EPOCHS)))
    held, last = np.zeros(len(table), bool), 0
    if validation is None:
        held = hold_out(table, model.group_column, model.holdout, run.seed)
        validation = table[held] if held.any() else None
        last = round(_LAST_SHARE * epochs) if held.any() and model.train_on_holdout else 0
    # Of our own held-out files, only a callback or the choice of epochs to average needs the loss.
    watch = run.validation is not None or model.callbacks or model.average_epochs > 1
    watched = samples(validation) if validation is not None and watch else None
    model._train(run, network, samples(table[~held], **options), watched, epochs - last)
    if validation is not None:
        # The prior, too, must not have seen the held-out files.
        blind = model.postprocessor.filled(model._training_records(table[~held]))
        with contextlib.suppress(TooFewLabelsError):
            model.learned_ |= blind.learn(model._scores(validation).table(), validation)
    if last:
        model._train(run, network, everything, None, last, rate=_LAST_RATE)


def _choose_hearing(model: BirdCallDetector) -> dict[str, Any]:
    """What the network's input is made by. It is fixed at ``fit``, whatever is set later."""
    if not ears.is_embedder(model.backbone):
        return {"front_end": dataclasses.replace(model.front_end)}
    path = expanded(model.backbone).absolute()
    return {"path": path, "sha256": ears.embedder_hash(path)}


def _backbone(model: BirdCallDetector, seed: int) -> tuple[Tensor, Backbone, Tensor | None]:
    """The network's input, the backbone on it, and the end of its frozen part."""
    if "front_end" not in model.hearing_:
        silence = np.zeros(model._timeline().length, np.float32)
        backbone = embedding_input(len(next(model._ear().hear([silence]))))
        model._freeze(backbone)
        return backbone.pixels, backbone, None
    start, pixels = picture_input(BANDS, FRAMES, model.image_size)
    backbone = build_backbone(model.backbone, pixels, seed=seed)
    if len(backbone.stages) > 1:  # the time saved is better spent on more epochs
        backbone.general_stages += 1
    return start, backbone, model._freeze(backbone)
