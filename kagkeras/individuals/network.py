"""The embedder, and the heads that only its training needs."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from kagkeras.backend import keras, ops
from kagkeras.individuals.techniques import ArcFace
from kagkeras.nn.backbones import Backbone
from kagkeras.nn.embedding import AttentionPooling, Centres, GeMPooling, Joined, UnitLength
from kagkeras.nn.layers import (
    ChannelMeans,
    LinearHead,
    Shape,
    Tensor,
    normalised,
    zero_weight,
)
from kagkeras.nn.losses import Float32Loss
from kagkeras.nn.margins import ArcFaceLoss, focal_loss
from kagkeras.training.loop import Network

POOLINGS = {"average": None, "gem": GeMPooling, "attention": AttentionPooling}
# Adam moves each weight by about the rate, so the size of new weights sets how fast they turn.
START_SIZE = 0.02
_WHITENED_WIDTH = 384


class Fading(keras.layers.Layer):
    """Append a weight that falls from 1 to 0 on a cosine, over ``steps`` training batches."""

    full_precision = True

    def build(self, shape: Shape) -> None:
        self.done = zero_weight(self, "done", (), trainable=False)
        self.steps = zero_weight(self, "steps", (), trainable=False)

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        progress = ops.minimum(self.done / ops.maximum(self.steps, 1), 1)
        weight = (1 + ops.cos(math.pi * progress)) / 2 * float(bool(training))
        if training:
            self.done.assign(self.done + 1)
        return ops.concatenate([x, ops.ones_like(x[:, :1]) * weight], axis=-1)

    def compute_output_shape(self, shape: Shape) -> Shape:
        return (shape[0], shape[1] + 1)


@dataclass
class Embedder:
    """The network, with the layers that a fit reads and sets."""

    network: Network
    centres: Centres
    fading: Fading | None
    describer: keras.Model
    whitener: LinearHead | None


def embedder(
    backbone: Backbone,
    frozen: keras.KerasTensor | None,
    *,
    counts: np.ndarray,
    arcface: ArcFace,
    pooling: str,
    dimensions: int,
    whitened: float,
    dropout: float,
    batch_size: int,
    species: tuple[int, float] | None,
    teacher: tuple[int, float] | None,
    seed: int,
) -> Embedder:
    """Pixels to a unit vector. ``species`` and ``teacher`` are a head's width and loss weight."""
    rng = np.random.default_rng(seed)

    def linear(x: Tensor, units: int, name: str, dropout: float = 0.0) -> Tensor:
        layer = LinearHead(units, float(dropout), 1.0, seed, name=name, dtype="float32")
        x = layer(x)
        layer.kernel.assign(rng.normal(0, 3 * START_SIZE, layer.kernel.shape))
        return x

    maps, pool = backbone.maps(after=frozen), POOLINGS[pooling]
    if pool and len(maps[-1].shape) > 2:
        maps[-1] = pool(name=pooling, dtype="float32")(maps[-1])
    pooled = normalised(
        ChannelMeans(name="description", dtype="float32")(maps), batch_size, "normalised"
    )
    features = normalised(linear(pooled, dimensions, "projection", dropout), batch_size, "features")
    embedding = UnitLength(name="embedding", dtype="float32")(features)

    centres = Centres(len(counts), arcface.sub_centres, name="individual", dtype="float32")
    outputs, fading = {"individual": centres(embedding)}, None
    centres.centres.assign(rng.normal(0, START_SIZE, centres.centres.shape))
    losses: dict[str, Any] = {
        "individual": ArcFaceLoss(arcface.scale, arcface.margins(counts).tolist())
    }
    weights = {"individual": 1.0}
    if species:
        outputs["species"] = linear(features, species[0], "species")
        losses["species"], weights["species"] = Float32Loss(focal_loss), species[1]
    if teacher:
        student = embedding
        if teacher[0] != dimensions:
            student = UnitLength(dtype="float32")(linear(features, teacher[0], "adapter"))
        fading = Fading(name="teacher", dtype="float32")
        outputs["teacher"] = fading(student)
        losses["teacher"], weights["teacher"] = Float32Loss(distillation_loss), teacher[1]
    description, whitener = UnitLength(name="unit_description", dtype="float32")(pooled), None
    if whitened:
        width = min(_WHITENED_WIDTH, pooled.shape[-1])
        whitener = LinearHead(width, 0.0, 1.0, seed, name="whitener", dtype="float32")
        parts = [embedding, UnitLength(name="whitened", dtype="float32")(whitener(description))]
        embedding = Joined(whitened, name="joined", dtype="float32")(parts)
    network = Network(
        model=keras.Model(backbone.pixels, embedding, name="embedder"),
        logits=outputs,
        loss=losses,
        loss_weights=weights,
        metrics={"individual": [keras.metrics.SparseCategoricalAccuracy("accuracy", "float32")]},
        frozen=frozen,
    )
    return Embedder(network, centres, fading, keras.Model(backbone.pixels, description), whitener)


def distillation_loss(teacher: Tensor, faded: Tensor) -> Tensor:
    """The squared distance of unit vectors is the MSE of features scaled to unit variance."""
    return faded[:, -1] * ops.sum(ops.square(faded[:, :-1] - teacher), axis=-1)
