"""The review page of a cropper: its least certain boxes, which can be drawn anew."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kagkeras.individuals.columns import box_columns, has_box_columns, read_boxes
from kagkeras.individuals.metric import box_iou
from kagkeras.media.images import upright_size
from kagkeras.parallel import thread_map
from kagkeras.plots.drawing import thumbnail
from kagkeras.report.page import Card, Page, counted, picture, values_of


def review(model: Any, table: pd.DataFrame, most: int) -> Page:
    names, found = box_columns(model.prefix), model._detect(list(table["path"]))
    given = read_boxes(table, model.prefix if has_box_columns(table, model.prefix) else "")
    read, boxed = ~np.isnan(found[:, 4]), ~np.isnan(given[:, 0])
    overlaps, facts = np.full(len(table), np.nan), [counted(read.sum(), "photo")]
    if (both := read & boxed).any():
        overlaps[both] = np.nan_to_num(box_iou(given[both], found[both, :4]))
        facts.append(f"mean overlap (IoU) with the given boxes: {overlaps[both].mean():.2f}")
    quality = np.where(boxed, overlaps, found[:, 4])
    places = np.flatnonzero(read)[np.argsort(quality[read], kind="stable")[:most]]
    rows = table.assign(**dict(zip(names, found[:, :4].T, strict=True)))

    def card(pair: tuple[int, dict[str, Any]]) -> Card:
        place, values = pair
        overlap = f"; overlap with the given box {overlaps[place]:.2f}" * bool(boxed[place])
        return Card(
            title=Path(values["path"]).name,
            note=f"confidence {found[place, 4]:.2f}{overlap}",
            values=values,
            pictures=[picture(partial(thumbnail, values["path"], side=480))],
            size=upright_size(values["path"]),
        )

    return Page(
        title="Boxes: the least certain",
        facts=facts,
        figures=[],
        guide="Accept the box, or drag a new one. The download is a table for fit, of the photos "
        "that you reviewed.",
        cards=list(thread_map(card, zip(places, values_of(rows.iloc[places]), strict=True))),
        table=rows[:0],
        label=None,
        box=names,
    )
