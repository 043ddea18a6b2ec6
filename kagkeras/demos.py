"""Each job from start to finish, on generated data."""

import tempfile
from pathlib import Path

import kagkeras


def leaves(photos: int, backbone: str | None) -> None:
    """Train with a fifth of the labels flipped, and show what the model makes of them."""
    with tempfile.TemporaryDirectory(prefix="kagkeras-demo-") as folder:
        print(f"Drawing {photos} leaves to train on, a fifth of them wrongly labelled.", flush=True)
        train = kagkeras.datasets.make_leaves(folder, photos, noise=0.2, random_state=0)
        test = kagkeras.datasets.make_leaves(folder, -(-photos // 2), random_state=1)
        model = kagkeras.NoisyLeafClassifier(random_state=0)
        if backbone:
            model.set_params(backbone=backbone)
        model.fit(train)
        print(f"\nAccuracy on {len(test)} held-out photos: {model.score(test):.3f}")

    issues = model.label_issues_.join(train["true_label"])
    wrong = issues["label"] != issues["true_label"]
    print(
        f"It doubts {issues['flagged'].sum()} labels, and {(issues['flagged'] & wrong).sum()} of "
        f"those are among the {wrong.sum()} that were flipped. The most doubtful:\n"
    )
    top = issues.head(10).assign(path=lambda rows: [Path(path).name for path in rows["path"]])
    print(top.to_string(index=False, float_format="{:.3f}".format))
