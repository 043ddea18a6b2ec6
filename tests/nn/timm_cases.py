"""Inputs and weights that both timm and kagkeras can be run on.

``python -m tests.nn.timm_cases`` records timm's features for them. It needs the benchmark extra.
"""

import json
import math
import re
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kagkeras.nn.backbones import ARCHITECTURES
from kagkeras.nn.backbones.weights import TimmWeights

REFERENCE = Path(__file__).parents[1] / "data/timm_features.json"
PRETRAINED = [
    "tf_efficientnet_b0.ns_jft_in1k",
    "efficientnet_b0.ra_in1k",
    "resnet18.a1_in1k",
    "convnext_tiny.fb_in22k",
    "regnety_002.pycls_in1k",
    "vit_small_patch14_dinov2.lvd142m",
]
# These differ from a recorded one only in ways that other cases cover.
TWINS = r"efficientnet|vit_(tiny_patch16_224|(small|large)_patch16|base_patch14)"
CASES = [
    (PRETRAINED[0], (224, 224)),
    *((name, (97, 130)) for name in PRETRAINED),
    *((name, (65, 48)) for name in ARCHITECTURES if not re.match(TWINS, name)),
]
EVERY = 41  # of the channels is recorded


def image(size):
    rows, columns = np.indices(size)[..., None]
    waves = np.sin(rows * [0.05, 0.21, 0.6] + columns * [0.33, 0.07, 0.15] + rows * columns / 900)
    return np.float32(127.5 + 127.5 * waves)[None]


def seeded(name, shape, gain):
    """A random tensor that depends on its name and shape alone, and keeps the signal alive."""
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    # One long prime run, repeated: drawing hundreds of millions of numbers would take too long.
    values = np.resize(2 * rng.random(min(math.prod(shape), 100_003), "float32") - 1, shape)
    if len(shape) > 1 and name.endswith("weight"):
        return values * np.float32(gain * np.sqrt(3 / math.prod(shape[1:])))
    if name.endswith(("weight", "running_var", "gamma")):
        return 1 + values / 5
    # Open gates, or the input would fade before the last stage.
    return values / 10 + np.float32(2 * name.endswith("conv_expand.bias"))


@dataclass
class SeededWeights(TimmWeights):
    gain: float = 1.0

    def take(self, name, *shape):
        return seeded(name, shape, self.gain)


def seeded_weights(architecture, gain):
    return SeededWeights(architecture, [0.5] * 3, [0.5] * 3, {}, "seeded", gain)


def record(name, size):
    import timm
    import torch

    options = {"img_size": size} if name.startswith("vit") else {}
    model = timm.create_model(name, pretrained="." in name, num_classes=0, **options).eval()
    mean, std = model.pretrained_cfg["mean"], model.pretrained_cfg["std"]
    if "." not in name:
        mean = std = 0.5
        native = timm.get_pretrained_cfg(name).input_size[1] if options else 0

    def features(pixels):
        x = torch.tensor(np.float32((pixels / 255 - mean) / std)).permute(0, 3, 1, 2)
        with torch.no_grad():
            maps = model.forward_features(x)[0]
        return (torch.cat([maps[0], maps[1:].mean(0)]) if options else maps.mean((1, 2)))[::EVERY]

    for gain in [None] if "." in name else np.arange(0.4, 2, 0.05).round(2).tolist():
        if gain:
            shapes = {k: v.shape for k, v in model.state_dict().items() if v.is_floating_point()}
            if options:
                grid = native // model.patch_embed.patch_size[0]
                shapes["pos_embed"] = (1, 1 + grid * grid, model.embed_dim)
            state = {k: torch.tensor(seeded(k, tuple(s), gain)) for k, s in shapes.items()}
            if options:
                state = timm.models.vision_transformer.checkpoint_filter_fn(state, model)
            model.load_state_dict(state, strict=False)
        found = features(image(size))
        if (found - features(0 * image(size) + 127.5)).abs().max() > 0.05:
            values = found.double().round(decimals=5).tolist()
            return {"name": name, "size": size, "gain": gain, "features": values}
    raise AssertionError(f"{name} hardly sees its input")


if __name__ == "__main__":
    lines = [json.dumps(record(*case), separators=(",", ":")) for case in CASES]
    REFERENCE.write_text("[\n" + ",\n".join(lines) + "\n]\n")
