"""A small anchor-free detector: every cell of a feature pyramid proposes a box, and rates it."""

import numpy as np

from kagkeras.backend import keras, ops
from kagkeras.errors import InputError
from kagkeras.nn.backbones import Backbone
from kagkeras.nn.boxes import BestBox, CellBoxes, WithMirrors, area, overlap
from kagkeras.nn.layers import ConvNorm, LinearHead, Tensor
from kagkeras.nn.losses import Float32Loss
from kagkeras.training.loop import Network

_CHANNELS, _LEVELS = 64, 3
_START_SIZE, _START_LOGIT = 0.03, -3.0
_BOX_WEIGHT = 2.0


def detector(backbone: Backbone, frozen: keras.KerasTensor | None, seed: int, name: str) -> Network:
    """Pixels to a grid of boxes and logits, at the finest of the backbone's last three scales."""
    if len(backbone.features.shape) != 4:
        raise InputError(
            "backbone: a cropper needs a feature map of shape (height, width, channels); this one "
            f"gives {backbone.features.shape[1:]}."
        )
    rng = np.random.default_rng(seed)

    def conv(x: Tensor, size: int) -> Tensor:
        layer = ConvNorm(_CHANNELS, size, activation="silu", dtype="float32")
        y, ones = layer(x), np.ones(_CHANNELS)
        kernel = rng.normal(0, _START_SIZE, layer.kernel.shape)
        layer.set_weights([kernel, ones, 0 * ones, 0 * ones, ones])
        return y

    first = next((i for i, stage in enumerate(backbone.stages) if stage is frozen), 0)
    by_scale = {
        stage.shape[1:3]: stage for stage in backbone.stages[first:] if len(stage.shape) == 4
    }
    coarsest, *finer = list(by_scale.values())[::-1][:_LEVELS]
    x = conv(conv(coarsest, 1), 3)
    for level in finer:
        x = keras.layers.Resizing(*level.shape[1:3], dtype="float32")(x)
        x = conv(keras.layers.Add(dtype="float32")([x, conv(level, 1)]), 3)
    head = LinearHead(5, 0.0, 2.0, seed, dtype="float32")
    cells = CellBoxes(dtype="float32")(head(x))
    head.bias.assign([0, 0, 0, 0, _START_LOGIT / head.gain])
    model = keras.Model(backbone.pixels, cells, name=name)
    return Network(model=model, logits=cells, loss=Float32Loss(detection_loss), frozen=frozen)


def detection_loss(targets: Tensor, cells: Tensor) -> Tensor:
    """Generalised IoU (Rezatofighi et al., 2019) and quality focal loss (Li et al., 2020).

    A target is a cell's true box and its closeness to that box's centre. A cell's confidence
    learns that closeness times the overlap that it achieved.
    """
    truth, closeness, boxes, logits = (
        targets[..., :4],
        targets[..., 4],
        cells[..., :4],
        cells[..., 4],
    )
    iou, union = overlap(truth, boxes)
    hull = area(ops.minimum(truth, boxes)[..., :2], ops.maximum(truth, boxes)[..., 2:])
    placing = closeness * (2 - iou - union / (hull + 1e-9))
    quality = closeness * ops.stop_gradient(iou)
    rating = ops.square(quality - ops.sigmoid(logits)) * (ops.softplus(logits) - quality * logits)
    total = ops.sum(_BOX_WEIGHT * placing + rating, axis=(1, 2))
    return total / ops.maximum(ops.sum(closeness, axis=(1, 2)), 1)


def committee(detectors: list[keras.Model], mirrored: bool) -> keras.Model:
    """Pixels to one box and its confidence, from all the detectors."""
    pixels = keras.Input(detectors[0].input_shape[1:], dtype="float32", name="pixels")
    views = WithMirrors(dtype="float32")(pixels) if mirrored else pixels
    box = BestBox(mirrored, name="box", dtype="float32")([member(views) for member in detectors])
    return keras.Model(pixels, box, name="box_cropper")
