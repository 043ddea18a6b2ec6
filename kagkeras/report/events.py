"""The review page of an event detector: timelines, and the frames around each event."""

from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kagkeras.events.labels import END, NONE, START, inside, is_event, labels_by_video
from kagkeras.events.metric import tolerances_by_class
from kagkeras.media.video import pictures_at
from kagkeras.parallel import thread_map
from kagkeras.plots.events import timeline, times_around
from kagkeras.report.page import Card, Page, counted, picture, values_of

_TIMELINES, _CHOICES, _HEIGHT = 4, 10, 160


def review(model: Any, table: pd.DataFrame, most: int) -> Page:
    labelled = "event" in table
    table = (model._labelled(table, None) if labelled else table).reset_index(drop=True)
    scores = model.predict_scores(table).dropna()
    found, videos = model.postprocess(scores), scores.index.unique("path")
    limits = map(np.median, tolerances_by_class(model.tolerances, model.classes_))
    tolerance = dict(zip(model.classes_.tolist(), limits, strict=True))
    facts = [
        f"{counted(len(videos), 'video')}, {counted(len(scores), 'frame')}",
        f"{counted(len(found), 'event')} found",
    ]
    events = found.assign(row=-1, worth=1 - found["score"], note="found")
    if labelled:
        events = _against_labels(
            events, table[table["path"].isin(videos)], tolerance, model.classes_
        )
        kinds = events["note"].value_counts()
        facts += [f"{count:,} {note}" for note, count in kinds.items()]
    events = events.sort_values(["path", "time"], ignore_index=True)
    gaps = [events.groupby("path")["time"].diff(side).abs() for side in (1, -1)]
    # The frames span the tolerance, but stop short of the next event.
    steps = np.fmin(events["event"].map(tolerance).astype(float) / 2, np.fmin(*gaps) / 5)
    events["step"] = (
        np.maximum(1, np.floor(steps.fillna(0) * model.frame_rate_)) / model.frame_rate_
    )
    shown = events.sort_values("worth", ascending=False, kind="stable")[:most]
    own = table.filter(["path", model.group_column]).drop_duplicates("path")
    added = shown[["path", "time", "event"]].merge(own, "left", on="path")
    given = values_of(table.iloc[shown["row"].clip(0)])

    def card(parts: tuple[Any, dict[str, Any], dict[str, Any]]) -> Card:
        event, values = parts[0], parts[2] if parts[0].row >= 0 else parts[1]
        times = times_around(event.time, event.step)
        frames = cache(partial(pictures_at, event.path, times, _HEIGHT))
        edges = {START: max(0, times[0] - event.step / 2), END: times[-1] + event.step / 2}
        return Card(
            title=f"{Path(event.path).name}, {event.time:.2f} s",
            note=f"{event.event}: {event.note}"
            + (f", score {event.score:.2f}" if pd.notna(event.score) else ""),
            values=values | {"time": times[2]},
            pictures=[
                picture(partial(lambda n: frames()[n], n), f"{time:.2f} s", sets={"time": time})
                for n, time in enumerate(times)
            ],
            choices=list(map(str, model.classes_)) if len(model.classes_) <= _CHOICES else [],
            chosen=[str(event.event)],
            rows=[event.row] * (event.row >= 0),
            # Without these, the rest of the video would count as labelled, and as empty.
            extra=[]
            if labelled
            else [values | {"event": word, "time": round(t, 4)} for word, t in edges.items()],
        )

    busiest = [*shown.groupby("path")["worth"].sum().nlargest(_TIMELINES).index] or videos[:1]
    truth = table if labelled else None
    return Page(
        title="Events: moments to check",
        facts=facts,
        figures=[
            ("Each class's score in time.", timeline(scores, found, truth, p)) for p in busiest
        ],
        guide="Accept the event, or click the right frame or class. The download is a table for fit"
        + (": all rows, with your changes." if labelled else ", of the moments that you reviewed."),
        cards=list(thread_map(card, zip(shown.itertuples(), values_of(added), given, strict=True))),
        table=table if labelled else added[:0],
        label="event",
        names=model.classes_,
        emptied=NONE,
        reject="Nothing happens",
    )


def _against_labels(
    found: pd.DataFrame, table: pd.DataFrame, tolerance: dict[Any, Any], classes: np.ndarray
) -> pd.DataFrame:
    """The labelled events, each with its detection's score, and the unlabelled detections."""
    true = table[is_event(table)][["path", "time", "event"]].assign(score=np.nan)
    alarms, places = np.zeros(len(found), bool), found.groupby("path").indices
    for path, labels in labels_by_video(table, classes).items():
        rows = places.get(path, np.array([], int))
        alarms[rows] = inside(found["time"].to_numpy()[rows], labels.intervals)
    times, values, hits = (
        found["time"].to_numpy(),
        found["score"].to_numpy(),
        true["score"].to_numpy().copy(),
    )
    wanted, labelled = true.groupby(["path", "event"]).indices, true["time"].to_numpy()
    for key, rows in found.groupby(["path", "event"]).indices.items():
        own = wanted.get(key, np.array([], int))
        for row in rows[np.argsort(-values[rows], kind="stable")] if len(own) else []:
            gaps = np.where(np.isnan(hits[own]), np.abs(labelled[own] - times[row]), np.inf)
            if gaps.min() < tolerance[key[1]]:
                hits[own[gaps.argmin()]], alarms[row] = values[row], False
    missed = np.isnan(hits)
    true = true.assign(
        score=hits,
        row=true.index,
        worth=np.where(missed, 1.5, 1 - hits),
        note=np.where(missed, "labelled, but not found", "labelled and found"),
    )
    unlabelled = found[alarms].assign(worth=1 + values[alarms], note="found, but not labelled")
    return pd.concat([true.astype({"event": object}), unlabelled], ignore_index=True)
