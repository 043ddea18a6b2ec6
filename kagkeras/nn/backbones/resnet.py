"""ResNet (He et al., 2016), ResNeXt (Xie et al., 2017), SE-ResNeXt (Hu et al., 2018) and ResNeSt
(Zhang et al., 2020)."""

from collections.abc import Callable
from functools import partial

from kagkeras.backend import keras
from kagkeras.nn.backbones.backbone import Backbone
from kagkeras.nn.backbones.blocks import Architecture, Blocks, named
from kagkeras.nn.backbones.weights import TimmWeights
from kagkeras.nn.layers import Tensor

# The branch of a block: from its input, name, nominal width and stride.
Branch = Callable[[Blocks, Tensor, str, int, int], Tensor]
_DEPTHS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3)}


def _basic(blocks: Blocks, x: Tensor, name: str, width: int, stride: int) -> Tensor:
    x = blocks.conv(x, f"{name}.conv1", f"{name}.bn1", width, 3, stride)
    return blocks.conv(x, f"{name}.conv2", f"{name}.bn2", width, 3, linear=True)


def _bottleneck(
    blocks: Blocks,
    x: Tensor,
    name: str,
    width: int,
    stride: int,
    *,
    groups: int = 1,
    size: int = 64,
    gate: bool = False,
) -> Tensor:
    inner = width * size // 64 * groups
    x = blocks.conv(x, f"{name}.conv1", f"{name}.bn1", inner)
    x = blocks.conv(x, f"{name}.conv2", f"{name}.bn2", inner, 3, stride, groups=groups)
    x = blocks.conv(x, f"{name}.conv3", f"{name}.bn3", 4 * width, linear=True)
    return blocks.squeeze_excite(x, f"{name}.se", width // 4) if gate else x


def _split(blocks: Blocks, x: Tensor, name: str, width: int, stride: int) -> Tensor:
    x = blocks.conv(x, f"{name}.conv1", f"{name}.bn1", width)
    x = blocks.conv(x, f"{name}.conv2.conv", f"{name}.conv2.bn0", 2 * width, 3, groups=2)
    x = blocks.split_attention(x, f"{name}.conv2", width // 2)
    if stride > 1:
        x = _pooled(keras.layers.AveragePooling2D, x, f"{name}.avd_last")
    return blocks.conv(x, f"{name}.conv3", f"{name}.bn3", 4 * width, linear=True)


def _pooled(kind: type, x: Tensor, name: str) -> Tensor:
    """Three by three, at stride two, over a border of zeros."""
    padded = keras.layers.ZeroPadding2D(1, "channels_last", **named(f"{name}.pad"))(x)
    return kind(3, 2, data_format="channels_last", **named(name))(padded)


def _build(
    pixels: Tensor, weights: TimmWeights, *, depth: int, branch: Branch, deep_stem: int
) -> Backbone:
    """With ``deep_stem``, the width of a stem of three convolutions, shortcuts pool to shrink."""
    blocks, stages = Blocks(weights), []
    x = blocks.standardize(pixels)
    if deep_stem:
        x = blocks.conv(x, "conv1.0", "conv1.1", deep_stem, 3, 2)
        x = blocks.conv(x, "conv1.3", "conv1.4", deep_stem, 3)
        x = blocks.conv(x, "conv1.6", "bn1", 2 * deep_stem, 3)
    else:
        x = blocks.conv(x, "conv1", "bn1", 64, 7, 2)
    x = _pooled(keras.layers.MaxPooling2D, x, "maxpool")
    for stage, count in enumerate(_DEPTHS[depth]):
        for block in range(count):
            name, stride = f"layer{stage + 1}.{block}", 2 if stage and not block else 1
            y = branch(blocks, x, name, 64 * 2**stage, stride)
            if stride > 1 or x.shape[-1] != y.shape[-1]:
                if deep_stem and stride > 1:
                    pool = named(f"{name}.downsample.0")
                    x, stride = keras.layers.AveragePooling2D(2, 2, "same", **pool)(x), 1
                conv, norm = (f"{name}.downsample.{n + bool(deep_stem)}" for n in (0, 1))
                x = blocks.conv(x, conv, norm, y.shape[-1], 1, stride, linear=True)
            x = blocks.add(x, y, name, relu=True)
        stages.append(x)
    return Backbone(pixels, stages, [[], [], [stages[2]], []], general_stages=2)


_NEXT = partial(_bottleneck, groups=32, size=4)
# Depth, branch, deep stem and tag.
_TABLE: dict[str, tuple[int, Branch, int, str]] = {
    "resnet18": (18, _basic, 0, "a1_in1k"),
    "resnet34": (34, _basic, 0, "a1_in1k"),
    "resnet50": (50, _bottleneck, 0, "a1_in1k"),
    "resnet101": (101, _bottleneck, 0, "a1h_in1k"),
    "resnext50_32x4d": (50, _NEXT, 0, "a1h_in1k"),
    "resnext101_32x4d": (101, _NEXT, 0, "fb_ssl_yfcc100m_ft_in1k"),
    "resnext101_32x8d": (101, partial(_NEXT, size=8), 0, "tv_in1k"),
    "seresnext50_32x4d": (50, partial(_NEXT, gate=True), 0, "racm_in1k"),
    "seresnext101_32x4d": (101, partial(_NEXT, gate=True), 0, "gluon_in1k"),
    "resnest50d": (50, _split, 32, "in1k"),
    "resnest101e": (101, _split, 64, "in1k"),
}
ARCHITECTURES = {
    name: Architecture(partial(_build, depth=depth, branch=branch, deep_stem=stem), tag)
    for name, (depth, branch, stem, tag) in _TABLE.items()
}
