"""The review page of a matcher: each query beside its candidates."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kagkeras.individuals.columns import NEW
from kagkeras.individuals.grouping import free_names
from kagkeras.parallel import thread_map
from kagkeras.plots.individuals import known_against_new, line_ups
from kagkeras.report.page import Card, Page, counted, picture, values_of

_CANDIDATES = 5


def review(model: Any, table: pd.DataFrame, most: int) -> Page:
    labelled = "individual" in table
    table = model._labelled(table, None) if labelled else table
    found = model._rank(model._look(table), table, 2)
    table, first = table.reset_index(drop=True), found.names(model.classes_)[:, 0]
    read = pd.notna(first)
    worth = np.nan_to_num(found.scores[:, 1] - found.scores[:, 0], nan=-2)  # close calls first
    facts = [f"{counted(read.sum(), 'photo')}, {(first == NEW).sum():,} taken for new animals"]
    if labelled and read.any():
        wrong = model._as_known(table)["individual"].to_numpy() != first
        worth = np.where(wrong, 1 - worth, worth)
        facts.append(f"{1 - wrong[read].mean():.1%} are answered as they are labelled")
    places = np.flatnonzero(read)[np.argsort(-worth[read], kind="stable")[:most]]
    shown, fresh = _with_their_encounters(model, table, places), dict[int, str]()
    rows = dict(zip(shown.index, line_ups(model, shown, _CANDIDATES), strict=True))
    if len(places):
        fresh = _provisional_names(model, shown)

    known = set(map(str, model.classes_))

    def card(pair: tuple[int, dict[str, Any]]) -> Card:
        place, values = pair
        (query, matches), new = rows[place], fresh[place]
        if labelled and values["individual"] != NEW and values["individual"] not in known:
            new = str(values["individual"])
        pictures = [
            picture(match.picture, f"{match.name}, {match.score:.2f}", choice=str(match.name))
            for match in matches
            if match.picture
        ]
        best = new if first[place] == NEW else str(first[place])
        given = [str(values["individual"])] if labelled else []
        return Card(
            title=Path(values["path"]).name,
            note="; ".join([*(f"given {name}" for name in given), _verdict(first[place], new)]),
            values=values,
            pictures=[picture(query, "this photo"), *pictures],
            choices=[
                n
                for n in dict.fromkeys([*(str(p.choice) for p in pictures), *given, new])
                if n != NEW
            ],
            chosen=[best],
        )

    source = "these photos" if labelled else "the photos that set the threshold"
    curve = known_against_new(model, table if labelled else None)
    return Page(
        title="Individuals: close calls",
        facts=facts,
        figures=[(f"Known against new animals, on {source}.", curve)],
        guide="Accept the highlighted name, click the right animal, or type a name. The download "
        "is a table for enroll, of the photos that you reviewed.",
        cards=list(thread_map(card, zip(places, values_of(table.iloc[places]), strict=True))),
        table=table[:0].assign(individual=None),
        label="individual",
        names=[*model.classes_, *dict.fromkeys(fresh.values())],
    )


def _verdict(best: Any, new: str) -> str:
    return (
        "seems new" if best == NEW else f"seems to be {best}; if it is a new animal, choose {new}"
    )


def _with_their_encounters(model: Any, table: pd.DataFrame, places: np.ndarray) -> pd.DataFrame:
    encounters = model.postprocessor.encounters(len(table), table)
    return table[np.isin(encounters, encounters[places])]


def _provisional_names(model: Any, rows: pd.DataFrame) -> dict[int, str]:
    """Photos that seem to show one new animal share a name, which no other page gives out."""
    groups = model.group_new(rows)["individual"].astype(str).reindex(rows.index)
    numbers = pd.factorize(groups.fillna(rows.index.to_series().astype(str).radd("alone ")))[0]
    digest = hashlib.sha256(repr(list(rows["path"])).encode()).hexdigest()
    if model.classes_.dtype.kind in "iuf":
        names = free_names(model.classes_, len(rows)) + int(digest[:3], 16) * len(rows)
    else:
        names = np.array([f"new_{digest[:5]}_{n + 1}" for n in range(len(rows))])
    return dict(zip(rows.index, map(str, names[numbers]), strict=True))
