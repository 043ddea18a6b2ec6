"""The classifier, and the frozen feature extractor that judges labels."""

import math

from kagkeras.backend import keras
from kagkeras.nn.backbones import Backbone
from kagkeras.nn.layers import ChannelMeans, FeatureNorm, LinearHead
from kagkeras.nn.losses import BiTemperedLoss
from kagkeras.nn.tempered import TemperedSoftmax
from kagkeras.training.loop import Network

LOSSES = {
    "bi_tempered": BiTemperedLoss,
    "cross_entropy": lambda: keras.losses.CategoricalCrossentropy(True, dtype="float32"),
}
_LEAST_BATCH_TO_NORMALISE = 8
_HEAD_PACE = 90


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
    description = _describe(backbone.maps(after=frozen))
    # The gain keeps the head's pace the same for any width.
    gain = _HEAD_PACE / math.sqrt(description.shape[-1])
    if batch_size >= _LEAST_BATCH_TO_NORMALISE:
        description = FeatureNorm(name="normalised", dtype="float32")(description)
    else:
        gain *= 4  # raw channel means vary less than normalised ones
    head = LinearHead(classes, float(dropout), gain, seed, name="logits", dtype="float32")
    logits = head(description)
    probabilities = TemperedSoftmax(*tempering, name="probabilities", dtype="float32")(logits)
    return Network(
        model=keras.Model(backbone.pixels, probabilities, name="leaf_classifier"),
        logits=logits,
        loss=loss,
        metrics=[keras.metrics.CategoricalAccuracy("accuracy", dtype="float32")],
        frozen=frozen,
    )
