"""Generated files, which nothing was tuned on, and hardly trained models, to time."""

import shutil
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import pandas as pd
import soundfile

import kagkeras
import kagkeras.jobs
from kagkeras.media.video_writing import write_video

B0 = "tf_efficientnet_b0.ns_jft_in1k"
FAMILIES = {
    "ResNet-18": "resnet18.a1_in1k",
    "SE-ResNeXt-50": "seresnext50_32x4d",
    "RegNetY-002": "regnety_002.pycls_in1k",
    "ReXNet-100": "rexnet_100",
    "ConvNeXt-T": "convnext_tiny.fb_in22k",
    "ViT-S/14": "vit_small_patch14_dinov2.lvd142m",
}
_RATE = 44_100


class Setup(NamedTuple):
    """One model, and the inputs that it is timed on. Several backbones make an ensemble."""

    job: str
    backbones: list[str]
    size: tuple[int, int]
    views: int
    inputs: list[str]


_PHOTOS = ["1 photo", "100 photos", "1,000 photos", "100 thumbnails", "40 photos of 12 MP"]
SETUPS = {
    "leaves": Setup("leaves", [B0], (224, 224), 2, _PHOTOS),
    "individuals": Setup("individuals", [B0], (192, 192), 1, _PHOTOS),
    "boxes": Setup("boxes", [B0], (256, 256), 2, _PHOTOS[:2]),
    "birds": Setup(
        "birds", [B0], (128, 500), 1, ["1 MP3 of 15 s", "20 MP3s", "200 MP3s", "1 WAV of 30 min"]
    ),
    "events, 360p": Setup("events", [B0], (360, 640), 1, ["1 clip of 1 s", "2 clips", "20 clips"]),
    "events, 1080p": Setup("events", [B0], (720, 1280), 1, ["1 clip of 2 s at 1080p"]),
    **{
        f"leaves, {name}": Setup("leaves", [backbone], (224, 224), 2, ["40 photos"])
        for name, backbone in FAMILIES.items()
    },
    "leaves, ensemble of 3": Setup(
        "leaves",
        [B0, FAMILIES["ResNet-18"], FAMILIES["RegNetY-002"]],
        (224, 224),
        2,
        ["100 photos"],
    ),
}


def files(name: str, work: Path) -> Path:
    """The folder of an input, which is made from its name if it isn't there."""
    folder, count = work / "inputs" / name, int(name.split()[0].replace(",", ""))
    if not folder.exists():
        draft = work / "inputs" / "draft"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        rng = np.random.default_rng(count)
        for number in range(count):
            if number >= 40:
                original = sorted(draft.iterdir())[number % 40]
                shutil.copy(original, draft / f"{number:04}{original.suffix}")
            elif "MP3" in name or "WAV" in name:
                suffix, seconds = ("wav", 1800) if "WAV" in name else ("mp3", 15)
                recording(draft / f"{number:04}.{suffix}", seconds, rng)
            elif "clip" in name:
                height, frames = (1080, 50) if "1080p" in name else (360, 25)
                clip(draft / f"{number:04}.mp4", height, frames, rng)
            else:
                height = 3000 if "12 MP" in name else 96 if "thumb" in name else 600
                cv2.imwrite(
                    str(draft / f"{number:04}.jpg"), scene(height, height * 4 // 3, rng), [1, 90]
                )
        draft.rename(folder)
    return folder


def scene(height: int, width: int, rng: np.random.Generator) -> np.ndarray:
    """Blotches at several scales, with grain, which compress about as a photo does."""
    pixels = np.full((height, width, 3), 120, np.float32)
    for cells, strength in ((4, 40), (30, 25), (200, 12)):
        pixels += cv2.resize(
            strength * rng.standard_normal((cells, cells, 3), "f"), (width, height)
        )
    return (pixels + rng.integers(-6, 7, (height, width, 1), "int8")).clip(0, 255).astype("uint8")


def recording(file: Path, seconds: int, rng: np.random.Generator) -> None:
    times = np.arange(15 * _RATE) / _RATE
    with soundfile.SoundFile(file, "w", _RATE, 1) as out:
        for _ in range(seconds // 15):
            song = np.sin(2 * np.pi * rng.uniform(2000, 6000) * times + 40 * np.sin(60 * times))
            out.write(0.1 * song * (times % 3 < 1) + rng.normal(0, 0.01, len(times)))


def clip(file: Path, height: int, frames: int, rng: np.random.Generator) -> None:
    width = height * 16 // 9
    wide = scene(height, width + 4 * frames, rng)
    write_video(file, ((n / 25, wide[:, 4 * n : 4 * n + width].copy()) for n in range(frames)))


def weights(backbone: str, work: Path) -> str:
    """A name without a tag stands for random weights, which are as fast as any."""
    if "." in backbone:
        return backbone
    if not (folder := work / backbone).exists():
        import timm

        network = timm.create_model(backbone)
        timm.models._hub.save_for_hf(network, folder, safe_serialization=True)
    return str(folder)


def build_model(setup: Setup, work: Path, file: Path) -> None:
    """The default network of the job, trained for a moment, with its SavedModel beside it."""
    from kagkeras.nn.backbones import load_backbone

    members, table = [], _training_table(setup, work)
    for backbone in (weights(name, work) for name in setup.backbones):
        own: dict[str, Any] = {"backbone": backbone, "epochs": 1, "random_state": 0, "verbose": 0}
        if backbone != B0:
            own["frozen_stages"] = len(load_backbone(backbone, *setup.size).stages)
        if setup.job == "events":
            own["temporal"] = kagkeras.TemporalNetwork(batches=1, views=1)
        members.append(getattr(kagkeras, kagkeras.jobs.ESTIMATORS[setup.job])(**own))
    model = members[0] if len(members) == 1 else kagkeras.Ensemble(members, cv=None)
    model.fit(table)
    if setup.job == "individuals":
        photos = sorted(files("1,000 photos", work).iterdir())
        model.enroll(photos, [f"animal {number // 5}" for number in range(len(photos))])
    model.export(file.with_suffix(""))
    model.save(file)


def _training_table(setup: Setup, work: Path) -> pd.DataFrame:
    if setup.job == "events":
        video = next(files(setup.inputs[0], work).iterdir())
        return pd.DataFrame(
            {"path": video, "time": [0, 0.1, 0.2], "event": ["start", "kick", "end"]}
        )
    paths = sorted(files("20 MP3s" if setup.job == "birds" else "16 photos", work).iterdir())[:16]
    table = pd.DataFrame({"path": paths, "label": list("abcd") * 4})
    if setup.job == "boxes":
        return table.assign(x_min=100, y_min=100, x_max=400, y_max=300)
    return table.assign(individual=table["label"])
