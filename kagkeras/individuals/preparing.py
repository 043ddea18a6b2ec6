"""All that a matcher's fit checks and gathers first, so that no fault surfaces hours into it."""

import dataclasses
import os
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from sklearn.base import clone

from kagkeras.errors import InputError, naming
from kagkeras.individuals import columns
from kagkeras.individuals.calibration import refuse_gallery_photos
from kagkeras.individuals.catalogue import unit_length
from kagkeras.individuals.cropping.estimator import BoxCropper
from kagkeras.individuals.fitting import Fit
from kagkeras.individuals.postprocess import true_numbers
from kagkeras.learner import Run, fitted_part
from kagkeras.media.photo_cache import PhotoCache
from kagkeras.nn.backbones import load_backbone
from kagkeras.tables.checking import as_table, find_classes
from kagkeras.tables.splitting import separable_units

if TYPE_CHECKING:
    from kagkeras.individuals.estimator import IndividualMatcher


def fit_matcher(matcher: "IndividualMatcher", run: Run) -> None:
    given, size = run.table, matcher.image_size
    if isinstance(matcher.cropper, int) or isinstance(
        getattr(matcher.distillation, "teacher", None), int
    ):
        raise InputError(
            "A number as cropper or teacher stands for a member, so it needs an Ensemble."
        )
    columns.refuse_unnamed(given)
    _check_animals(run)
    matcher.postprocessor.check_species(set(columns.read_species(given)))
    separable_units(given, matcher.group_column)
    backbone = load_backbone(matcher.backbone, size, size, seed=run.seed)
    if matcher.cropper is not None and not fitted_part(matcher.cropper):
        matcher.__dict__["cropper_"] = _fit_cropper(matcher, run)
    matcher.boxed_ = bool(matcher._cropper) or not np.isnan(matcher._boxes(given)).all()
    run.table, *others = (
        columns.named(matcher._describe(table), table, matcher.group_column) for table in run.tables
    )
    run.table["position"], run.validation = range(len(given)), next(iter(others), None)
    with PhotoCache(size) as cache:
        rows, *held = (t.assign(file=files) for t, files in matcher._check_photos(run, cache))
        _check_animals(run)
        given = given.iloc[rows["position"]]
        units = separable_units(given, matcher.group_column)
        Fit(
            matcher,
            run,
            rows=rows.assign(unit=units, position=range(len(rows))),
            validation=next(iter(held), None),
            unlabelled=_unlabelled(matcher, run, cache),
            features=_teachers_features(matcher, given),
        ).train(backbone)


def _check_animals(run: Run) -> None:
    animals = find_classes(run.table["individual"])
    if len(animals) < 2:
        raise InputError(
            f"Column 'individual' needs at least two animals; it has only {animals.tolist()}."
        )
    if run.validation is not None:
        with naming("validation"):
            true_numbers(run.validation, animals)
            sides = pd.Series(columns.read_sides(run.validation), run.validation.index, object)
            columns.refuse_odd_sides(sides, set(columns.read_sides(run.table)) - {""})
            trained, held = (
                pd.MultiIndex.from_frame(
                    t[["individual"]].assign(file=t["path"].map(os.path.realpath))
                )
                for t in run.tables
            )
            refuse_gallery_photos(run.validation.index[held.isin(trained)])


def _fit_cropper(matcher: "IndividualMatcher", run: Run) -> BoxCropper:
    cropper = clone(matcher.cropper).set_params(prefix=matcher._prefix, on_error=matcher.on_error)
    if cropper.random_state is None:
        cropper.random_state = run.seed
    with naming("cropper"):
        return cropper.fit(run.table)


def _unlabelled(matcher: "IndividualMatcher", run: Run, cache: PhotoCache) -> pd.DataFrame | None:
    if matcher.pseudo_labels is None:
        return None
    with naming("pseudo_labels__photos"):
        rows = matcher._describe(as_table(matcher.pseudo_labels.photos, matcher._suffixes))
        if rows.empty:
            raise InputError("there is no photo.")
        skipped, alone = matcher.skipped_, dataclasses.replace(run, table=rows, validation=None)
        [(rows, files)] = matcher._check_photos(alone, cache)
    matcher.skipped_ = pd.concat([skipped, matcher.skipped_], ignore_index=True)
    return rows.assign(file=files)


def _teachers_features(matcher: "IndividualMatcher", table: pd.DataFrame) -> np.ndarray | None:
    if matcher.distillation is None:
        return None
    teacher = fitted_part(matcher.distillation.teacher)
    with naming("distillation__teacher"):
        photos = teacher._photos(teacher._describe(table))
        vectors = teacher._embed(photos, "Teaching", on_error="raise", verbose=matcher.verbose)
    return unit_length(vectors[:, : teacher._model.get_layer("embedding").output.shape[-1]])
