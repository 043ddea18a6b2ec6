"""The DFL competition's tables, and SoccerNet's results."""

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from kagkeras.errors import InputError, naming, some
from kagkeras.ledger import write_results
from kagkeras.paths import File, absolute, common_folder
from kagkeras.tables.cells import read_cells
from kagkeras.tables.checking import as_table, column
from kagkeras.tables.competitions import under_our_names
from kagkeras.tables.values import numbers, seconds
from kagkeras.tables.writing import write_submission

# SoccerNet keeps a game's halves in one folder, as 1_720p.mkv and 2_720p.mkv or the like.
_HALF = re.compile(r"([12])(_(\d+p|HQ))?")


def read_dfl(path: File, videos: File = "train") -> pd.DataFrame:
    """The competition's labels, or a submission, with ``path`` in place of ``video_id``.

    ``videos`` is the folder of MP4 files, relative to the table.
    """
    table = read_cells(path, "video_id")
    with naming(path):
        column(table, "video_id"), column(table, "time"), column(table, "event")
        table = under_our_names(table, path, videos, "video_id").assign(time=seconds(table, "time"))
        if "score" in table:
            table["score"] = numbers(table, "score", -np.inf)
    return table


def write_dfl(events: pd.DataFrame, path: File) -> None:
    """Write ``video_id``, ``time``, ``event`` and any ``score``. The id is the file's stem."""
    events = checked(events)
    ids = {file: Path(file).stem for file in events["path"].unique()}
    if (shared := pd.Series(ids).duplicated(keep=False)).any():
        raise InputError(f"{some(shared.index[shared])} would share one video_id. Rename them.")
    table = events.filter(["time", "event", "score"])
    table.insert(0, "video_id", events["path"].map(ids).to_numpy())
    write_submission(table, path)


def write_soccernet(
    events: pd.DataFrame, folder: File, root: File | None = None, *, videos: Iterable[File] = ()
) -> list[Path]:
    """Write a ``results_spotting.json`` for each game, in a folder of its own below ``folder``.

    Videos named as SoccerNet's halves form the game of their folder, and any other video is a game
    by itself. A game is named by its path below ``root``, by default the folder that all share.
    Any other ``videos`` are written too, with no events.
    """
    events, games = checked(events), dict[Path, dict[str, pd.DataFrame]]()
    column(events, "score")
    found = dict(iter(events.assign(score=numbers(events, "score", -np.inf)).groupby("path")))
    for name, rows in ({os.fspath(video): events[:0] for video in videos} | found).items():
        game, number = soccernet_half(name)
        if number in games.setdefault(game, {}):
            raise InputError(f"{name} is a second video of half {number} of {game}.")
        games[game][number] = rows.sort_values("time", kind="stable")
    if root is None:
        root = common_folder(games)
    top, texts = Path(absolute(root)), {}
    if outside := [game for game in games if top not in game.parents]:
        raise InputError(f"root: {some(outside)} is not below {root}.")
    for game, halves in games.items():
        spots = [_spot(half, row) for half in sorted(halves) for row in halves[half].itertuples()]
        content = {"UrlLocal": game.relative_to(top).as_posix(), "predictions": spots}
        texts[game.relative_to(top) / "results_spotting.json"] = game, json.dumps(content, indent=1)
    return write_results(folder, texts)


def soccernet_half(video: File) -> tuple[Path, str]:
    """The game that a video is of, and the number of its half."""
    file = Path(absolute(video))
    half = _HALF.fullmatch(file.stem)
    return (file.parent, half[1]) if half else (file.with_suffix(""), "1")


def checked(events: pd.DataFrame) -> pd.DataFrame:
    """A table of events with times in seconds, and no row that stands for a skipped video."""
    events = as_table(events)
    if "event" in events and (skipped := events["event"].isna()).any():
        raise InputError(
            f"{some(events['path'][skipped])} could not be read, which would look as if nothing "
            "happened in it. Drop those rows first."
        )
    column(events, "event"), column(events, "time")
    return events.assign(time=seconds(events, "time"))


def _spot(half: str, row: pd.Series) -> dict[str, str]:
    minutes, second = divmod(int(row.time), 60)
    return {
        "gameTime": f"{half} - {minutes:02}:{second:02}",
        "label": str(row.event),
        "position": str(round(1000 * row.time)),
        "half": half,
        "confidence": str(row.score),
    }
