"""BirdCallDetector at its defaults, beside the published recipe in PyTorch and BirdNET.

    python benchmarks/birds.py DATA --birdnet BirdNET_GLOBAL_6K_V2.4_Model_FP32.tflite

DATA holds the folders birds, soundscapes and birdclef2021. Each measurement has a process of its
own. Times leave out imports and the download of weights, on both sides.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import Row, alone, peak_gb, show, timed
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import GroupKFold

import kagkeras


def tables(data: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    return kagkeras.read_table(data / "birds/train.csv"), kagkeras.read_table(
        data / "birds/test.csv"
    )


def macro_ap(best: np.ndarray, classes: np.ndarray, test: pd.DataFrame) -> float:
    """From each file's best score, counting only its main label as right."""
    return float(average_precision_score(test["label"].to_numpy()[:, None] == classes, best))


def ours(data: Path, params: Row, file: Path) -> Row:
    train, test = tables(data)
    model = kagkeras.BirdCallDetector(group_column="recordist", verbose=0, **params)
    row = {"seed": params["random_state"], "fit s": timed(lambda: model.fit(train))}
    best = model.predict_scores(test).groupby("path", sort=False).max().to_numpy()
    row |= {"macro AP": macro_ap(best, model.classes_, test), "F1": model.score(test)}
    model.save(file)
    return row | {"peak GB": peak_gb()}


def false_alarms(data: Path, file: Path) -> Row:
    """Rows an hour with a species that isn't there, before and after a prior or tuning."""
    labels = kagkeras.birds.read_birdclef(data / "soundscapes/labels.csv")
    model, test = kagkeras.load(file), labels[labels["split"] == "test"]
    scores, hours = model.predict_scores(labels), test["row_id"].nunique() * 5 / 3600

    def count() -> float:
        found = model.postprocess(scores, labels).merge(test[["path", "start"]].drop_duplicates())
        return (len(found) - len(found.merge(test[["path", "start", "label"]]))) / hours

    row = {
        stance: count()
        for stance in ("cautious", "generous", "balanced")
        if model.set_params(postprocessor__stance=stance)
    }
    model.set_params(postprocessor__occurrences=tables(data)[0])
    row["with the prior"] = count()
    model.set_params(postprocessor__occurrences=None)
    model.tune(pd.concat([tables(data)[1], labels[labels["split"] == "train"]]))
    return row | {"tuned": count()}


def recipe(data: Path) -> Row:
    import sound_peers

    train, test = tables(data)
    classes, numbers = np.unique(train["label"].to_numpy(), return_inverse=True)
    model, bf16 = sound_peers.network(len(classes)), sound_peers.trains_faster_in_bf16()
    seconds = timed(lambda: sound_peers.fit(model, list(train["path"]), numbers, bf16))
    best = np.stack([sound_peers.predict(model, path, 8).max(axis=0) for path in test["path"]])
    return {"fit s": seconds, "macro AP": macro_ap(best, classes, test)}


def logistic_regression(data: Path, birdnet: Path) -> Row:
    import sound_peers

    train, test = tables(data)
    embed = sound_peers.birdnet(birdnet, embeddings=True)
    parts = [embed(path) for path in train["path"]]
    y = train["label"].to_numpy().repeat([len(part) for part in parts])
    model = LogisticRegression(max_iter=1000).fit(np.concatenate(parts), y)
    best = np.stack([model.predict_proba(embed(path)).max(axis=0) for path in test["path"]])
    return {"macro AP": macro_ap(best, model.classes_, test)}


def against_birdnet(file: Path, birdnet: Path, recording: str) -> Row:
    import sound_peers

    ways = {
        "kagkeras": kagkeras.load(file).predict,
        "BirdNET": sound_peers.birdnet(birdnet, embeddings=False),
    }
    return {name: timed(lambda way=way: way(recording), 3) for name, way in ways.items()}


def prior_ranks(data: Path) -> list[Row]:
    """Where the true species ranks for records of held-out recordists."""
    records = pd.read_csv(data / "birdclef2021/xeno_canto_occurrences.csv.gz")
    dated = pd.to_datetime(records["date"], format="%Y-%m-%d", errors="coerce").notna()
    records = records[dated].dropna(subset=["latitude", "longitude"])
    ranks: dict[str, list[float]] = {"frequency": [], "with place": [], "with place and season": []}
    for train, test in GroupKFold(5).split(records, groups=records["recordist"]):
        known, asked = records.iloc[train], records.iloc[test]
        counts = known["label"].value_counts().reindex(records["label"].unique(), fill_value=0)
        index = pd.MultiIndex.from_product(
            [asked["xc_id"].astype(str), [0], [5]], names=["path", "start", "end"]
        )
        scores = pd.DataFrame([(counts + 1) / len(known)] * len(asked), index)
        for name, season in zip(ranks, (None, False, True), strict=True):
            step = kagkeras.CallFilter(
                threshold=1e-12, occurrences=None if season is None else known, season=bool(season)
            )
            found = step.apply(scores, asked.assign(path=index.get_level_values("path")))
            found["rank"] = found.groupby("path")["score"].rank(ascending=False)
            truth = pd.DataFrame(
                {"path": index.get_level_values("path"), "label": asked["label"].array}
            )
            ranks[name] += found.merge(truth)["rank"].tolist()
    return [
        {
            "ranking": name,
            "records": len(r),
            "first": np.mean(np.array(r) <= 1),
            "in top 5": np.mean(np.array(r) <= 5),
            "mean rank": np.mean(r),
        }
        for name, r in ranks.items()
    ]


def main() -> None:
    parts = ["accuracy", "alarms", "predict", "embedder", "prior", "recipe"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--birdnet", type=Path, required=True, help="BirdNET 2.4 as a TFLite file")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    soundscape = str(args.data / "soundscapes/audio/SSW51.mp3")
    with tempfile.TemporaryDirectory() as scratch:
        files = [Path(scratch, f"{seed}.kagkeras") for seed in range(args.seeds)]
        if {"accuracy", "alarms", "predict"} & set(args.parts):
            runs = [alone(ours, args.data, {"random_state": s}, f) for s, f in enumerate(files)]
            show("kagkeras", pd.concat([pd.DataFrame(runs), pd.DataFrame(runs).agg(["mean"])]))
        if "alarms" in args.parts:
            show("False alarms an hour", [alone(false_alarms, args.data, file) for file in files])
        if "predict" in args.parts:
            times = alone(against_birdnet, files[0], args.birdnet, soundscape)
            show("A 10-minute MP3, seconds", [times])
        if "embedder" in args.parts:
            params = {"backbone": args.birdnet, "random_state": 0}
            show("kagkeras on BirdNET", [alone(ours, args.data, params, Path(scratch, "other"))])
            show(
                "Logistic regression on BirdNET",
                [alone(logistic_regression, args.data, args.birdnet)],
            )
        if "prior" in args.parts:
            show("The prior, for held-out recordists", prior_ranks(args.data))
        if "recipe" in args.parts:
            show("Recipe in PyTorch", [alone(recipe, args.data)])


if __name__ == "__main__":
    main()
