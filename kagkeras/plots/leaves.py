"""Figures for `kagkeras.NoisyLeafClassifier`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import cv2
import numpy as np
import pandas as pd

from kagkeras.errors import InputError
from kagkeras.media.images import central_square, read_image, reading_size, resize
from kagkeras.plots.drawing import Figure, grid, new_figure, plain, thumbnail
from kagkeras.runtime.engine import make_engine
from kagkeras.tables.checking import as_table

_MOST_CLASSES, _MAP_SIDE = 25, 28


def confusion(truth: Any, predictions: Any) -> Figure:
    """The confusion matrix. Of many classes, it shows those that are confused most."""
    true, found = (np.asarray(values, object) for values in (truth, predictions))
    if true.shape != found.shape or true.ndim != 1 or not pd.notna(found).any():
        raise InputError("truth and predictions must hold the same number of labels.")
    codes, labels = pd.factorize(np.stack([true, found])[:, pd.notna(found)].ravel())
    true, found = labels.astype(str)[codes].reshape(2, -1)
    names, wrong = np.union1d(true, found), pd.Series(np.r_[true, found][np.tile(true != found, 2)])
    worst = wrong.value_counts().reindex(names, fill_value=0).nlargest(_MOST_CLASSES)
    shown = sorted(worst.index)
    counts = pd.crosstab(true, found).reindex(index=shown, columns=shown, fill_value=0).to_numpy()
    totals = pd.Series(true).value_counts().reindex(shown, fill_value=1).to_numpy()
    side, shares = 2.8 + 0.4 * len(shown), counts / totals[:, None]
    figure = new_figure(side + 1, side)
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for row, place in zip(*np.nonzero(counts), strict=True):
        colour = "white" if shares[row, place] > 0.6 else "black"
        axes.text(place, row, str(counts[row, place]), ha="center", va="center", color=colour)
    axes.set_xticks(range(len(shown)), map(plain, shown), rotation=35, ha="right")
    axes.set_yticks(range(len(shown)), map(plain, shown))
    more = f" ({len(shown)} of {len(names)} classes)" * (len(shown) < len(names))
    axes.set(xlabel=f"predicted{more}", ylabel="given label")
    return figure


def doubtful_labels(issues: pd.DataFrame, count: int = 12) -> Figure:
    """The first photos of a classifier's ``label_issues_``, with given and suggested class."""
    return grid(
        [
            (
                partial(thumbnail, row.path),
                f"given {plain(row.label, 22)}\nlooks like {plain(row.suggested, 18)}\n"
                f"doubt {float(row.score):.2f}",
            )
            for row in issues[:count].itertuples()
        ],
        4,
    )


def activation_maps(model: Any, X: Any, count: int = 12) -> Figure:
    """The first photos of ``X``, lit where the evidence for the predicted class lies."""
    table, paint = as_table(X, model._lead()._suffixes)[:count], evidence_painter(model)
    if paint is None:
        raise InputError("This model's backbone gives a vector, so there is no map to show.")
    pairs = zip(table["path"], model.predict(table), strict=True)
    return grid([(partial(paint, path, label), plain(label)) for path, label in pairs], 4)


def evidence_painter(model: Any) -> Callable[[str, Any], np.ndarray] | None:
    """From a path and a class to the photo with its activation map. Ensembles show one member."""
    from kagkeras.leaves.network import evidence_maps

    member = model._lead()._panel.members[0]
    if (reader := evidence_maps(member._model, _MAP_SIDE)) is None:
        return None
    engine = make_engine(reader, precision=member.precision, batch_size=1)
    size = engine.input_shape[0]

    def paint(path: str, label: Any) -> np.ndarray:
        pixels = central_square(read_image(path, at_least=reading_size(size)), member.centre_crop)
        maps = next(engine.run([resize(pixels, size, size)]))
        heat = maps @ np.array([name == label for name in member.classes_], np.float32)
        # By quantiles, since padding leaves a few extreme values in the corners.
        low, high = np.quantile(heat, [0.5, 0.97])
        heat, shown = (heat - low) / max(high - low, 1e-9), resize(pixels, 224, 224)
        heat = cv2.resize(heat.clip(0, 1), (224, 224), interpolation=cv2.INTER_CUBIC).clip(0, 1)
        colours = cv2.applyColorMap((255 * heat).astype(np.uint8), cv2.COLORMAP_INFERNO)[..., ::-1]
        return cv2.addWeighted(shown, 0.5, colours, 0.5, 0)

    return paint
