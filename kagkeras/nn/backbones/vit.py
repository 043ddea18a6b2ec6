"""Vision transformers (Dosovitskiy et al., 2021), and DINOv2's (Oquab et al., 2023)."""

from functools import partial

import numpy as np
from PIL import Image

from kagkeras.errors import InputError
from kagkeras.nn.backbones.backbone import Backbone
from kagkeras.nn.backbones.blocks import Architecture, Blocks, filled, named
from kagkeras.nn.backbones.weights import TimmWeights
from kagkeras.nn.layers import Tensor
from kagkeras.nn.transformer import TokenGrid, Tokens

_SIZES = {"tiny": (12, 192), "small": (12, 384), "base": (12, 768), "large": (24, 1024)}
_HEAD_WIDTH, _STAGES = 64, 4


def _build(
    pixels: Tensor, weights: TimmWeights, *, size: str, patch: int, side: int, scaled: bool
) -> Backbone:
    """``side`` is that of the pictures that the weights were trained on."""
    if any(length is None or length < patch for length in pixels.shape[1:3]):
        raise InputError(
            f"image_size must be at least {patch} for {weights.architecture}; "
            f"got {pixels.shape[1:3]}."
        )
    blocks, stages, (depth, width) = Blocks(weights), [], _SIZES[size]
    x = blocks.plain_conv(blocks.standardize(pixels), "patch_embed.proj", width, patch)
    grid = x.shape[1:3]
    x = filled(Tokens(**named("tokens")), x, [_positions(weights, side // patch, grid, width)])
    for block in range(depth):
        name = f"blocks.{block}"
        first, second = (f"{name}.ls{n}.gamma" if scaled else None for n in (1, 2))
        y = blocks.attention(x, f"{name}.attn", f"{name}.norm1", first, width // _HEAD_WIDTH)
        x = blocks.add(x, y, f"{name}.attn")
        x = blocks.add(
            x, blocks.perceptron(x, f"{name}.mlp", f"{name}.norm2", second), f"{name}.mlp"
        )
        if (block + 1) % (depth // _STAGES) == 0:
            stages.append(x)
    token, stages[-1] = TokenGrid(*grid, **named("grid"))(blocks.channel_norm(x, "norm"))
    return Backbone(pixels, stages, [[], [], [], [token]], general_stages=2, pace=0.1)


def _positions(weights: TimmWeights, side: int, grid: tuple[int, int], width: int) -> np.ndarray:
    """The class token and the position embeddings, resampled for another grid as timm does."""
    stored = weights.take("pos_embed", 1, 1 + side * side, width)[0]
    token = weights.take("cls_token", 1, 1, width)[0] + stored[:1]
    planes = [
        np.asarray(Image.fromarray(plane).resize(grid[::-1], Image.Resampling.BICUBIC))
        for plane in stored[1:].T.reshape(width, side, side)
    ]
    return np.concatenate([token, np.reshape(planes, (width, -1)).T])


def _architecture(size: str, patch: int, side: int, tag: str) -> Architecture:
    scaled = tag == "lvd142m"
    return Architecture(partial(_build, size=size, patch=patch, side=side, scaled=scaled), tag)


ARCHITECTURES = {
    **{
        f"vit_{size}_patch16_{side}": _architecture(size, 16, side, "augreg_in21k_ft_in1k")
        for size in _SIZES
        for side in (224, 384)
    },
    "vit_base_patch16_224": _architecture("base", 16, 224, "augreg2_in21k_ft_in1k"),
    **{
        f"vit_{size}_patch14_dinov2": _architecture(size, 14, 518, "lvd142m")
        for size in ("small", "base", "large")
    },
}
