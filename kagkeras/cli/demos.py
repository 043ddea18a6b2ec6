"""Each job from start to finish, on generated data."""

import tempfile
from pathlib import Path
from typing import Any

import kagkeras


def leaves(backbone: str | None, photos: int = 480) -> None:
    """Train with a fifth of the labels flipped, and show what the model makes of them."""
    with tempfile.TemporaryDirectory(prefix="kagkeras-demo-") as folder:
        print(f"Drawing {photos} leaves to train on, a fifth of them wrongly labelled.", flush=True)
        train = kagkeras.datasets.make_leaves(folder, photos, noise=0.2, random_state=0)
        test = kagkeras.datasets.make_leaves(folder, -(-photos // 2), random_state=1)
        model = kagkeras.NoisyLeafClassifier(**_params(backbone)).fit(train)
        print(f"\nAccuracy on {len(test)} held-out photos: {model.score(test):.3f}")

    issues = model.label_issues_.join(train["true_label"])
    wrong = issues["label"] != issues["true_label"]
    print(
        f"It doubts {issues['flagged'].sum()} labels, and {(issues['flagged'] & wrong).sum()} of "
        f"those are among the {wrong.sum()} that were flipped. The most doubtful:\n"
    )
    top = issues.head(10).assign(path=lambda rows: [Path(path).name for path in rows["path"]])
    print(top.to_string(index=False, float_format="{:.3f}".format))


def birds(backbone: str | None, recordings: int = 60) -> None:
    """Train on recordings labelled as a whole, then find the same species in a soundscape."""
    with tempfile.TemporaryDirectory(prefix="kagkeras-demo-") as folder:
        print(f"Synthesising {recordings} recordings of four species to train on.", flush=True)
        train = kagkeras.datasets.make_birdsong(folder, recordings, random_state=0)
        truth = kagkeras.datasets.make_soundscape(folder, 240, random_state=1)
        model = kagkeras.BirdCallDetector(exhaustive=True, epochs=10, **_params(backbone))
        model.set_params(postprocessor__merge=True).fit(train)
        print(f"\nRow-wise F1 on a new soundscape of four minutes: {model.score(truth):.3f}")
        found = model.predict(truth["path"])

    print("The species sing in turns, for about 15 s in every 30. It hears:\n")
    columns = ["start", "end", "label", "score"]
    print(found[columns].to_string(index=False, float_format="{:.2f}".format))


def individuals(backbone: str | None, photos: int = 320) -> None:
    """Learn a catalogue of spotted fish, then match new photos, some of fish never seen."""
    with tempfile.TemporaryDirectory(prefix="kagkeras-demo-") as folder:
        known = max(2, photos // 8)
        print(f"Drawing 8 photos each of {known} spotted fish to train on.", flush=True)
        train = kagkeras.datasets.make_individuals(folder, known, 8, random_state=0)
        test = kagkeras.datasets.make_individuals(folder, known + known // 4, 2, random_state=1)
        small = {"image_size": 96, "epochs": 20, **_params(backbone)}
        model = kagkeras.IndividualMatcher(**small).fit(train)
        print(f"\nMAP@5 on {len(test)} new photos, a fifth of new fish: {model.score(test):.3f}")
        shown = test.iloc[[0, 2, -1]]
        top = model.predict_top(shown, k=3).assign(truth=shown["individual"])

    print("The candidates for two known fish and a new one:\n")
    columns = ["truth", "rank", "individual", "score"]
    print(top[columns].to_string(index=False, float_format="{:.2f}".format))


def events(backbone: str | None, videos: int = 16) -> None:
    """Learn when a ball hits the floor or a wall, then find those moments in new videos."""
    with tempfile.TemporaryDirectory(prefix="kagkeras-demo-") as folder:
        print(f"Filming a bouncing ball in {videos} short videos to train on.", flush=True)
        train = kagkeras.datasets.make_bounces(folder, videos, random_state=0)
        test = kagkeras.datasets.make_bounces(folder, -(-videos // 2), random_state=1)
        small = {"tolerances": [0.05, 0.1], "epochs": 4, **_params(backbone)}
        model = kagkeras.FrameEventDetector(**small).fit(train)
        print(f"\nMean average precision on new videos: {model.score(test):.3f}")
        truth = test[test["path"] == test["path"][0]]
        found = model.predict(truth)

    for title, table in (("What happens in the first", truth), ("What it finds", found)):
        print(f"\n{title}:\n{table.drop(columns='path').round(2).to_string(index=False)}")


def _params(backbone: str | None) -> dict[str, Any]:
    return {"random_state": 0, **({"backbone": backbone} if backbone else {})}
