"""Pretrained networks that turn pixels into a feature map."""

import os

from kagkeras.backend import keras
from kagkeras.errors import InputError, some
from kagkeras.nn.backbones import convnext, efficientnet, regnet, resnet, rexnet, vit
from kagkeras.nn.backbones.backbone import Backbone, Source
from kagkeras.nn.backbones.blocks import Architecture
from kagkeras.nn.backbones.weights import locate
from kagkeras.nn.models import copy_model

__all__ = ["ARCHITECTURES", "Backbone", "Source", "build_backbone", "load_backbone"]

ARCHITECTURES: dict[str, Architecture] = {
    name: architecture
    for family in (efficientnet, resnet, regnet, rexnet, convnext, vit)
    for name, architecture in family.ARCHITECTURES.items()
}


def load_backbone(
    source: Source, height: int | None = None, width: int | None = None, *, seed: int = 0
) -> Backbone:
    """Build a new float32 backbone for RGB values from 0 to 255.

    ``source`` is a timm name, a folder with timm's ``config.json`` and ``model.safetensors``, or
    a Keras model, which is copied; ``seed`` then seeds the random layers that have none.
    """
    pixels = keras.Input((height, width, 3), dtype="float32", name="pixels")
    return build_backbone(source, pixels, seed=seed)


def build_backbone(source: Source, pixels: keras.KerasTensor, *, seed: int) -> Backbone:
    """As `load_backbone`, on top of a tensor that other layers make."""
    if isinstance(source, keras.Model):
        return _from_keras(source, pixels, seed)
    weights = locate(os.fspath(source), _default_tag)
    return ARCHITECTURES[weights.architecture].build(pixels, weights)


def _default_tag(name: str) -> str:
    if name not in ARCHITECTURES:
        raise InputError(
            f"backbone: {name!r} is neither a folder nor a known architecture. "
            f"Those are {some(ARCHITECTURES, 100)}."
        )
    return ARCHITECTURES[name].tag


def _from_keras(model: keras.Model, pixels: keras.KerasTensor, seed: int) -> Backbone:
    try:
        features = copy_model(model, seed=seed, input_shape=pixels.shape)(pixels)
    except (ValueError, TypeError, NotImplementedError) as error:
        raise InputError(
            f"backbone: the Keras model can't be copied and run on images of shape "
            f"{pixels.shape[1:]}. It needs a working get_config, and an input that matches "
            f"image_size. Keras said: {error}"
        ) from error
    if len(getattr(features, "shape", ())) not in (2, 3, 4):
        raise InputError(
            "backbone: the Keras model must return one tensor with channels last: a feature map, "
            f"tokens or a vector. It returns {features}."
        )
    all_frozen = bool(model.weights) and not model.trainable_weights
    return Backbone(pixels, stages=[features], taps=[[]], general_stages=int(all_frozen))
