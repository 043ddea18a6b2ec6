"""The review page of a leaf classifier: doubtful labels, or the least certain answers."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kagkeras.parallel import thread_map
from kagkeras.paths import absolute
from kagkeras.plots.drawing import bars, thumbnail
from kagkeras.plots.leaves import confusion, evidence_painter
from kagkeras.report.page import Card, Page, counted, picture, values_of
from kagkeras.tables.checking import class_numbers

_CHOICES = 6


def review(model: Any, table: pd.DataFrame, most: int) -> Page:
    labelled = "label" in table
    table = model._labelled(table, None) if labelled else table
    found = _verdicts(model, table.reset_index(drop=True)).dropna(subset="doubt")
    files, paint = table["path"].map(absolute).reset_index(drop=True), evidence_painter(model)
    shown, places = (
        found[~files[found.index].duplicated()].nlargest(most, "doubt"),
        files.groupby(files).indices,
    )

    def card(pair: tuple[Any, dict[str, Any]]) -> Card:
        row, values = pair
        pictures = [picture(partial(thumbnail, row.path))]
        if paint:
            evidence = partial(paint, row.path, row.suggested)
            pictures.append(picture(evidence, f"evidence for {row.suggested}"))
        offered = [row.suggested, *([row.label] if labelled else []), row.second]
        if len(model.classes_) <= _CHOICES:
            offered = model.classes_.tolist() + offered
        return Card(
            title=Path(row.path).name,
            note=f"given {row.label}, looks like {row.suggested}; doubt {row.doubt:.2f}"
            if labelled
            else f"{row.suggested}, with probability {1 - row.doubt:.2f}",
            values=values,
            pictures=pictures,
            choices=list(dict.fromkeys(map(str, offered))),
            chosen=[str(row.suggested)],
            rows=places[files[row.Index]].tolist() if labelled else [],
        )

    pairs = zip(shown.itertuples(), values_of(table.iloc[shown.index]), strict=True)
    facts, figures = [counted(len(found), "photo")], []
    if labelled and len(found):
        agreed = (found["label"] == found["suggested"]).mean()
        facts.append(f"{agreed:.1%} look like their label")
        caption = "Given against predicted class. Training photos are judged out of fold."
        figures.append((caption, confusion(found["label"], found["suggested"])))
    elif len(found):
        counts = found["suggested"].value_counts().to_frame()
        figures.append(("Photos by predicted class.", bars(counts, "photos")))
    return Page(
        title="Leaves: " + ("doubtful labels" if labelled else "uncertain answers"),
        facts=facts,
        figures=figures,
        guide="Accept the highlighted class, or choose the right one. The download is a table for "
        + ("fit: all rows, with your changes." if labelled else "fit, of the photos you reviewed."),
        cards=list(thread_map(card, pairs)),
        table=table if labelled else table[:0].assign(label=None),
        label="label",
        names=model.classes_,
    )


def _verdicts(model: Any, table: pd.DataFrame) -> pd.DataFrame:
    """The network has learned its training labels, so for those ``label_issues_`` speaks."""
    found = table.filter(["path", "label"]).assign(suggested=None, second=None, doubt=np.nan)
    if "label" in table:
        trained = model.label_issues_.assign(file=model.label_issues_["path"].map(absolute))
        trained = (
            trained.drop_duplicates(["file", "label"]).astype(object).set_index(["file", "label"])
        )
        known = trained.reindex([table["path"].map(absolute), table["label"].astype(object)])
        found["suggested"] = found["second"] = pd.array(known["suggested"], object)
        found["doubt"] = known["score"].to_numpy(float)
    if (new := found["doubt"].isna().to_numpy()).any():
        shares = model.predict_proba(table[new])
        first, second = np.argsort(-shares, axis=1, kind="stable")[:, :2].T
        given = first
        if "label" in table:
            given = class_numbers(table["label"][new], model.classes_, allow_new=True)
        found.loc[new, "suggested"] = model.classes_[first].astype(object)
        found.loc[new, "second"] = model.classes_[second].astype(object)
        found.loc[new, "doubt"] = 1 - shares[np.arange(len(shares)), given] * (given >= 0)
    return found
