"""One self-contained HTML page on which a person checks a model's results."""

import os
import warnings
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd

from kagkeras.atomic import replacing
from kagkeras.batch import ACTIVE, BatchRun
from kagkeras.errors import InputError
from kagkeras.paths import expanded
from kagkeras.report.page import render
from kagkeras.settings import integer
from kagkeras.tables.checking import as_table, is_blank


def write_report(model: Any, X: Any, path: str | os.PathLike[str], *, most: int = 200) -> None:
    """Write a page that shows the ``most`` results that are most worth a look.

    On it a person accepts or corrects them, and downloads a table for ``fit`` or ``enroll``. If
    ``X`` has labels, the page compares with them. For a leaf classifier ``X`` may be None, which
    stands for its training table.

    Examples
    --------
    >>> write_report(model, read_table("test.csv"), "review.html")  # doctest: +SKIP
    """
    integer(1).check("most", most)
    lead = model._lead()
    lead._check_ready()
    table = _table(lead, X)
    with (
        nullcontext(ACTIVE.get()) if ACTIVE.get() else BatchRun() as run,
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text
        page = import_module(f"kagkeras.report.{lead._job}").review(lead, table, most)
        text = render(page, run.failures if run else pd.DataFrame())
    with replacing(path) as draft:
        draft.write_text(text, "utf-8", "backslashreplace")


def _table(lead: Any, X: Any) -> pd.DataFrame:
    """With the label column only if it has labels. Subfolders that are classes count as such."""
    if X is None:
        if not hasattr(lead, "label_issues_"):
            raise InputError(f"A report on {lead._job} needs files, a folder or a table.")
        return lead.label_issues_[["path", "label"]].sort_index()
    table, label = as_table(X, lead._suffixes), getattr(lead, "_label_column", None)
    if table.empty:
        raise InputError("X has no rows.")
    if isinstance(X, str | os.PathLike) and label not in (None, "event"):
        folder, names = expanded(X), {str(name): name for name in lead.classes_.tolist()}
        names |= {word: word for word in ("nocall", "new_individual")}
        if folder.is_dir():
            labels = [names.get(Path(file).relative_to(folder).parts[0]) for file in table["path"]]
            table[str(label)] = None if None in labels else labels
    return table.drop(columns=label) if label in table and is_blank(table[label]).all() else table
