"""The course of a classifier's fit: weigh the labels, treat them, and train."""

import contextlib
import itertools
import math

import numpy as np
import pandas as pd

from kagkeras.errors import InputError, some
from kagkeras.learner import Run
from kagkeras.leaves.estimator import AUGMENT, NoisyLeafClassifier
from kagkeras.leaves.evidence import Evidence, compress, weigh_labels
from kagkeras.leaves.issues import label_issues
from kagkeras.leaves.mixing import BatchMixer, Mixing, SnapMix
from kagkeras.leaves.network import classifier, feature_extractor, snapmix_labels
from kagkeras.leaves.postprocess import shares_of
from kagkeras.media.images import read_square
from kagkeras.media.photo_cache import PhotoCache
from kagkeras.media.views import view
from kagkeras.nn.backbones import Backbone, load_backbone
from kagkeras.parallel import thread_map
from kagkeras.photos import PhotoSamples, mean_over_views
from kagkeras.progress import progress
from kagkeras.runtime.engine import make_engine
from kagkeras.tables.splitting import separable_units
from kagkeras.training.loop import Network

_PROBE_VIEWS = 2
_LEAST_STEPS = 100


def fit_classifier(model: NoisyLeafClassifier, run: Run) -> None:
    model._set_classes(*run.tables)
    size = model.image_size
    backbone = load_backbone(model.backbone, size, size, seed=run.seed)
    frozen = model._freeze(backbone)
    with PhotoCache(size) as cache:
        (table, paths), *held_out = model._check_photos(run, cache)
        model._set_classes(table)
        labels = pd.DataFrame(model._one_hot(table), table["path"], model._columns())
        units = separable_units(table, model.group_column)
        features = _probe_features(model, backbone, paths, run.seed)
        evidence = weigh_labels(features, labels.to_numpy().argmax(axis=1), units, run.seed)
        targets = _treated(model, labels, evidence)
        kept = np.flatnonzero(targets.any(axis=1))
        network = classifier(
            backbone,
            frozen,
            len(model.classes_),
            loss=model.loss,
            dropout=model.dropout,
            batch_size=min(model.batch_size, len(kept)),
            seed=run.seed,
        )
        augment = model._augmentations(AUGMENT)
        samples = PhotoSamples([paths[row] for row in kept], targets[kept], size, augment)
        watched = (
            PhotoSamples(p, model._one_hot(t), size, (), model.centre_crop) for t, p in held_out
        )
        epochs = model._epochs(model.frozen_epochs + _auto_epochs(evidence, model.batch_size))
        _train_in_phases(model, run, backbone, network, samples, next(watched, None), epochs)
    model.label_issues_ = label_issues(table, evidence, model.classes_)
    model.learned_ = {"training_shares": shares_of(model.classes_, targets.sum(axis=0))}


def _probe_features(
    model: NoisyLeafClassifier, backbone: Backbone, paths: list[str], seed: int
) -> np.ndarray:
    extractor = feature_extractor(backbone)
    engine = make_engine(extractor, precision=model.precision, batch_size=model.batch_size)
    order = np.random.default_rng(seed).permutation(len(paths))
    photos = thread_map(lambda row: read_square(paths[row], model.image_size), order)
    photos = progress(photos, total=len(paths), title="Checking labels", verbose=model.verbose)
    views = ([view(photo, number) for number in range(_PROBE_VIEWS)] for photo in photos)
    return compress(mean_over_views(engine, views))[np.argsort(order)]


def _treated(model: NoisyLeafClassifier, labels: pd.DataFrame, evidence: Evidence) -> np.ndarray:
    if model.label_treatment is None:
        return labels.to_numpy()
    targets = model.label_treatment.targets(labels, evidence)
    if not targets.any(axis=0).all():
        lost = model.classes_[~targets.any(axis=0)].tolist()
        raise InputError(f"label_treatment leaves no photo of {some(map(repr, lost))}.")
    return targets


def _auto_epochs(evidence: Evidence, batch_size: int) -> int:
    """The less the pretrained features already tell, the longer the network needs."""
    epochs = round(np.interp(evidence.probe_accuracy, [0.7, 0.9], [12, 6]))
    return max(epochs, _LEAST_STEPS // math.ceil(len(evidence.given) / batch_size))


def _train_in_phases(
    model: NoisyLeafClassifier,
    run: Run,
    backbone: Backbone,
    network: Network,
    samples: PhotoSamples,
    watched: PhotoSamples | None,
    epochs: int,
) -> None:
    """The head alone for ``frozen_epochs``, then all that isn't frozen, on one schedule."""
    methods = [model.mixing] if isinstance(model.mixing, Mixing) else model.mixing or []
    snap = any(isinstance(method, SnapMix) for method in methods)
    network.relabel = snapmix_labels(network, backbone) if snap else None
    for first, end in itertools.pairwise(sorted({0, model.frozen_epochs, epochs})):
        grid = backbone.features.shape[1:3] if snap else None
        network.mixer = BatchMixer(methods, first, epochs, grid) if methods else None
        with backbone.held_still() if end == model.frozen_epochs else contextlib.nullcontext():
            model._train(run, network, samples, watched, end - first, around=(first, epochs - end))
