"""Figures for `kagkeras.IndividualMatcher` and `kagkeras.BoxCropper`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import pandas as pd

from kagkeras.individuals.calibration import at_blend
from kagkeras.individuals.columns import EDGES, as_box, read_boxes
from kagkeras.media.images import upright_size
from kagkeras.plots.drawing import BLUE, GREY, ORANGE, Figure, grid, new_figure, plain, thumbnail
from kagkeras.tables.checking import as_table


class Match(NamedTuple):
    """A candidate. ``"new_individual"`` has no picture."""

    name: Any
    score: float
    picture: Callable[[], np.ndarray] | None


def candidates(model: Any, X: Any, k: int = 5, count: int = 6) -> Figure:
    """The first photos of ``X``, each beside the closest photo of its ``k`` candidates."""
    table, cells = as_table(X, model._lead()._suffixes)[:count], list[Any]()
    for path, (query, matches) in zip(table["path"], line_ups(model, table, k), strict=True):
        blank = partial(np.full, (1, 1, 3), 235, np.uint8)
        row = [(m.picture or blank, f"{plain(m.name, 22)}\n{m.score:.2f}") for m in matches]
        cells += [(query, plain(Path(path).name, 24)), *row, *[None] * (k - len(row))]
    return grid(cells, k + 1)


def line_ups(model: Any, table: pd.DataFrame, k: int) -> list[tuple[Any, list[Match]]]:
    """For each row, a function that gives its picture, and its candidates."""
    lead, table = model._lead(), table.reset_index(drop=True)
    top, known = model.predict_top(table, k).dropna(subset="score"), lead.catalogue_.photos.rows
    known = known[known["path"].isin(top["closest"])]
    boxes = dict(
        zip(
            zip(known["path"], known["individual"], strict=True),
            known[list(EDGES)].to_numpy(float),
            strict=True,
        )
    )
    rows = [
        (partial(thumbnail, *photo), list[Match]()) for photo in lead._photos(lead._describe(table))
    ]
    for row, name, score, path in top[["individual", "score", "closest"]].itertuples():
        picture = partial(thumbnail, path, as_box(boxes[path, name])) if pd.notna(path) else None
        rows[row][1].append(Match(name, score, picture))
    return rows


def known_against_new(model: Any, X: Any = None) -> Figure:
    """How the threshold trades known animals for new ones.

    It is measured on the labelled table ``X``, or else on the photos that set the threshold.
    """
    lead = model._lead()
    ranker, trials = lead.postprocessor_, at_blend(lead.learned_["trials"], lead.blend)
    if X is not None:
        table = lead._labelled(X, None)
        trials = ranker.trials(lead._scores(table), table)
    new, best = trials["new"].to_numpy(bool), trials["score_1"].to_numpy()
    levels = np.linspace(np.min([*best, ranker.threshold]) - 0.02, 1, 300)
    figure = new_figure(7, 3.8)
    axes = figure.subplots()
    if (~new).any():
        right = np.sort(best[~new & (trials["rank"] == 1).to_numpy()])
        shares = (len(right) - np.searchsorted(right, levels)) / (~new).sum()
        axes.plot(levels, shares, color=BLUE, label=f"known animals named rightly ({(~new).sum()})")
    if new.any():
        shares = np.searchsorted(np.sort(best[new]), levels) / new.sum()
        axes.plot(levels, shares, color=ORANGE, label=f"new animals called new ({new.sum()})")
    axes.axvline(ranker.threshold, color=GREY, ls="--", label=f"threshold {ranker.threshold:.2f}")
    axes.set(xlabel="threshold", ylabel="share of photos", ylim=(0, 1.02))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=3, frameon=False, fontsize=9)
    return figure


def boxes(table: pd.DataFrame, prefix: str = "", count: int = 12) -> Figure:
    """The first photos of a table, such as a cropper's ``transform`` gives, with their boxes."""

    def boxed(path: str, box: np.ndarray) -> np.ndarray:
        pixels = thumbnail(path, side=400).copy()
        if not np.isnan(box).any():
            corners = np.rint(box * pixels.shape[1] / upright_size(path)[0]).astype(int).tolist()
            cv2.rectangle(pixels, corners[:2], corners[2:], (255, 210, 0), 1 + len(pixels) // 150)
        return pixels

    rows = zip(table["path"][:count], read_boxes(table[:count], prefix), strict=True)
    return grid([(partial(boxed, path, box), plain(Path(path).name, 24)) for path, box in rows], 4)
