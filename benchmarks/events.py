"""FrameEventDetector at its defaults, beside the published recipe in PyTorch.

    python benchmarks/events.py DATA [--parts accuracy ablation recipe metric memory]

DATA holds the folders events, football and dfl. Each measurement has a process of its own. Times
leave out imports and the download of weights, on both sides.
"""

import argparse
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
import pandas as pd
from measuring import Row, alone, peak_gb, show, timed

import kagkeras

TOLERANCES = [0.05, 0.085, 0.12]
RECIPE_EPOCHS = 20
PLAIN = {"temporal": None, "soft_targets": False}
ABLATION = {"one colour frame": {**PLAIN, "colour": True}, "three grey frames": PLAIN}


def ours(train: pd.DataFrame, test: pd.DataFrame, seed: int, params: dict[str, Any]) -> Row:
    model = kagkeras.FrameEventDetector(
        tolerances=TOLERANCES, random_state=seed, verbose=0, **params
    )
    row = {"seed": seed, "fit s": timed(lambda: model.fit(train)), "peak GB": peak_gb()}
    scores = model.predict_scores(test)
    peaks, events = model.postprocessor_.peaks(scores), model.postprocess(scores)
    row["mAP"] = kagkeras.metrics.event_average_precision(test, peaks, TOLERANCES)
    pairs = events.merge(test.astype({"time": float}), on=["path", "event"])
    close = pairs[(pairs["time_x"] - pairs["time_y"]).abs() < np.median(TOLERANCES)]
    hits = len(close.drop_duplicates(["path", "event", "time_y"]))
    return row | {"precision": hits / len(events), "recall": hits / len(test)}


def grey_stacks(path: str) -> Iterator[np.ndarray]:
    """Three consecutive grey frames at a time, as the solution reads them."""
    capture, window = cv2.VideoCapture(path), []
    while (frame := capture.read()[1]) is not None:
        grey = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
        window = [*(window or [grey] * 3)[1:], grey]
        yield cv2.merge(window)


def recipe(train: pd.DataFrame, epochs: int) -> Row:
    """The whole network on event frames and every tenth other. Scaled to the recipe's 20 epochs."""
    import timm_peer
    import torch

    from kagkeras.parallel import thread_map

    kinds, names = pd.factorize(train["event"])
    stacks, labels = [], []
    for path, rows in train.assign(kind=kinds).groupby("path"):
        rate = cv2.VideoCapture(path).get(cv2.CAP_PROP_FPS)
        events = dict(zip((rows["time"].astype(float) * rate).round(), rows["kind"], strict=True))
        for number, stack in enumerate(grey_stacks(path)):
            if number in events or not number % 10:
                stacks.append(stack)
                labels.append(events.get(number, len(names)))

    def draw(row: int) -> np.ndarray:
        return kagkeras.RandomAffine().apply(
            stacks[row], stacks[0].shape[:2], np.random.default_rng(row)
        )

    model, bf16 = timm_peer.network(len(names) + 1), timm_peer.trains_faster_in_bf16()
    order = np.random.default_rng(0).permutation(epochs * len(stacks)) % len(stacks)
    targets = torch.eye(len(names) + 1)[np.array(labels)[order]].split(timm_peer.BATCH)
    loss = torch.nn.functional.binary_cross_entropy_with_logits
    seconds = timed(lambda: timm_peer.train(model, thread_map(draw, order), targets, loss, bf16))
    return {"frames an epoch": len(stacks), "bf16": bf16, "fit s": seconds * RECIPE_EPOCHS / epochs}


def quick_model(video: str, file: Path) -> None:
    """The default networks at this video's size, hardly trained: only their speed is of use."""
    rows = {"path": video, "time": [0, 0.2, 0.4], "event": ["start", "play", "end"]}
    temporal = kagkeras.TemporalNetwork(batches=1, views=1)
    model = kagkeras.FrameEventDetector(epochs=1, temporal=temporal, verbose=0)
    model.fit(pd.DataFrame(rows)).save(file)


def metric(folder: Path) -> Row:
    cases, gaps = json.loads((folder / "metric_cases.json").read_text()), []
    limits, columns = cases["tolerances"], ["path", "time", "event", "score"]
    for case in cases["cases"]:
        truth = pd.DataFrame(case["solution"], columns=columns[:3])
        found = pd.DataFrame(case["submission"], columns=columns)
        expected = case.get("score_if_unpredicted_class_counts_as_zero", case["expected_score"])
        gaps.append(abs(kagkeras.metrics.event_average_precision(truth, found, limits) - expected))
    truth, rng = kagkeras.events.read_dfl(folder / "train.csv"), np.random.default_rng(0)
    found = truth[truth["event"].isin(limits)].sample(100_000, replace=True, random_state=0)
    found = found.assign(
        time=found["time"] + rng.normal(0, 0.5, len(found)), score=rng.random(len(found))
    )
    seconds = timed(lambda: kagkeras.metrics.event_average_precision(truth, found, limits), 3)
    return {"largest gap to the official cases": max(gaps), "100,000 predictions, s": seconds}


def looped(video: str, minutes: float, file: Path) -> str:
    """The video's packets over and over, without encoding them again."""
    with av.open(str(file), "w") as out:
        with av.open(video) as source:
            stream, length = out.add_stream_from_template(source.streams.video[0]), source.duration
        for turn in range(round(minutes * 60 * av.time_base / length)):
            with av.open(video) as source:
                packets = [packet for packet in source.demux(video=0) if packet.size]
                stamps = sorted(packet.pts for packet in packets)
                shift = turn * (2 * stamps[-1] - stamps[-2] - stamps[0]) - stamps[0]
                for packet in packets:
                    packet.pts, packet.dts, packet.stream = (
                        packet.pts + shift,
                        packet.dts + shift,
                        stream,
                    )
                    out.mux(packet)
    return str(file)


def memory(file: Path, video: str, every: int) -> Row:
    model = kagkeras.load(file).set_params(every=every)
    scores = []
    seconds = timed(lambda: scores.append(model.predict_scores(video)))
    model.postprocess(scores[0])
    return {"frames": len(scores[0]), "seconds": seconds, "peak GB": peak_gb()}


def main() -> None:
    parts = ["accuracy", "ablation", "recipe", "metric", "memory"]
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--recipe-epochs", type=int, default=2)
    parser.add_argument("--memory-every", type=int, default=200, help="the detector's `every`")
    args = parser.parse_args()
    train, test = (kagkeras.read_table(args.data / f"events/{p}.csv") for p in ("train", "test"))
    if "accuracy" in args.parts:
        show("kagkeras", [alone(ours, train, test, seed, {}) for seed in range(args.seeds)])
    if "ablation" in args.parts:
        show("Ablation", {name: alone(ours, train, test, 0, p) for name, p in ABLATION.items()})
    if "recipe" in args.parts:
        show("The recipe in PyTorch", [alone(recipe, train, args.recipe_epochs)])
    if "metric" in args.parts:
        show("The metric", [alone(metric, args.data / "dfl")])
    match = str(args.data / "football/broadcast_720p_15s.mp4")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "model.kagkeras")
        if "memory" in args.parts:
            alone(quick_model, match, file)
            alone(memory, file, match, args.memory_every)  # compiling takes the most memory
            videos = [looped(match, minutes, Path(folder, f"{minutes}.mp4")) for minutes in (2, 90)]
            show("Memory at 720p", [alone(memory, file, v, args.memory_every) for v in videos])


if __name__ == "__main__":
    main()
