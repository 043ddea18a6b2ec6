"""EfficientNet B0 to B7 (Tan and Le, 2019), in both of timm's variants."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

from kagkeras.backend import keras
from kagkeras.nn.backbones.backbone import Backbone
from kagkeras.nn.backbones.weights import TimmWeights
from kagkeras.nn.layers import ConvNorm, SqueezeExcite, Standardize, Tensor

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
_GENERAL_STAGES = 3
_FIRST_TAPPED_STAGE = 4


@dataclass
class _Blocks:
    """Adds layers to a graph, each filled from the timm tensors of the given names."""

    weights: TimmWeights
    variant: dict[str, Any]

    def conv(
        self,
        x: Tensor,
        conv: str,
        norm: str,
        filters: int | None,
        kernel_size: int = 1,
        strides: int = 1,
        activation: str | None = "silu",
    ) -> Tensor:
        layer = ConvNorm(filters, kernel_size, strides, activation, **self.variant, **_named(conv))
        x = layer(x)
        kernel = self.weights[f"{conv}.weight"]
        parts = ("weight", "bias", "running_mean", "running_var")
        self.weights.fill(
            layer,
            [kernel.transpose((2, 3, 1, 0) if layer.filters else (2, 3, 0, 1))]
            + [self.weights[f"{norm}.{part}"] for part in parts],
        )
        return x

    def squeeze_excite(self, x: Tensor, name: str, hidden: int) -> Tensor:
        layer = SqueezeExcite(hidden, **_named(name))
        x = layer(x)
        arrays = []
        for step in (f"{name}.conv_reduce", f"{name}.conv_expand"):
            arrays += [self.weights[f"{step}.weight"][:, :, 0, 0].T, self.weights[f"{step}.bias"]]
        self.weights.fill(layer, arrays)
        return x

    def inverted_residual(
        self, x: Tensor, name: str, kernel: int, stride: int, expansion: int, channels: int
    ) -> tuple[Tensor, Tensor]:
        """The block's output, and its wide map from before the gate."""
        norms = (f"{name}.bn{i}" for i in (1, 2, 3))
        wide, projection = x, f"{name}.conv_pw"
        if expansion > 1:
            wide = self.conv(x, f"{name}.conv_pw", next(norms), x.shape[-1] * expansion)
            projection = f"{name}.conv_pwl"
        wide = self.conv(wide, f"{name}.conv_dw", next(norms), None, kernel, stride)
        y = self.squeeze_excite(wide, f"{name}.se", x.shape[-1] // 4)
        y = self.conv(y, projection, next(norms), channels, activation=None)
        if stride == 1 and x.shape[-1] == channels:
            y = keras.layers.Add(**_named(f"{name}.add"))([x, y])
        return y, wide


def _named(timm_name: str) -> dict[str, Any]:
    return {"name": timm_name.replace(".", "_"), "dtype": "float32"}


def _scaled(channels: int, width: float) -> int:
    """The nearest multiple of 8 that loses no more than a tenth."""
    exact = channels * width
    rounded = int(exact + 4) // 8 * 8
    return rounded + 8 if rounded < 0.9 * exact else rounded


def _build(
    pixels: Tensor, weights: TimmWeights, *, width: float, depth: float, variant: dict[str, Any]
) -> Backbone:
    blocks = _Blocks(weights, variant)
    x = Standardize(weights.mean, weights.std, **_named("standardize"))(pixels)
    x = blocks.conv(x, "conv_stem", "bn1", _scaled(32, width), 3, 2)
    stages = []
    taps: list[list[Tensor]] = [[] for _ in _STAGES]
    for stage, (count, kernel, stride, expansion, channels) in enumerate(_STAGES):
        for block in range(math.ceil(count * depth)):
            shape = (kernel, 1 if block else stride, expansion, _scaled(channels, width))
            x, wide = blocks.inverted_residual(x, f"blocks.{stage}.{block}", *shape)
            if stage >= _FIRST_TAPPED_STAGE and block < count:
                taps[stage].append(wide)
        stages.append(x)
    stages[-1] = blocks.conv(x, "conv_head", "bn2", _scaled(1280, width))
    return Backbone(pixels, stages, taps, _GENERAL_STAGES)


ARCHITECTURES = {
    f"{family}_b{size}": partial(_build, width=width, depth=depth, variant=variant)
    for family, variant in _VARIANTS.items()
    for size, (width, depth) in enumerate(_SCALES)
}
