"""What a label table says, and leaves unsaid, about each stretch of a recording."""

import re
import warnings
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from kagkeras.errors import InputError, some
from kagkeras.tables.checking import as_table, class_numbers, find_classes, with_labels
from kagkeras.tables.values import seconds

NOCALL = "nocall"
# A label speaks for a stretch that it overlaps by this many seconds, or by half of either.
_ENOUGH_OVERLAP = 0.5


def label_table(X: Any, y: Any = None, *, exhaustive: bool = False) -> pd.DataFrame:
    """A checked table. A label for a whole file runs from 0 to infinity.

    The column ``exhaustive`` says whether the row's file holds nothing but what is labelled.
    """
    table = with_labels(as_table(X), "label", y, NOCALL)
    start, end = seconds(table, "start"), seconds(table, "end")
    wrong = (np.isnan(start) != np.isnan(end)) | (end < start)
    if wrong.any():
        raise InputError(
            f"Row {some(table.index[wrong])} needs both 'start' and 'end', in that order, or "
            "neither, for a label on the whole file."
        )
    return table.assign(
        start=np.nan_to_num(start), end=np.nan_to_num(end, nan=np.inf), exhaustive=exhaustive
    )


def calls(table: pd.DataFrame) -> np.ndarray:
    """Which rows name a species."""
    return (table["label"].astype(object) != NOCALL).to_numpy()


def species_of(table: pd.DataFrame) -> np.ndarray:
    """The sorted classes. ``nocall`` isn't one."""
    return find_classes(table["label"][calls(table)])


@dataclass
class Spans:
    """One file's labels. ``named`` and ``possible`` have a column for each class."""

    start: np.ndarray
    end: np.ndarray
    named: np.ndarray
    possible: np.ndarray
    exhaustive: bool

    def truth(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """For each stretch and class: 1 if a label names it, -1 if it is absent, 0 if unknown."""
        near = (self.end >= start.min()) & (self.start <= end.max())
        first, last = self.start[near], self.end[near]
        overlap = np.minimum(end[:, None], last) - np.maximum(start[:, None], first)
        shorter = np.minimum((end - start)[:, None], last - first)
        hit = overlap >= np.minimum(_ENOUGH_OVERLAP, shorter / 2) - 1e-9
        reviewed = hit.any(axis=1, keepdims=True) | self.exhaustive
        possible = (hit | (overlap > 1e-9)).astype(np.float32) @ self.possible[near] > 0
        named = hit.astype(np.float32) @ self.named[near] > 0
        return named.astype(np.int8) - (reviewed & ~possible)


def spans_by_file(
    table: pd.DataFrame, classes: np.ndarray, *, keep_new: bool = True
) -> dict[str, Spans]:
    """The labels of each path. With ``keep_new``, species outside ``classes`` get columns too."""
    called = calls(table)
    numbered = np.full(len(table), -1)
    if called.any():
        numbered[called] = class_numbers(table["label"][called], classes, allow_new=True)
        new = called & (numbered < 0)
        numbered[new] = len(classes) + pd.factorize(table["label"][new])[0]
    named = numbered[:, None] == np.arange(max(len(classes), keep_new * (numbered.max() + 1)))
    possible, by_name = named.copy(), {str(name).casefold(): i for i, name in enumerate(classes)}
    for row, cell in enumerate(table.get("secondary_labels", ())):
        possible[row, [by_name[name] for name in _secondary(cell, by_name)]] = True
    start, end, exhaustive = (table[name].to_numpy() for name in ("start", "end", "exhaustive"))
    return {
        path: Spans(start[rows], end[rows], named[rows], possible[rows], exhaustive[rows].any())
        for path, rows in table.groupby("path", sort=False).indices.items()
    }


def _secondary(cell: Any, known: Collection[str]) -> list[str]:
    """The known names in a list, or in text. Spaces part names only if no known name has one."""
    if pd.api.types.is_list_like(cell):
        names = [str(name) for name in cell]
    elif isinstance(cell, float):  # a blank, or a class number from a column that has blanks
        names = [f"{cell:.15g}"]
    else:
        names = re.split("[,;|]" if any(" " in name for name in known) else "[,;| ]", str(cell))
    folded = (name.strip(" []'\"").casefold() for name in names)
    return [name for name in folded if name in known]


def warn_without_background(table: pd.DataFrame) -> None:
    """Timed calls alone show neither a network nor a threshold what a quiet window is like."""
    if (calls(table) & np.isfinite(table["end"]) & ~table["exhaustive"]).all():
        warnings.warn(
            "Every labelled stretch holds a call, so expect false alarms on background. Add "
            "'nocall' rows, or pass exhaustive=True if every call in these files is labelled.",
            stacklevel=2,
        )


@dataclass
class Judged:
    """The parts of a score table that labels speak for.

    A part is one row, or a whole file when a species is named without a time. ``rows`` are
    positions in the score table, and ``first`` says where among them each part begins.
    """

    rows: np.ndarray
    first: np.ndarray
    truth: np.ndarray

    def best(self, scores: pd.DataFrame) -> np.ndarray:
        """Each part's highest scores, with zeros for species that the model lacks."""
        values = np.maximum.reduceat(scores.to_numpy()[self.rows], self.first)
        return np.pad(values, [(0, 0), (0, self.truth.shape[1] - values.shape[1])])


def judge(scores: pd.DataFrame, table: pd.DataFrame) -> Judged:
    """Line up a score table with a table from `label_table`."""
    start, end = (scores.index.get_level_values(name).to_numpy(float) for name in ("start", "end"))
    positions = scores.groupby(level="path", sort=False).indices
    parts, truths = [], []
    for path, spans in spans_by_file(table, scores.columns.to_numpy()).items():
        if path not in positions:
            raise InputError(f"The scores have no row for {path}.")
        rows = positions[path]
        if np.isnan(end[rows]).any():  # a skipped file
            continue
        refuse_late_labels(path, spans, end[rows].max())
        if spans.named[np.isinf(spans.end)].any():
            parts.append(rows)
            truths.append(spans.truth(np.zeros(1), np.full(1, np.finfo(float).max)))
            continue
        for block in np.array_split(rows, -(-len(rows) // 256)):
            truth = spans.truth(start[block], end[block])
            parts += list(block[truth.any(axis=1), None])
            truths.append(truth[truth.any(axis=1)])
    if not parts:
        raise InputError("No labelled stretch of sound was scored.")
    first = np.cumsum([0] + [len(part) for part in parts[:-1]])
    return Judged(np.concatenate(parts), first, np.concatenate(truths))


def refuse_late_labels(path: str, spans: Spans, duration: float) -> None:
    """A label that begins after the end is for another file, or in another unit."""
    if spans.start.max() > duration + _ENOUGH_OVERLAP:
        raise InputError(
            f"{path} has a label that starts at {spans.start.max():g} s, but it is only "
            f"{duration:.1f} s long. Times are in seconds."
        )


def refuse_partly_seen(seen: pd.DataFrame, table: pd.DataFrame) -> None:
    """A stretch can't be scored on some of its labels when ``fit`` took the rest."""
    keys = ["path", "start", "end", "label"]
    kept = set(table[keys].itertuples(index=False, name=None))
    files = dict(iter(table.groupby("path", sort=False)))
    for label in seen[calls(seen)][keys].itertuples(index=False, name=None):
        path, start, end, name = label
        if path in files and label not in kept:
            rows = files[path]
            if (rows["exhaustive"] | ((rows["start"] < end) & (start < rows["end"]))).any():
                raise InputError(
                    f"fit saw the label {name!r} in {path}, and this table covers the same time "
                    "without it. Split by file, for instance with cv=kagkeras.GroupedKFold()."
                )
