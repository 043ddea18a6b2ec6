"""EfficientNet B0 to B7 (Tan and Le, 2019), in both of timm's variants."""

import math
from functools import partial
from typing import Any

from kagkeras.nn.backbones.backbone import Backbone
from kagkeras.nn.backbones.blocks import Architecture, Blocks
from kagkeras.nn.backbones.weights import TimmWeights
from kagkeras.nn.layers import Tensor

# B0's stages: blocks, kernel size, stride, expansion, channels.
_STAGES = (
    (1, 3, 1, 1, 16),
    (2, 3, 2, 6, 24),
    (2, 5, 2, 6, 40),
    (3, 3, 2, 6, 80),
    (3, 5, 1, 6, 112),
    (4, 5, 2, 6, 192),
    (1, 3, 1, 6, 320),
)
# Width and depth of B0 to B7, relative to B0.
_SCALES = ((1, 1), (1, 1.1), (1.1, 1.2), (1.2, 1.4), (1.4, 1.8), (1.6, 2.2), (1.8, 2.6), (2, 3.1))
# Weights that were trained in TensorFlow keep its padding and its epsilon.
_VARIANTS = {
    "tf_efficientnet": {"padding": "same", "epsilon": 1e-3},
    "efficientnet": {"padding": "symmetric", "epsilon": 1e-5},
}
_TAGS = {
    "tf_efficientnet": ["ns_jft_in1k"] * 8,
    "efficientnet": [
        "ra_in1k",
        "ra4_e3600_r240_in1k",
        "ra_in1k",
        "ra2_in1k",
        "ra2_in1k",
        "sw_in12k_ft_in1k",
        "",
        "",
    ],
}
_GENERAL_STAGES = 3
_FIRST_TAPPED_STAGE = 4


def _inverted_residual(
    blocks: Blocks, x: Tensor, name: str, kernel: int, stride: int, expansion: int, channels: int
) -> tuple[Tensor, Tensor]:
    """The block's output, and its wide map from before the gate."""
    norms = (f"{name}.bn{i}" for i in (1, 2, 3))
    wide, projection = x, f"{name}.conv_pw"
    if expansion > 1:
        wide = blocks.conv(x, f"{name}.conv_pw", next(norms), x.shape[-1] * expansion)
        projection = f"{name}.conv_pwl"
    wide = blocks.conv(wide, f"{name}.conv_dw", next(norms), None, kernel, stride)
    steps = ("conv_reduce", "conv_expand")
    y = blocks.squeeze_excite(wide, f"{name}.se", x.shape[-1] // 4, steps, "silu")
    y = blocks.conv(y, projection, next(norms), channels, linear=True)
    if stride == 1 and x.shape[-1] == channels:
        y = blocks.add(x, y, name)
    return y, wide


def _scaled(channels: int, width: float) -> int:
    """The nearest multiple of 8 that loses no more than a tenth."""
    exact = channels * width
    rounded = int(exact + 4) // 8 * 8
    return rounded + 8 if rounded < 0.9 * exact else rounded


def _build(
    pixels: Tensor, weights: TimmWeights, *, width: float, depth: float, variant: dict[str, Any]
) -> Backbone:
    blocks = Blocks(weights, "silu", **variant)
    x = blocks.conv(blocks.standardize(pixels), "conv_stem", "bn1", _scaled(32, width), 3, 2)
    stages = []
    taps: list[list[Tensor]] = [[] for _ in _STAGES]
    for stage, (count, kernel, stride, expansion, channels) in enumerate(_STAGES):
        for block in range(math.ceil(count * depth)):
            shape = (kernel, 1 if block else stride, expansion, _scaled(channels, width))
            x, wide = _inverted_residual(blocks, x, f"blocks.{stage}.{block}", *shape)
            if stage >= _FIRST_TAPPED_STAGE and block < count:
                taps[stage].append(wide)
        stages.append(x)
    stages[-1] = blocks.conv(x, "conv_head", "bn2", _scaled(1280, width))
    return Backbone(pixels, stages, taps, _GENERAL_STAGES)


ARCHITECTURES = {
    f"{family}_b{size}": Architecture(
        partial(_build, width=width, depth=depth, variant=variant), _TAGS[family][size]
    )
    for family, variant in _VARIANTS.items()
    for size, (width, depth) in enumerate(_SCALES)
}
