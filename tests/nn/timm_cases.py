"""Inputs and weights that both timm and kagkeras can be run on.

``python -m tests.nn.timm_cases`` records timm's features for them. It needs the benchmark extra.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

REFERENCE = Path(__file__).parents[1] / "data/timm_features.json"
CASES = [
    ("tf_efficientnet_b0.ns_jft_in1k", (224, 224)),
    ("tf_efficientnet_b0.ns_jft_in1k", (97, 130)),
    ("efficientnet_b0.ra_in1k", (97, 130)),
    *((f"tf_efficientnet_b{size}", (65, 48)) for size in range(1, 8)),
]
EVERY = 41  # of the channels is recorded


def image(size):
    rows, columns = np.indices(size)[..., None]
    waves = np.sin(rows * [0.05, 0.21, 0.6] + columns * [0.33, 0.07, 0.15] + rows * columns / 900)
    return np.float32(127.5 + 127.5 * waves)[None]


def write_seeded_weights(folder, architecture, blocks):
    """Random weights in timm's layout. A block is its name and its five sizes.

    Biases open the gates and the activations, or the input would fade before the last stage.
    """
    rng, tensors = np.random.default_rng(0), {}

    def uniform(shape, low, high):
        return rng.random(shape, "float32") * np.float32(high - low) + np.float32(low)

    def conv(name, norm, out, into, kernel=1, gain=1.0):
        limit = gain * np.sqrt(3 / into) / kernel
        tensors[f"{name}.weight"] = uniform((out, into, kernel, kernel), -limit, limit)
        for part in [f"{norm}.bias", f"{norm}.running_mean"] if norm else [f"{name}.bias"]:
            tensors[part] = uniform(out, -0.1, 0.1)
        if name.endswith("expand"):
            tensors[part] += 3
        if norm and gain == 1:
            tensors[f"{norm}.bias"] += 1
        for part in [f"{norm}.weight", f"{norm}.running_var"] if norm else []:
            tensors[part] = uniform(out, 0.8, 1.2)

    conv("conv_stem", "bn1", blocks[0][1], 3, 3)
    for name, into, wide, kernel, hidden, out in blocks:
        norms = iter([f"{name}.bn1", f"{name}.bn2", f"{name}.bn3"])
        if wide != into:
            conv(f"{name}.conv_pw", next(norms), wide, into)
        conv(f"{name}.conv_dw", next(norms), wide, 1, kernel)
        conv(f"{name}.se.conv_reduce", None, hidden, wide)
        conv(f"{name}.se.conv_expand", None, wide, hidden)
        last = f"{name}.conv_pw" + "l" * (wide != into)
        conv(last, next(norms), out, wide, gain=0.3 if into == out else 1.2)
    conv("conv_head", "bn2", 4 * out, out)
    save_file(tensors, folder / "model.safetensors")
    config = {"architecture": architecture, "pretrained_cfg": {"mean": [0.5] * 3, "std": [0.5] * 3}}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def record(name, size):
    import timm
    import torch
    from safetensors.torch import load_file

    case = {"name": name, "size": size}
    model = timm.create_model(name, pretrained="." in name, num_classes=0).eval()
    mean, std = model.pretrained_cfg["mean"], model.pretrained_cfg["std"]
    if "." not in name:
        case["blocks"] = [
            [
                f"blocks.{i}.{j}",
                block.conv_pw.in_channels,
                block.conv_dw.out_channels,
                block.conv_dw.kernel_size[0],
                block.se.conv_reduce.out_channels,
                getattr(block, "conv_pwl", block.conv_pw).out_channels,
            ]
            for i, stage in enumerate(model.blocks)
            for j, block in enumerate(stage)
        ]
        with tempfile.TemporaryDirectory() as folder:
            write_seeded_weights(Path(folder), name, case["blocks"])
            model.load_state_dict(load_file(f"{folder}/model.safetensors"))
        mean = std = 0.5
    pixels = torch.tensor(np.float32((image(size) / 255 - mean) / std)).permute(0, 3, 1, 2)
    with torch.no_grad():
        features, on_grey = model(pixels)[0], model(pixels * 0)[0]
    assert (features - on_grey)[::EVERY].abs().max() > 0.02, f"{name} hardly sees its input"
    return {**case, "features": features[::EVERY].double().round(decimals=5).tolist()}


if __name__ == "__main__":
    lines = [json.dumps(record(*case), separators=(",", ":")) for case in CASES]
    REFERENCE.write_text("[\n" + ",\n".join(lines) + "\n]\n")
