"""ConvNeXt (Liu et al., 2022)."""

from functools import partial

from kagkeras.nn.backbones.backbone import Backbone
from kagkeras.nn.backbones.blocks import Architecture, Blocks
from kagkeras.nn.backbones.weights import TimmWeights
from kagkeras.nn.layers import Tensor

# The third stage's blocks, the first stage's channels, and the tag.
_TABLE = {
    "tiny": (9, 96, "in12k_ft_in1k"),
    "small": (27, 96, "in12k_ft_in1k"),
    "base": (27, 128, "fb_in22k_ft_in1k"),
    "large": (27, 192, "fb_in22k_ft_in1k"),
}


def _build(pixels: Tensor, weights: TimmWeights, *, depth: int, width: int) -> Backbone:
    blocks, stages = Blocks(weights), []
    x = blocks.plain_conv(blocks.standardize(pixels), "stem.0", width, 4)
    x = blocks.channel_norm(x, "stem.1")
    for stage, count in enumerate((3, 3, depth, 3)):
        if stage:
            x = blocks.channel_norm(x, f"stages.{stage}.downsample.0")
            x = blocks.plain_conv(x, f"stages.{stage}.downsample.1", width * 2**stage, 2)
        for block in range(count):
            name = f"stages.{stage}.blocks.{block}"
            y = blocks.plain_conv(x, f"{name}.conv_dw", None, 7)
            x = blocks.add(
                x, blocks.perceptron(y, f"{name}.mlp", f"{name}.norm", f"{name}.gamma"), name
            )
        stages.append(x)
    return Backbone(pixels, stages, [[], [], [stages[2]], []], general_stages=2, pace=0.2)


ARCHITECTURES = {
    f"convnext_{size}": Architecture(partial(_build, depth=depth, width=width), tag)
    for size, (depth, width, tag) in _TABLE.items()
}
