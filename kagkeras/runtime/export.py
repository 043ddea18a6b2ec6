"""Write a TensorFlow SavedModel that needs nothing from kagkeras."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kagkeras.atomic import replacing
from kagkeras.backend import keras, tf
from kagkeras.errors import InputError, KagkerasError
from kagkeras.media.views import VIEWS
from kagkeras.paths import expanded


class Signature(NamedTuple):
    """A job's path from its raw input to named outputs, in TensorFlow operations.

    ``keep`` owns the variables that it uses, and ``rate`` is that of the input's samples or frames.
    """

    input: tf.TensorSpec
    function: Callable[[tf.Tensor], dict[str, tf.Tensor]]
    keep: object = None
    rate: float | None = None


def write_saved_model(
    path: str | os.PathLike[str],
    signature: Signature,
    classes: np.ndarray | None,
) -> None:
    """Write the endpoint ``serve``, which adds any ``classes`` to the signature's outputs."""
    if keras.backend.backend() != "tensorflow":
        raise KagkerasError(
            "export needs Keras's TensorFlow back end. Save the model, and export it from a "
            "process with KERAS_BACKEND=tensorflow."
        )
    _refuse_to_overwrite(expanded(path))

    def serve(x: tf.Tensor) -> dict[str, tf.Tensor]:
        outputs = signature.function(x)
        if classes is not None:
            outputs["classes"] = tf.constant(
                classes if classes.dtype.kind in "biuf" else [str(name) for name in classes]
            )
        return outputs

    module = tf.Module()
    module.kept = signature.keep
    module.serve = tf.function(serve, input_signature=[signature.input], autograph=False)
    with replacing(path) as draft:
        tf.saved_model.save(module, str(draft), signatures=module.serve)


def _refuse_to_overwrite(target: Path) -> None:
    """Only an earlier SavedModel, with nothing else beside it, is replaced."""
    ours = {"saved_model.pb", "fingerprint.pb", "variables", "assets"}
    found = {entry.name for entry in target.iterdir()} if target.is_dir() else set()
    if target.is_file() or found - ours or (found and "saved_model.pb" not in found):
        raise InputError(
            f"{target} exists and holds something other than a SavedModel, which export would "
            "destroy. Give a new folder."
        )


def photo_input() -> tf.TensorSpec:
    return tf.TensorSpec((None, None, None, 3), tf.uint8, name="images")


def photo_signature(model: keras.Model, views: Sequence[int], crop: float | None) -> Signature:
    """8-bit RGB images of any size to ``scores``, the model's output averaged over views."""

    def serve(images: tf.Tensor) -> dict[str, tf.Tensor]:
        if crop is not None:  # as kagkeras.media.images.central_square
            shape = tf.shape(images)[1:3]
            side = tf.maximum(
                1, tf.cast(tf.cast(tf.reduce_min(shape), tf.float64) * crop, tf.int32)
            )
            top, left = tf.unstack((shape - side) // 2)
            images = images[:, top : top + side, left : left + side]
        return {"scores": view_mean(model, images, views)}

    return Signature(photo_input(), serve)


def view_mean(model: keras.Model, images: tf.Tensor, views: Sequence[int]) -> tf.Tensor:
    """The model's output for images of any size, averaged over the views with these numbers."""
    x, turned = resized(images, *model.input_shape[1:3]), []
    for transpose, rows, columns in (VIEWS[number] for number in views):
        axes = [axis for axis, flip in ((1, rows), (2, columns)) if flip]
        turned.append(tf.reverse(tf.transpose(x, (0, 2, 1, 3)) if transpose else x, axes))
    outputs = model(tf.concat(turned, axis=0), training=False)
    return tf.reduce_mean(tf.split(outputs, len(views)), axis=0)


def resized(images: tf.Tensor, height: int, width: int) -> tf.Tensor:
    """The two steps of `kagkeras.media.images.resize`, each rounded as 8-bit pixels are."""
    shrunk = tf.minimum(tf.shape(images)[1:3], [height, width])
    x = tf.round(tf.image.resize(images, shrunk, method="area"))
    return tf.floor(tf.image.resize(x, (height, width), method="bilinear") + 0.5)
