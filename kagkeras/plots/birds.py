"""Figures for `kagkeras.BirdCallDetector`."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kagkeras.birds.labels import judge
from kagkeras.birds.metric import precision_and_recall
from kagkeras.errors import InputError
from kagkeras.media.audio import AudioReader
from kagkeras.paths import absolute
from kagkeras.plots.drawing import Figure, bars, new_figure, plain
from kagkeras.settings import number
from kagkeras.tables.values import numbers
from kagkeras.tables.values import seconds as seconds_of

RATE, HIGHEST = 32_000, 12_000
_FFT, _MOST_COLUMNS, _MOST_SECONDS = 512, 3000, 600


def spectrogram(
    path: str | os.PathLike[str],
    detections: pd.DataFrame | None = None,
    start: float = 0.0,
    seconds: float = 30.0,
) -> Figure:
    """So many seconds of a recording, with its rows from a table of detections or labels."""
    number(0).check("start", start)
    number(0, _MOST_SECONDS, "(]").check("seconds", seconds)
    sound = AudioReader(RATE).excerpt(path, start, round(seconds * RATE))
    end, figure = start + len(sound) / RATE, new_figure(10, 3.6)
    axes = figure.subplots()
    extent = (start, end, 0, HIGHEST / 1000)
    axes.imshow(loudness(sound), "gray_r", aspect="auto", extent=extent, vmin=0, vmax=1)
    axes.set(xlabel="seconds", ylabel="kHz", title=plain(Path(path).name, 80))
    if detections is not None:
        own = detections[detections["path"].map(absolute) == absolute(path)].dropna(subset="label")
        own = own.assign(
            start=np.nan_to_num(seconds_of(own, "start")),
            end=np.nan_to_num(seconds_of(own, "end"), nan=np.inf),
            score=numbers(own, "score", -np.inf),
        )
        own = own[(own["end"] > start) & (own["start"] < end)]
        for lane, (name, rows) in enumerate(own.groupby("label")):
            for row in rows.itertuples():
                left, top = max(row.start, start), 0.99 - 0.08 * (lane % 12)
                axes.axvspan(
                    left, min(row.end, end), top - 0.07, top, fc=f"C{lane}", ec="w", alpha=0.6
                )
                text = f" {plain(name, 16)}" + (f" {row.score:.2f}" if pd.notna(row.score) else "")
                place = axes.get_xaxis_transform()
                axes.text(
                    left, top - 0.035, text, transform=place, va="center", size=8, clip_on=True
                )
    return figure


def loudness(sound: np.ndarray) -> np.ndarray:
    """A spectrogram from 0 to 1, with the highest pitch on top, scaled to stand out from noise."""
    padded = np.pad(sound, (0, max(0, _FFT - len(sound))))
    hop = max(_FFT // 2, len(padded) // _MOST_COLUMNS)
    frames = np.lib.stride_tricks.sliding_window_view(padded, _FFT)[::hop] * np.hanning(_FFT)
    levels = 20 * np.log10(np.abs(np.fft.rfft(frames))[:, : HIGHEST * _FFT // RATE] + 1e-7)
    floor = max(np.median(levels), levels.max() - 70)
    return ((levels - floor) / max(np.quantile(levels, 0.999) - floor, 25)).clip(0, 1).T[::-1]


def precision_recall(model: Any, X: Any) -> Figure:
    """Each species' precision and recall on a labelled table, at the model's thresholds."""
    lead = model._lead()
    table = lead._labelled(X, None)
    scores = lead.predict_scores(table)
    judged = judge(scores, table)
    found = judged.best(lead.postprocessor_.heard(scores, table))
    shares = precision_and_recall(judged.truth, found, scores.columns)
    shares = shares.dropna(how="all", subset=["precision", "recall"])
    if shares.empty:
        raise InputError("None of the model's species is labelled or found in this table.")
    shares.index = [f"{name} ({count})" for name, count in shares.pop("present").items()]
    weakest_first = shares.iloc[np.argsort(shares.fillna(0).sum(axis=1).to_numpy(), kind="stable")]
    figure = bars(weakest_first, "share; in brackets, how often a species is labelled")
    figure.axes[0].set_xlim(0, 1)
    return figure
