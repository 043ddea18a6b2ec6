"""NoisyLeafClassifier at its defaults, beside the published recipe in PyTorch.

    python benchmarks/leaves.py DATA/leaves [--parts accuracy recipe precision ...] [--seeds 3]

The folder holds train.csv and test.csv. Each measurement has a process of its own, and they run
one after another. Times leave out imports and the download of weights, on both sides.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from measuring import Row, alone, peak_gb, show, timed
from PIL import Image
from sklearn.metrics import average_precision_score, f1_score

import kagkeras


def flip(labels: pd.Series, share: float) -> np.ndarray:
    """Each label is changed to one of the other classes with this probability."""
    names, y = np.unique(labels.to_numpy(), return_inverse=True)
    rng = np.random.default_rng(0)
    flipped = rng.random(len(y)) < share
    return names[np.where(flipped, (y + rng.integers(1, len(names), len(y))) % len(names), y)]


def ours(train: pd.DataFrame, test: pd.DataFrame, noise: float, seed: int, file: Path) -> Row:
    given = flip(train["label"], noise)
    model = kagkeras.NoisyLeafClassifier(random_state=seed, verbose=0)
    row = {"noise": noise, "seed": seed, "fit s": timed(lambda: model.fit(train, given))}
    row |= {"peak GB": peak_gb(), "accuracy": model.score(test)}
    row["epochs"] = len(model.history_)
    model.save(file)
    row["in float32"] = model.set_params(precision="float32").score(test)
    issues, wrong = model.label_issues_.loc[train.index], given != train["label"]
    row["flagged"] = issues["flagged"].sum()
    if noise:
        row["AP"] = average_precision_score(wrong, issues["score"])
        row["F1"] = f1_score(wrong, issues["flagged"])
    return row


def techniques() -> dict[str, dict[str, Any]]:
    """Each is one change to plain cross-entropy on the labels as given."""
    losses = ("bi_tempered", "focal_cosine", "symmetric_cross_entropy")
    mixings = (kagkeras.MixUp, kagkeras.CutMix, kagkeras.FMix, kagkeras.SnapMix)
    treatments = (kagkeras.DropLabels, kagkeras.Relabel, kagkeras.SoftLabels)
    return {
        "cross-entropy": {},
        **{loss: {"loss": loss} for loss in losses},
        **{kind.__name__: {"mixing": kind()} for kind in mixings},
        **{kind.__name__: {"label_treatment": kind()} for kind in treatments},
        "the defaults": {"loss": "bi_tempered", "label_treatment": kagkeras.SoftLabels()},
    }


def compare(train: pd.DataFrame, test: pd.DataFrame) -> dict[str, Row]:
    """With 30% noise, and a quarter of the training photos held out under their true labels."""
    held = kagkeras.GroupedKFold(4).folds(train) == 0
    noisy, rows = train.assign(label=flip(train["label"], 0.3))[~held], {}

    def measure(name: str, params: dict[str, Any]) -> Any:
        plain = {"loss": "cross_entropy", "label_treatment": None, "random_state": 0, "verbose": 0}
        model = kagkeras.NoisyLeafClassifier(**plain | params).fit(noisy)
        rows[name] = {"held out": model.score(train[held]), "test": model.score(test)}
        print(name, rows[name], flush=True)
        return model.predict_scores(noisy)

    taught = [measure(name, params) for name, params in techniques().items()][-1]
    measure("DistilledLabels", {"label_treatment": kagkeras.DistilledLabels(teachers=[taught])})
    return rows


def ensemble(train: pd.DataFrame, test: pd.DataFrame) -> Row:
    members = [
        kagkeras.NoisyLeafClassifier(),
        kagkeras.NoisyLeafClassifier(backbone="regnety_002.pycls_in1k"),
        kagkeras.NoisyLeafClassifier(backbone="vit_small_patch14_dinov2.lvd142m", image_size=112),
    ]
    model = kagkeras.Ensemble(members, cv=None, random_state=0, verbose=0)
    row = {"fit s": timed(lambda: model.fit(train, flip(train["label"], 0.3)))}
    row |= {"ensemble": model.score(test), **{m.backbone: m.score(test) for m in model.members_}}
    row["predict s"] = timed(lambda: model.predict(test), 3)
    return row | {"one by one s": timed(lambda: [m.predict(test) for m in model.members_], 3)}


def recipe(train: pd.DataFrame, test: pd.DataFrame) -> Row:
    import timm_peer

    names, numbers = np.unique(train["label"].to_numpy(), return_inverse=True)
    model, bf16 = timm_peer.network(len(names)), timm_peer.trains_faster_in_bf16()
    seconds = timed(lambda: timm_peer.fit(model, list(train["path"]), numbers, bf16))
    answers = names[timm_peer.predict(model, list(test["path"]), views=4, batch=8)]
    return {"bf16": bf16, "fit s": seconds, "accuracy": np.mean(answers == test["label"])}


def cosine_to_keras(file: Path, paths: list[str]) -> Row:
    from kagkeras.backend import keras
    from kagkeras.media.images import read_square
    from kagkeras.runtime.engine import make_engine

    whole = kagkeras.load(file).model_
    features = keras.Model(whole.input, whole.get_layer("description").output)
    photos = np.stack([read_square(path, whole.input_shape[1]) for path in paths])
    exact, row = features.predict(photos, verbose=0), {}
    for precision in ("float32", "auto"):
        engine = make_engine(features, precision=precision, batch_size=16)
        fast = np.stack(list(engine.run(photos)))
        lengths = np.linalg.norm(fast, axis=1) * np.linalg.norm(exact, axis=1)
        cosine = np.mean((fast * exact).sum(axis=1) / lengths)
        row[engine.name] = {
            "1 - mean cosine": 1 - cosine,
            "largest gap": np.abs(fast - exact).max(),
        }
    return row


def memory(train: pd.DataFrame, folder: Path) -> Row:
    """Ten shifted copies of each photo, for two epochs: further ones allocate nothing new."""
    rows = []
    for number, (path, label) in enumerate(train[["path", "label"]].to_numpy()):
        for shift in range(10):
            rows.append((str(folder / f"{number}_{shift}.jpg"), label, number))
            Image.fromarray(kagkeras.read_image(path)[2 * shift :]).save(rows[-1][0], quality=90)
    table = pd.DataFrame(rows, columns=["path", "label", "group"])
    model = kagkeras.NoisyLeafClassifier(epochs=2, random_state=0, verbose=0)
    return {"photos": len(table), "fit s": timed(lambda: model.fit(table)), "peak GB": peak_gb()}


def main() -> None:
    parts = ["accuracy", "recipe", "precision", "memory", "techniques", "ensemble"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    train, test = (kagkeras.read_table(args.folder / f"{part}.csv") for part in ("train", "test"))
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "model.kagkeras")
        if "accuracy" in args.parts:
            runs = [(noise, seed) for noise in (0.3, 0.0) for seed in range(args.seeds)]
            rows = pd.DataFrame([alone(ours, train, test, *run, file) for run in runs])
            show("kagkeras", rows)
            show("kagkeras, mean", rows.drop(columns="seed").groupby("noise").mean())
        if "recipe" in args.parts:
            show("Recipe in PyTorch", [alone(recipe, train, test)])
        if "precision" in args.parts:
            if not file.exists():
                alone(ours, train, test, 0.0, 0, file)
            paths = list(test["path"])
            show("Features against Keras in float32", alone(cosine_to_keras, file, paths))
        if "techniques" in args.parts:
            show("Accuracy with 30% noise", pd.DataFrame(alone(compare, train, test)).T)
        if "ensemble" in args.parts:
            show("Three backbones, with 30% noise", pd.Series(alone(ensemble, train, test)))
        if "memory" in args.parts:
            show("Ten times the photos", [alone(memory, train, Path(scratch))])


if __name__ == "__main__":
    main()
