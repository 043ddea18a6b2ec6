"""The review page of a call detector: rows of five seconds to look at and listen to."""

import io
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
import pandas as pd

from kagkeras.birds.labels import NOCALL, judge
from kagkeras.birds.metric import f1_by_row
from kagkeras.errors import some
from kagkeras.media.audio import AudioReader
from kagkeras.parallel import thread_map
from kagkeras.plots.birds import HIGHEST, RATE, loudness, precision_recall
from kagkeras.plots.drawing import bars
from kagkeras.report.page import Card, Page, counted, data_address, picture, values_of

_CHOICES = 3
_HEIGHT, _WIDTH = 192, 480
_LOUDEST_GAIN = 100


def review(model: Any, table: pd.DataFrame, most: int) -> Page:
    scores = model.predict_scores(table).dropna()
    heard = model.postprocessor_.heard(scores, table)
    values, found, classes = scores.to_numpy(), heard.to_numpy(bool), scores.columns
    spans = scores.index.to_frame(index=False)
    seconds = (spans["end"] - spans["start"]).sum()
    facts = [
        f"{counted(spans['path'].nunique(), 'recording')}, {_clock(seconds)} in all",
        f"{counted(found.sum(), 'detection')} of {found.any(axis=0).sum()} species",
    ]
    counts = pd.Series(found.sum(axis=0), classes).sort_values(ascending=False)
    figures = [("Detections by species.", bars(counts[counts > 0].to_frame(), "rows of 5 s"))]
    notes: dict[int, str] = {}
    if "label" in table and len(scores):
        table = table[table["path"].isin(spans["path"])]
        labels = model._labelled(table, None)
        judged = judge(scores, labels)
        if unknown := set(labels["label"]) - {*classes, NOCALL}:
            facts.append(f"labelled, but unknown to the model: {some(sorted(map(str, unknown)))}")
        truth, said = judged.truth, judged.best(heard)
        facts.append(f"row-wise F1: {f1_by_row(truth, said).mean():.3f}")
        if ((truth > 0) | (said & (truth < 0)))[:, : len(classes)].any():
            figures.insert(0, ("At the present thresholds.", precision_recall(model, table)))
        notes = _disagreements(judged, scores, said, most)
    rows, kinds = np.nonzero(found)
    order = [*notes, *rows[_in_turns(kinds, values[rows, kinds])].tolist()]
    places = list(dict.fromkeys(order))[:most]
    # What the table says of a whole recording, such as its place, goes into the download.
    own = table.drop(columns=["start", "end", "label", "secondary_labels"], errors="ignore")
    own = own.filter(["path", "latitude", "longitude", "date", model.group_column])
    shown = spans.iloc[places].merge(own.drop_duplicates("path"), "left", on="path")

    def card(pair: tuple[int, dict[str, Any]]) -> Card:
        place, cells = pair
        path, start, end = cells["path"], float(cells["start"]), float(cells["end"])
        reader = AudioReader(RATE, model.channel)
        sound = reader.excerpt(path, start, max(1, round((end - start) * RATE)))
        best = np.argsort(-values[place], kind="stable")
        offered = [*best[found[place, best]], *best[~found[place, best]][:_CHOICES]]
        said = ", ".join(f"{classes[k]} {values[place, k]:.2f}" for k in best[found[place, best]])
        return Card(
            title=f"{Path(path).name}, {_clock(start)} to {_clock(end)}",
            note="; ".join(filter(None, [f"heard {said or 'nothing'}", notes.get(place)])),
            values=cells,
            pictures=[picture(lambda: _spectrogram(sound))],
            sound=data_address("audio/mpeg", _mp3(sound)),
            choices=[str(classes[k]) for k in offered],
            chosen=list(map(str, classes[found[place]])),
        )

    return Page(
        title="Birds: detections to check",
        facts=facts,
        figures=figures,
        guide="Listen, highlight every species that you hear, and accept. Each species' strongest "
        "and weakest detections come in turns. The download is a table for fit or tune, of the "
        "rows that you reviewed.",
        cards=list(thread_map(card, zip(places, values_of(shown), strict=True))),
        table=shown[:0].assign(label=None),
        label="label",
        names=classes,
        several=True,
        nothing=NOCALL,
        reject="None of these",
    )


def _disagreements(
    judged: Any, scores: pd.DataFrame, said: np.ndarray, most: int
) -> dict[int, str]:
    """The rows that most clearly differ from the labels. A whole file shows its best row."""
    count, values = scores.shape[1], scores.to_numpy()
    truth, said, best = judged.truth[:, :count], said[:, :count], judged.best(scores)[:, :count]
    parts, kinds = np.nonzero((truth != 0) & (said != (truth > 0)))
    gaps = np.abs((truth[parts, kinds] > 0) - best[parts, kinds])
    notes, ends = dict[int, str](), np.r_[judged.first[1:], len(judged.rows)]
    for number in np.argsort(-gaps, kind="stable")[:most]:
        part, kind = parts[number], kinds[number]
        rows = judged.rows[judged.first[part] : ends[part]]
        note = (
            f"{scores.columns[kind]} is {'labelled' if truth[part, kind] > 0 else 'not labelled'}"
        )
        notes.setdefault(int(rows[values[rows, kind].argmax()]), note)
    return notes


def _in_turns(kinds: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Each species' strongest detection, then each one's weakest, and so on inwards."""
    by_species = pd.Series(scores).groupby(kinds)
    from_top = by_species.rank(method="first", ascending=False)
    from_bottom = by_species.transform("size") - from_top + 1
    return np.argsort(np.minimum(2 * from_top, 2 * from_bottom + 1).to_numpy(), kind="stable")


def _clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}".removeprefix("0:")


def _spectrogram(sound: np.ndarray) -> np.ndarray:
    levels = cv2.resize(loudness(sound), (_WIDTH, _HEIGHT), interpolation=cv2.INTER_AREA)
    pixels = cv2.applyColorMap((255 * levels).astype(np.uint8), cv2.COLORMAP_MAGMA)
    for hertz in range(2000, HIGHEST, 4000):
        place = (2, round(_HEIGHT * (1 - hertz / HIGHEST)) + 4)
        cv2.putText(pixels, f"{hertz // 1000} kHz", place, 0, 0.35, (255,) * 3, 1, cv2.LINE_AA)
    return pixels[..., ::-1]


def _mp3(sound: np.ndarray) -> bytes:
    """Made loud enough to hear, in the one format that every browser plays."""
    louder = sound * min(_LOUDEST_GAIN, 0.8 / max(np.abs(sound).max(), 1e-9))
    frame = av.AudioFrame.from_ndarray(louder.astype(np.float32)[None], "fltp", "mono")
    frame.rate, frame.pts = RATE, 0
    with av.open(stream := io.BytesIO(), "w", "mp3") as container:
        track = container.add_stream("mp3", RATE, layout="mono", bit_rate=64_000)
        container.mux([*track.encode(frame), *track.encode()])
    return stream.getvalue()
