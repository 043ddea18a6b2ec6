"""The table of doubtful labels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from kagkeras.leaves.evidence import Evidence


def label_issues(table: pd.DataFrame, evidence: Evidence, classes: np.ndarray) -> pd.DataFrame:
    return _ranked(
        table[["path"]].assign(
            label=classes[evidence.given],
            suggested=classes[evidence.probe.argmax(axis=1)],
            score=evidence.doubt,
        )
    )


def pooled_issues(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Each row's mean score over the members that were fitted on it, and their commonest guess."""
    rows, key = pd.concat(tables), ["_row", "path", "label"]
    votes = rows.rename_axis("_row").reset_index()
    votes["votes"] = votes.groupby([*key, "suggested"])["score"].transform("size")
    votes["score"] = votes.groupby(key)["score"].transform("mean")
    best = votes.sort_values("votes", ascending=False, kind="stable").drop_duplicates(key)
    return _ranked(best.drop(columns="votes").set_index("_row").rename_axis(rows.index.name))


def _ranked(issues: pd.DataFrame) -> pd.DataFrame:
    flagged = (issues["score"] > 0.5) & (issues["suggested"] != issues["label"])
    return issues.assign(flagged=flagged).sort_values("score", ascending=False, kind="stable")
