"""The network: a picture of a window, or its embedding, to a logit for each step and species."""

import math

from kagkeras.backend import keras
from kagkeras.nn.backbones import Backbone
from kagkeras.nn.layers import Tensor, head
from kagkeras.nn.sound import GreyToColour, PooledCrossEntropy, TimeSteps
from kagkeras.training.loop import Network


def picture_input(bands: int, frames: int, size: tuple[int, int] | None) -> tuple[Tensor, Tensor]:
    """The network's input, and the three channels that a backbone is built on."""
    picture = keras.Input((bands, frames), dtype="float32", name="picture")
    pixels = GreyToColour(name="pixels", dtype="float32")(picture)
    if size:
        pixels = keras.layers.Resizing(*size, name="resized", dtype="float32")(pixels)
    return picture, pixels


def embedding_input(size: int) -> Backbone:
    """An embedder as a backbone with no stages to train."""
    embedding = keras.Input((size,), dtype="float32", name="embedding")
    return Backbone(embedding, [embedding], [[]], general_stages=0)


def detector(
    start: Tensor,
    backbone: Backbone,
    frozen: Tensor | None,
    classes: int,
    *,
    sharpness: float,
    dropout: float,
    batch_size: int,
    seed: int,
) -> Network:
    steps = TimeSteps(name="steps", dtype="float32")(backbone.maps(after=frozen))
    # Most species are absent from most windows, and the logits start out saying so.
    logits = head(steps, classes, dropout, batch_size, seed, offset=-math.log(classes + 1))
    model = keras.Model(start, logits, name="bird_call_detector")
    return Network(model=model, logits=logits, loss=PooledCrossEntropy(sharpness), frozen=frozen)
