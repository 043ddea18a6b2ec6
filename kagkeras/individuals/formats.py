"""The Happywhale competition's tables."""

import os
from pathlib import Path

import pandas as pd

from kagkeras.atomic import replacing
from kagkeras.errors import InputError, some
from kagkeras.tables.checking import column
from kagkeras.tables.reading import read_cells, resolved

File = str | os.PathLike[str]

# The competition's train.csv spells these species in two ways.
_MISSPELT = {"bottlenose_dolpin": "bottlenose_dolphin", "kiler_whale": "killer_whale"}


def read_happywhale(path: File, images: File = "train_images") -> pd.DataFrame:
    """The competition's ``train.csv`` as ``path``, ``individual`` and ``species``.

    ``images`` is the folder of photos, relative to the table. Other columns are kept.
    """
    table = read_cells(path, "image").rename(columns={"individual_id": "individual"})
    names = column(table, "image").map(lambda name: str(Path(images, name)))
    table = table.assign(image=resolved(names, path)).rename(columns={"image": "path"})
    return table.replace({"species": _MISSPELT})


def write_happywhale(top: pd.DataFrame, path: File) -> None:
    """Write what ``predict_top`` gave as a submission: ``image``, and five ``predictions``."""
    ranks = column(top, "rank")
    if "individual" in top and (skipped := top["individual"].isna()).any():
        raise InputError(f"{some(top['path'][skipped])} could not be read. Drop those rows first.")
    rows = top.assign(
        image=[Path(file).name for file in column(top, "path")],
        predictions=column(top, "individual").map(str),
    )[ranks <= 5]
    spaced = rows["predictions"].str.contains(r"\s")
    if spaced.any():
        raise InputError(
            "A submission separates names by spaces, so it can't hold "
            f"{some(map(repr, rows['predictions'][spaced].unique()))}."
        )
    twice = rows.duplicated(["image", "rank"])
    if twice.any():
        raise InputError(
            "A submission has one row for each file name, but "
            f"{some(rows['image'][twice].unique())} was matched more than once."
        )
    ranked = rows.sort_values("rank", kind="stable").groupby("image")["predictions"].agg(" ".join)
    with replacing(path) as draft:
        ranked.loc[rows["image"].unique()].to_csv(draft)
