"""IndividualMatcher and BoxCropper at their defaults, beside the published recipe in PyTorch.

    python benchmarks/individuals.py DATA [--parts accuracy recipe boxes scale] [--seeds 2]

DATA holds the folders individuals and boxes, each with train.csv and test.csv. Each measurement
has a process of its own. Times leave out imports and the download of weights, on both sides.
"""

import argparse
import copy
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import Row, alone, peak_gb, show, timed
from sklearn.metrics import adjusted_rand_score

import kagkeras
from kagkeras.individuals.catalogue import Catalogue, Gallery, unit_length
from kagkeras.tables.scores import ScoreBlocks

RECIPE_EPOCHS = 30


def at_threshold(scores: pd.DataFrame, test: pd.DataFrame, threshold: float) -> float:
    found = kagkeras.CandidateRanker(threshold=threshold).rank(ScoreBlocks.of(scores), None, 5)
    names = found.names(scores.columns.to_numpy())
    return kagkeras.metrics.map_at_5(test["individual"], names, scores.columns)


def ours(train: pd.DataFrame, test: pd.DataFrame, seed: int, file: Path) -> Row:
    model = kagkeras.IndividualMatcher(random_state=seed, verbose=0)
    row = {"seed": seed, "fit s": timed(lambda: model.fit(train)), "peak GB": peak_gb()}
    model.save(file)
    scores, known = model.predict_scores(test), test["individual"].isin(model.classes_).to_numpy()
    hindsight = pd.Series({t: at_threshold(scores, test, t) for t in np.arange(0, 1, 0.005)})
    row |= {"MAP@5": model.score(test), "threshold": model.postprocessor_.threshold}
    row |= {"best MAP@5": hindsight.max(), "best threshold": hindsight.idxmax()}
    row["top-1 of known"] = np.mean((scores.idxmax(axis=1).to_numpy() == test["individual"])[known])
    row["MAP@5, blend 1"] = copy.copy(model).set_params(blend=1).score(test)

    strangers = test[~known]
    grouped = model.group_new(strangers)
    truth = strangers["individual"][grouped.index]
    row["Rand index of groups"] = adjusted_rand_score(truth, grouped["individual"])
    first_day = strangers["group"] == strangers.groupby("individual")["group"].transform("min")
    model.enroll(strangers[first_day])
    row["MAP@5 of enrolled"] = model.score(strangers[~first_day])
    row["MAP@5 of trained, after"] = model.score(test[known])
    return row


def recipe(train: pd.DataFrame, epochs: int) -> Row:
    """ArcFace on the whole network at 224 px. The time is scaled to the recipe's 30 epochs."""
    import timm_peer
    import torch

    from kagkeras.media.images import read_square
    from kagkeras.parallel import thread_map

    numbers, names = pd.factorize(train["individual"])
    model, bf16 = timm_peer.network(0), timm_peer.trains_faster_in_bf16()
    model.centres = torch.nn.Parameter(torch.randn(len(names), model.num_features) / 50)

    def arcface(features: torch.Tensor, classes: torch.Tensor) -> torch.Tensor:
        unit = torch.nn.functional.normalize
        angles = (unit(features) @ unit(model.centres).T).clamp(-0.999, 0.999).acos()
        margins = 0.5 * torch.nn.functional.one_hot(classes, len(names))
        return torch.nn.functional.cross_entropy(25 * (angles + margins).cos(), classes)

    def draw(row: int) -> np.ndarray:
        photo = read_square(train["path"].iloc[row], timm_peer.SIZE)
        return kagkeras.RandomAffine().apply(photo, timm_peer.SIZE, np.random.default_rng(row))

    order = np.random.default_rng(0).permutation(epochs * len(train)) % len(train)
    targets = torch.from_numpy(numbers[order]).split(timm_peer.BATCH)
    seconds = timed(lambda: timm_peer.train(model, thread_map(draw, order), targets, arcface, bf16))
    return {"bf16": bf16, "epochs timed": epochs, "fit s": seconds * RECIPE_EPOCHS / epochs}


def boxes(train: pd.DataFrame, test: pd.DataFrame, seed: int) -> Row:
    model = kagkeras.BoxCropper(random_state=seed, verbose=0)
    row = {"seed": seed, "fit s": timed(lambda: model.fit(train))}
    row |= {species: model.score(rows) for species, rows in test.groupby("species")}
    return row


def scale(dimensions: int) -> Row:
    """Happywhale's size, with random embeddings, from the vectors to five candidates each."""
    rng, animals, photos, count = np.random.default_rng(0), 15_600, 51_000, 28_000
    shares = 1 / np.arange(20, animals + 20)
    owners = np.r_[:animals, rng.choice(animals, photos - animals, p=shares / shares.sum())]
    rows = pd.DataFrame({"individual": owners, "side": ""})
    vectors = unit_length(rng.standard_normal((photos + count, dimensions), np.float32))
    gallery, queries = Gallery.of(rows, vectors[:photos]), vectors[photos:].copy()
    del vectors
    catalogue, sides = Catalogue(photos=gallery, weights=gallery), np.full(count, "", object)

    def match() -> None:
        similarities = catalogue.similarities(queries, sides, 0)
        found = kagkeras.CandidateRanker(threshold=0.15).rank(similarities, None, 5)
        catalogue.closest(queries, sides, found.animals)

    return {"dimensions": dimensions, "seconds": timed(match), "peak GB": peak_gb()}


def main() -> None:
    parts = ["accuracy", "recipe", "boxes", "scale"]
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--recipe-epochs", type=int, default=2)
    parser.add_argument("--model", type=Path, help="where to keep the fitted matcher")
    args = parser.parse_args()

    def tables(name: str) -> list[pd.DataFrame]:
        return [kagkeras.read_table(args.data / name / f"{p}.csv") for p in ("train", "test")]

    (train, test), seeds = tables("individuals"), range(args.seeds)
    with tempfile.TemporaryDirectory() as folder:
        file = args.model or Path(folder, "matcher.kagkeras")
        if "accuracy" in args.parts:
            show("kagkeras", pd.DataFrame([alone(ours, train, test, s, file) for s in seeds]).T)
        if "recipe" in args.parts:
            show("The recipe in PyTorch", [alone(recipe, train, args.recipe_epochs)])
    if "boxes" in args.parts:
        show("BoxCropper: mean IoU", [alone(boxes, *tables("boxes"), seed) for seed in seeds])
    if "scale" in args.parts:
        show("Matching at Happywhale's size", [alone(scale, size) for size in (896, 2048)])


if __name__ == "__main__":
    main()
