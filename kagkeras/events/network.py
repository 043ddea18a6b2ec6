"""The network that looks at one step, and the one that looks along many."""

import numpy as np

from kagkeras.backend import keras, ops
from kagkeras.nn.backbones import Backbone
from kagkeras.nn.layers import ChannelMeans, FeatureNorm, LinearHead, Tensor, head
from kagkeras.nn.losses import Float32Loss
from kagkeras.nn.temporal import ChannelMaxima, DilatedBlock
from kagkeras.training.loop import Network

_START_LOGIT, _CALM_WIDTH = -2.5, 500
_TEMPORAL_DROPOUT, _FEATURE_DROPOUT = 0.2, 0.3


def frame_network(
    backbone: Backbone,
    frozen: keras.KerasTensor | None,
    classes: int,
    *,
    features: bool,
    dropout: float,
    batch_size: int,
    seed: int,
) -> Network:
    """One step's input to a logit for each class and for background, then any ``features``."""
    last, maps = backbone.features, backbone.maps(after=frozen)
    peaks = [ChannelMaxima(name="maxima", dtype="float32")(last)] if len(last.shape) > 2 else []
    description = ChannelMeans(name="description", dtype="float32")([*maps, *peaks])
    # Neighbouring steps look alike and differ in their targets. A wide head that chases them at
    # the usual pace never settles, and the backbone gets only its noise.
    pace = min(1.0, _CALM_WIDTH / description.shape[-1])
    logits = output = head(
        description,
        classes + 1,
        dropout,
        batch_size,
        seed,
        _START_LOGIT,
        pace=pace,
        large_features=True,
    )
    if features:
        output = ChannelMeans(name="features", dtype="float32")([logits, last])
    return Network(
        model=keras.Model(backbone.pixels, output, name="frame_network"),
        logits=logits,
        loss=keras.losses.BinaryCrossentropy(from_logits=True, dtype="float32"),
        frozen=frozen,
    )


def temporal_network(features: int, classes: int, *, layers: int, width: int, seed: int) -> Network:
    """A run of steps' features to their logits, less ``2 ** layers - 1`` steps at each end."""
    rng = np.random.default_rng(seed)

    def started(layer: keras.Layer, x: Tensor) -> Tensor:
        y, shape = layer(x), layer.kernel.shape
        layer.kernel.assign(rng.normal(0, shape[0] ** -0.5, shape))
        return y

    steps = keras.Input((None, features), dtype="float32", name="features")
    x = FeatureNorm(name="normalised", dtype="float32")(steps)
    x = started(LinearHead(width, _FEATURE_DROPOUT, 1.0, seed, name="narrow", dtype="float32"), x)
    for depth in range(layers):
        name = f"block_{depth}"
        x = started(
            DilatedBlock(2**depth, _TEMPORAL_DROPOUT, seed + depth + 1, name=name, dtype="float32"),
            x,
        )
    logits = LinearHead(classes + 1, 0.0, 1.0, seed, _START_LOGIT, name="logits", dtype="float32")(
        x
    )
    model = keras.Model(steps, logits, name="temporal_network")
    return Network(model=model, logits=logits, loss=Float32Loss(labelled_cross_entropy))


def labelled_cross_entropy(targets: Tensor, logits: Tensor) -> Tensor:
    """Binary cross-entropy over the steps whose last target, a weight, is 1."""
    losses = ops.binary_crossentropy(targets[..., :-1], logits, from_logits=True)
    return ops.mean(losses * targets[..., -1:], axis=(1, 2))
