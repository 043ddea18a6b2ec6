"""The course of a cropper's fit: one detector after another."""

from typing import Any

import numpy as np
import pandas as pd

from kagkeras.errors import InputError
from kagkeras.individuals.cropping.estimator import BoxCropper, boxes_inside
from kagkeras.individuals.cropping.network import committee, detector
from kagkeras.individuals.cropping.samples import BoxSamples
from kagkeras.learner import Run
from kagkeras.media.images import box_inside, upright_size
from kagkeras.media.photo_cache import PhotoCache
from kagkeras.nn.backbones import load_backbone
from kagkeras.runtime.trained import Trained
from kagkeras.training.appearance import RandomColour, RandomLight
from kagkeras.training.augment import (
    Movement,
    RandomAffine,
)

_AUGMENT = (
    RandomAffine(flip=True, rotation=0.0, shear=0.0, scale=1.3, stretch=1.2, shift=0.1),
    RandomColour(grey=0.1),
    RandomLight(),
)
_SAMPLES, _LEAST_EPOCHS, _MOST_EPOCHS = 8000, 5, 60


def fit_cropper(cropper: BoxCropper, run: Run) -> None:
    augment, size, members = cropper._augmentations(_AUGMENT), cropper.image_size, []
    if any(isinstance(step, Movement) and not isinstance(step, RandomAffine) for step in augment):
        raise InputError("augment: of those that move pixels, only RandomAffine moves boxes.")
    with PhotoCache(size) as cache:
        files: dict[str, str] = {}
        boxes: dict[str, list[Any]] = {}
        for table in run.tables:
            for path, *box in table.itertuples(index=False):
                boxes.setdefault(path, []).append(box)

        def check(path: str) -> str:
            for box in boxes[path]:
                box_inside(path, box, upright_size(path))
            return cache.add(path)

        cropper._check_files(run, check, files.__setitem__)
        (paths, shares), *held_out = (_by_photo(table, files) for table in run.tables)
        epochs = cropper._epochs(int(np.clip(_SAMPLES // len(paths), _LEAST_EPOCHS, _MOST_EPOCHS)))
        for member in range(cropper.detectors):
            backbone = load_backbone(cropper.backbone, size, size, seed=run.seed + member)
            name = f"detector_{member}"
            network = detector(backbone, cropper._freeze(backbone), run.seed + member, name)
            grid = network.model.output_shape[1:3]
            watched = next((BoxSamples(*part, size, grid) for part in held_out), None)
            cropper._train(
                run, network, BoxSamples(paths, shares, size, grid, augment), watched, epochs
            )
            members.append(network.model)
    cropper.__dict__["model_"] = Trained(committee(members, mirrored=cropper.tta > 1))


def _by_photo(table: pd.DataFrame, files: dict[str, str]) -> tuple[list[str], list[np.ndarray]]:
    """The file to train from for each photo, and its boxes as shares of its size."""
    boxes, sizes = boxes_inside(table)
    shares, places = boxes / np.tile(sizes, 2), table.groupby("path").indices
    return [files[path] for path in places], [shares[rows] for rows in places.values()]
