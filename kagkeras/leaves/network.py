"""The classifier, and the frozen feature extractor that judges labels."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from kagkeras.backend import keras, ops
from kagkeras.errors import InputError
from kagkeras.nn.backbones import Backbone
from kagkeras.nn.layers import ChannelMeans, Tensor, head
from kagkeras.nn.losses import (
    BiTemperedLoss,
    Float32Loss,
    FocalCosineLoss,
    SymmetricCrossEntropy,
    cross_entropy,
)
from kagkeras.nn.tempered import TemperedSoftmax
from kagkeras.training.loop import Network
from kagkeras.training.step import Relabel

LOSSES = {
    "bi_tempered": BiTemperedLoss,
    "cross_entropy": lambda: Float32Loss(cross_entropy),
    "focal_cosine": FocalCosineLoss,
    "symmetric_cross_entropy": SymmetricCrossEntropy,
}


def feature_extractor(backbone: Backbone) -> keras.Model:
    """Pixels to the description that the label probe reads."""
    return keras.Model(backbone.pixels, _describe(backbone.maps()))


def _describe(maps: list[keras.KerasTensor]) -> keras.KerasTensor:
    """Channel means at several depths: the middle ones see texture that the last has dropped."""
    return ChannelMeans(name="description", dtype="float32")(maps)


def classifier(
    backbone: Backbone,
    frozen: keras.KerasTensor | None,
    classes: int,
    *,
    loss: str | keras.losses.Loss,
    dropout: float,
    batch_size: int,
    seed: int,
) -> Network:
    """Pixels to probabilities, by the softmax that the loss trains."""
    loss = LOSSES[loss]() if isinstance(loss, str) else loss
    tempering = (loss.t2, loss.iterations) if isinstance(loss, BiTemperedLoss) else ()
    logits = head(_describe(backbone.maps(after=frozen)), classes, dropout, batch_size, seed)
    probabilities = TemperedSoftmax(*tempering, name="probabilities", dtype="float32")(logits)
    return Network(
        model=keras.Model(backbone.pixels, probabilities, name="leaf_classifier"),
        logits=logits,
        loss=loss,
        metrics=[keras.metrics.CategoricalAccuracy("accuracy", dtype="float32")],
        frozen=frozen,
    )


def activation_maps(model: keras.Model, features: Tensor, classes: Tensor) -> Tensor:
    """Where in the last feature map the evidence for these classes is. Each map sums to 1."""
    width, layers = features.shape[-1], {layer.name: layer for layer in model.layers}
    weights = ops.matmul(classes, ops.transpose(layers["logits"].kernel[-width:]))
    if norm := layers.get("normalised"):
        weights *= ops.rsqrt(norm.variance[-width:] + norm.epsilon)
    maps = ops.sum(ops.cast(features, "float32") * weights[:, None, None], axis=-1)
    maps = ops.maximum(maps - ops.min(maps, axis=(1, 2), keepdims=True), 1e-9)
    return maps / ops.sum(maps, axis=(1, 2), keepdims=True)


def evidence_maps(model: keras.Model, side: int) -> keras.Model | None:
    """Pixels to each place's share in each class's logit, from all the maps that the head reads.

    None if the backbone gives only a vector.
    """
    layers = {layer.name: layer for layer in model.layers}
    weights, start, parts = layers["logits"].kernel.numpy(), 0, []
    if norm := layers.get("normalised"):
        weights = weights / np.sqrt(norm.variance.numpy() + norm.epsilon)[:, None]
    weights = weights - weights.mean(axis=1, keepdims=True)  # what all classes share says nothing
    for x in keras.tree.flatten(layers["description"].input):
        own, start = weights[start : start + x.shape[-1]], start + x.shape[-1]
        if len(x.shape) == 3:  # a transformer's class token comes before its patches
            rows = math.isqrt(x.shape[1])
            x = ops.reshape(x[:, -rows * rows :], (-1, rows, rows, x.shape[-1]))
        if len(x.shape) == 4:
            parts.append(ops.image.resize(ops.matmul(x, own), (side, side)))
    return keras.Model(model.input, sum(parts[1:], parts[0])) if parts else None


def snapmix_labels(network: Network, backbone: Backbone) -> Callable[[Tensor], Relabel]:
    """Weigh each mixture's two labels by the activation that its parts took along."""
    if len(backbone.features.shape) != 4:
        raise InputError("mixing: SnapMix needs a backbone that gives a feature map.")

    def relabel(reader: keras.Model, batch: dict[str, Any]) -> tuple[Tensor, Tensor]:
        labels, features = batch["labels"], reader(batch["unmixed"], training=False)
        own = activation_maps(network.model, features, labels)
        maps = ops.stack([own, ops.roll(own, -1, axis=0)], axis=1)
        shares = ops.sum(maps * batch["used"], axis=(2, 3))
        total = ops.sum(shares, axis=1, keepdims=True)
        both = shares[:, :1] * labels + shares[:, 1:] * ops.roll(labels, -1, axis=0)
        return both / ops.maximum(total, 1e-9), total[:, 0]

    features = keras.layers.Identity(dtype="float32")(backbone.features)
    return lambda start: partial(relabel, keras.Model(start, features))
