"""What the figures share."""

import io
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib.figure
import numpy as np
import pandas as pd

from kagkeras.errors import InputError, MediaError
from kagkeras.media.images import Box, read_image, resize

# From Okabe and Ito's palette, which most colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, GREY = "#0072b2", "#d55e00", "#009e73", "#777777"
MOST_BARS = 40


class Figure(matplotlib.figure.Figure):
    """One that a notebook shows without pyplot."""

    def _repr_png_(self) -> bytes:
        self.savefig(stream := io.BytesIO(), format="png")
        return stream.getvalue()


def new_figure(width: float, height: float) -> Figure:
    return Figure((width, height), layout="constrained")


def plain(value: Any, most: int = 32) -> str:
    """A user's text, shortened, and such that Matplotlib doesn't take it for a formula."""
    text = re.sub(r"[\x00-\x1f\ud800-\udfff]", " ", str(value))
    return (text if len(text) <= most else f"{text[: most - 1]}…").replace("$", r"\$")


def thumbnail(path: str, box: Box | None = None, side: int = 256) -> np.ndarray:
    """The photo, or its box, with no side longer than ``side``."""
    pixels = read_image(path, at_least=side, box=box)
    scale = min(1, side / max(pixels.shape[:2]))
    return resize(pixels, *(max(1, round(length * scale)) for length in pixels.shape[:2]))


def grid(cells: Sequence[tuple[Callable[[], np.ndarray], str] | None], columns: int) -> Figure:
    """Pictures with titles. A file that has gone leaves its reason in place of its picture."""
    if not cells:
        raise InputError("There is nothing to draw.")
    columns = min(columns, len(cells))
    rows = math.ceil(len(cells) / columns)
    figure = new_figure(2.2 * columns, 2.3 * rows)
    for number, cell in enumerate(cells):
        if cell is not None:
            axes = figure.add_subplot(rows, columns, number + 1)
            axes.set_axis_off()
            axes.set_title(cell[1], fontsize=9)
            try:
                axes.imshow(cell[0]())
            except MediaError as error:
                axes.text(0.5, 0.5, plain(error.reason), ha="center", color=GREY)
    return figure


def bars(table: pd.DataFrame, unit: str) -> Figure:
    """A group of bars for each of the first rows, and a colour for each column."""
    shown, height = table[:MOST_BARS], 0.8 / table.shape[1]
    figure = new_figure(7, 1.2 + (0.12 + 0.11 * table.shape[1]) * len(shown))
    axes, places = figure.subplots(), np.arange(len(shown))
    for number, (name, values) in enumerate(shown.items()):
        offset = (number + 0.5) * height - 0.4
        axes.barh(places + offset, values, height, color=(BLUE, ORANGE)[number], label=name)
    axes.set_yticks(places, map(plain, shown.index))
    more = f" ({len(shown)} of {len(table)} shown)" * (len(shown) < len(table))
    axes.set(xlabel=unit + more, ylim=(max(len(shown), 1) - 0.5, -0.5))
    axes.spines[["top", "right"]].set_visible(False)
    if table.shape[1] > 1:
        figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure
