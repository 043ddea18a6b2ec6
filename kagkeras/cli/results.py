"""What ``predict`` writes for each job: a table, or one of the job's own formats.

A table has a row for every file. One that failed has a blank answer and an ``error``; a detector
that found nothing says so with the word that its label tables use. The jobs' own formats leave
failed files out.
"""

import itertools
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import kagkeras
from kagkeras.errors import InputError, some
from kagkeras.ledger import withdraw_results
from kagkeras.paths import absolute, common_folder, expanded
from kagkeras.tables.writing import write_table

_CANDIDATES = 5


class Format(NamedTuple):
    """``write`` is given the model, the table of files, and the name of a file or ``folder``."""

    write: Callable[[Any, pd.DataFrame, str], object]
    folder: bool = False


def _labels(model: Any, table: pd.DataFrame) -> pd.DataFrame:
    scores = model.predict_scores(table)
    best = model.postprocessor_.probabilities(scores).max(axis=1)
    return _beside(table, {"label": model.postprocess(scores), "score": best})


def _matches(model: Any, table: pd.DataFrame) -> pd.DataFrame:
    top, columns = model.predict_top(table, _CANDIDATES), {}
    rows = np.cumsum(top["rank"] == 1) - 1
    for rank in range(1, _CANDIDATES + 1):
        own = top.set_axis(rows)[top["rank"].to_numpy() == rank].reindex(range(len(table)))
        for name in ("individual", "score", "closest")[: 3 if rank == 1 else 2]:
            columns[name if rank == 1 else f"{name}_{rank}"] = own[name].to_numpy()
    return _beside(table, columns)


def _beside(table: pd.DataFrame, answers: dict[str, Any]) -> pd.DataFrame:
    """The answers, and then the table's own columns."""
    given = table.drop(columns="path")
    for name in given.columns.intersection([*answers, "error"]):
        free = next(n for i in itertools.count(1) if (n := "given_" * i + name) not in given)
        given = given.rename(columns={name: free})
    return table[["path"]].assign(**answers, **{name: v.array for name, v in given.items()})


def _found(name: str, nothing: str) -> Callable[[Any, pd.DataFrame], pd.DataFrame]:
    def table_of(model: Any, table: pd.DataFrame) -> pd.DataFrame:
        found, paths = model.predict(table), pd.Index(table["path"].unique())
        found.loc[found[name].isna(), found.columns != "path"] = None
        quiet = pd.DataFrame({"path": paths[~paths.isin(found["path"])], name: nothing})
        rows = pd.concat([found.astype({name: object}), quiet])
        return rows.iloc[np.argsort(paths.get_indexer(rows["path"]), kind="stable")]

    return table_of


TABLES: dict[str, Callable[[Any, pd.DataFrame], pd.DataFrame]] = {
    "leaves": _labels,
    "individuals": _matches,
    "birds": _found("label", "nocall"),
    "events": _found("event", "none"),
    "boxes": lambda model, table: model.transform(table.rename(columns={"error": "given_error"})),
}


def with_errors(answers: pd.DataFrame, failures: pd.DataFrame) -> pd.DataFrame:
    """Scores are rounded, and a failed row gets its reason. One box of a photo may fail alone."""
    scores = [n for n in answers if str(n).removeprefix("raw_").split("_")[0] == "score"]
    scores = [name for name in scores if answers[name].dtype.kind == "f"]
    reasons = answers["path"].map(failures.groupby("path")["reason"].first())
    failed = answers[scores[0]].isna().to_numpy() if scores else True
    rounded = {name: answers[name].astype(float).round(6) for name in scores}
    return answers.assign(**rounded, error=np.where(failed, reasons, None))


def _scores(model: Any, table: pd.DataFrame, file: str) -> None:
    write_table(model.predict_scores(table).reset_index(allow_duplicates=True), file)


def _cassava(model: Any, table: pd.DataFrame, file: str) -> None:
    labels = model.predict(table)
    kagkeras.leaves.write_cassava(table["path"][pd.notna(labels)], labels[pd.notna(labels)], file)


def _happywhale(model: Any, table: pd.DataFrame, file: str) -> None:
    kagkeras.individuals.write_happywhale(model.predict_top(table).dropna(subset="score"), file)


def _heard(model: Any, table: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    scores = model.predict_scores(table).dropna()
    return model.postprocess(scores, table), scores


def _raven(model: Any, table: pd.DataFrame, folder: str) -> None:
    _label_files(
        partial(kagkeras.birds.write_raven, channel=model._lead().channel), model, table, folder
    )


def _audacity(model: Any, table: pd.DataFrame, folder: str) -> None:
    _label_files(kagkeras.birds.write_audacity, model, table, folder)


def _label_files(write: Callable[..., Any], model: Any, table: pd.DataFrame, folder: str) -> None:
    """Where a result goes doesn't depend on which files failed, and theirs are withdrawn."""
    found, scores = _heard(model, table)
    heard = scores.index.unique("path")
    write(found, folder, recordings=heard, root=common_folder(table["path"]))
    withdraw_results(folder, list(map(absolute, set(table["path"]) - set(heard))))


def _birdclef(model: Any, table: pd.DataFrame, file: str) -> None:
    kagkeras.birds.write_birdclef(*_heard(model, table), file)


def _dfl(model: Any, table: pd.DataFrame, file: str) -> None:
    kagkeras.events.write_dfl(model.predict(table).dropna(), file)


def _soccernet(model: Any, table: pd.DataFrame, folder: str) -> None:
    """A game is left out if either half failed."""
    from kagkeras.events.formats import soccernet_half

    found = model.predict(table)
    games = pd.Series({path: soccernet_half(path)[0] for path in table["path"]})
    failed = set(games[found["path"][found["event"].isna()]])
    whole = games.index[~games.isin(failed)]
    root = common_folder(games)
    kagkeras.events.write_soccernet(found[found["path"].isin(whole)], folder, root, videos=whole)
    withdraw_results(folder, failed)


def _clips(model: Any, table: pd.DataFrame, folder: str) -> None:
    """The videos' own folders are mirrored, since cameras repeat names."""
    table = table[[not Path(absolute(p)).is_relative_to(absolute(folder)) for p in table["path"]]]
    if table.empty:
        raise InputError(f"The videos lie in {folder}. Give a folder of its own for the clips.")
    root = common_folder(table["path"])
    for path, rows in model.predict(table).dropna().groupby("path", sort=False):
        own = expanded(folder) / Path(absolute(path)).parent.relative_to(root)
        kagkeras.events.cut_clips(rows, own, skip_existing=True)


FORMATS: dict[str, dict[str, Format]] = {
    "leaves": {"scores": Format(_scores), "cassava": Format(_cassava)},
    "individuals": {"scores": Format(_scores), "happywhale": Format(_happywhale)},
    "birds": {
        "scores": Format(_scores),
        "raven": Format(_raven, folder=True),
        "audacity": Format(_audacity, folder=True),
        "birdclef": Format(_birdclef),
    },
    "events": {
        "scores": Format(_scores),
        "dfl": Format(_dfl),
        "soccernet": Format(_soccernet, folder=True),
        "clips": Format(_clips, folder=True),
    },
    "boxes": {},
}


def find_format(job: str, name: str) -> Format | None:
    """None is the table."""
    if name.lower() in ("table", "csv"):
        return None
    if name.lower() not in FORMATS[job]:
        raise InputError(
            f"--format for {job} is one of {some(['table', *FORMATS[job]])}, not {name!r}."
        )
    return FORMATS[job][name.lower()]
