"""ReXNet (Han et al., 2021), whose blocks widen by the same amount each."""

from functools import partial

from kagkeras.backend import keras
from kagkeras.nn.backbones.backbone import Backbone
from kagkeras.nn.backbones.blocks import Architecture, Blocks, named
from kagkeras.nn.backbones.weights import TimmWeights
from kagkeras.nn.layers import Tensor

# Each stage's blocks, stride, expansion, and whether it is gated.
_STAGES = (
    (1, 1, 1, False),
    (2, 2, 6, False),
    (2, 2, 6, True),
    (3, 2, 6, True),
    (3, 1, 6, True),
    (5, 2, 6, True),
)
_FIRST_CHANNELS, _GROWTH = 16, 180 / 16


def _build(pixels: Tensor, weights: TimmWeights, *, width: float) -> Backbone:
    blocks, stages, number = Blocks(weights, "silu"), [], 0
    x = blocks.unit(blocks.standardize(pixels), "stem", round(32 * width), 3, 2)
    for count, stride, expansion, gated in _STAGES:
        for block in range(count):
            name, step = f"features.{number}", 1 if block else stride
            channels, y = round((_FIRST_CHANNELS + number * _GROWTH) * width), x
            if expansion > 1:
                y = blocks.unit(x, f"{name}.conv_exp", x.shape[-1] * expansion)
            y = blocks.unit(y, f"{name}.conv_dw", None, 3, step, linear=gated, activation="relu6")
            if gated:
                y = blocks.squeeze_excite(y, f"{name}.se", y.shape[-1] // 12, norm=f"{name}.se.bn")
                y = keras.layers.ReLU(6.0, **named(f"{name}.act_dw"))(y)
            y = blocks.unit(y, f"{name}.conv_pwl", channels, linear=True)
            x = blocks.add(x, y, name) if step == 1 and x.shape[-1] <= channels else y
            number += 1
        stages.append(x)
    stages[-1] = blocks.unit(x, f"features.{number}", round(1280 * width))
    return Backbone(pixels, stages, [[], [], [], [], [stages[4]], []], general_stages=3)


ARCHITECTURES = {
    f"rexnet_{size}": Architecture(partial(_build, width=size / 100), "nav_in1k")
    for size in (100, 130, 150, 200)
}
