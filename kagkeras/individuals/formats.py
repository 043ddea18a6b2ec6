"""The Happywhale competition's tables."""

from pathlib import Path

import pandas as pd

from kagkeras.errors import InputError, naming, some
from kagkeras.paths import File
from kagkeras.tables.cells import read_cells
from kagkeras.tables.checking import column
from kagkeras.tables.competitions import under_our_names
from kagkeras.tables.writing import write_submission


def read_happywhale(path: File, images: File = "train_images") -> pd.DataFrame:
    """The competition's ``train.csv`` as ``path``, ``individual`` and ``species``.

    ``images`` is the folder of photos, relative to the table. Other columns are kept.
    """
    table = read_cells(path, "image")
    with naming(path):
        column(table, "image")
        return under_our_names(table, path, images, "image")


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
    write_submission(ranked.loc[rows["image"].unique()].reset_index(), path)
