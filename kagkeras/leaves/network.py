"""The classifier, and the frozen feature extractor that judges labels."""

from kagkeras.backend import keras
from kagkeras.nn.backbones import Backbone
from kagkeras.nn.layers import ChannelMeans, head
from kagkeras.nn.losses import BiTemperedLoss
from kagkeras.nn.tempered import TemperedSoftmax
from kagkeras.training.loop import Network

LOSSES = {
    "bi_tempered": BiTemperedLoss,
    "cross_entropy": lambda: keras.losses.CategoricalCrossentropy(True, dtype="float32"),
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
