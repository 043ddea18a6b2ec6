"""RegNetY (Radosavovic et al., 2020)."""

from functools import partial

from kagkeras.nn.backbones.backbone import Backbone
from kagkeras.nn.backbones.blocks import Architecture, Blocks
from kagkeras.nn.backbones.weights import TimmWeights
from kagkeras.nn.layers import Tensor

# Each stage's blocks and channels, the channels in a group, and the tag.
_TABLE = {
    "002": ((1, 1, 4, 7), (24, 56, 152, 368), 8, "pycls_in1k"),
    "004": ((1, 3, 6, 6), (48, 104, 208, 440), 8, "tv2_in1k"),
    "006": ((1, 3, 7, 4), (48, 112, 256, 608), 16, "pycls_in1k"),
    "008": ((1, 3, 8, 2), (64, 128, 320, 768), 16, "pycls_in1k"),
    "016": ((2, 6, 17, 2), (48, 120, 336, 888), 24, "tv2_in1k"),
    "032": ((2, 5, 13, 1), (72, 216, 576, 1512), 24, "ra_in1k"),
    "040": ((2, 6, 12, 2), (128, 192, 512, 1088), 64, "ra3_in1k"),
    "064": ((2, 7, 14, 2), (144, 288, 576, 1296), 72, "ra3_in1k"),
    "080": ((2, 4, 10, 1), (168, 448, 896, 2016), 56, "ra3_in1k"),
    "120": ((2, 5, 11, 1), (224, 448, 896, 2240), 112, "sw_in12k_ft_in1k"),
}


def _build(
    pixels: Tensor,
    weights: TimmWeights,
    *,
    depths: tuple[int, ...],
    widths: tuple[int, ...],
    group: int,
) -> Backbone:
    blocks, stages = Blocks(weights), []
    x = blocks.unit(blocks.standardize(pixels), "stem", 32, 3, 2)
    for stage, (count, width) in enumerate(zip(depths, widths, strict=True), 1):
        for block in range(count):
            name = f"s{stage}.b{block + 1}"
            y = blocks.unit(x, f"{name}.conv1", width)
            y = blocks.unit(y, f"{name}.conv2", width, 3, 1 if block else 2, groups=width // group)
            y = blocks.squeeze_excite(y, f"{name}.se", round(x.shape[-1] / 4))
            y = blocks.unit(y, f"{name}.conv3", width, linear=True)
            if not block:
                x = blocks.unit(x, f"{name}.downsample", width, 1, 2, linear=True)
            x = blocks.add(x, y, name, relu=True)
        stages.append(x)
    return Backbone(pixels, stages, [[], [], [stages[2]], []], general_stages=2)


ARCHITECTURES = {
    f"regnety_{size}": Architecture(partial(_build, depths=depths, widths=widths, group=group), tag)
    for size, (depths, widths, group, tag) in _TABLE.items()
}
