"""Folds that are equally hard, as the 16th-place Cassava solution made them."""

import numpy as np
import pandas as pd

from kagkeras.errors import InputError


def even_out(
    units: np.ndarray, kinds: np.ndarray, folds: np.ndarray, correct: np.ndarray, tolerance: float
) -> np.ndarray:
    """Each row's new fold. Units are traded for others of their size and commonest kind."""
    rows = pd.DataFrame({"kind": kinds, "fold": folds, "right": correct.astype(int)}).groupby(units)
    if (rows["fold"].nunique() > 1).any():
        raise InputError("folds must keep the rows of each file and group together.")
    kind = pd.DataFrame({"unit": units, "kind": kinds}).value_counts().groupby("unit").idxmax()
    table = rows.agg(fold=("fold", "first"), right=("right", "sum"), size=("right", "size"))
    table["kind"] = [pair[1] for pair in kind]
    sizes = table.groupby("fold")["size"].sum()
    while np.ptp(accuracy := table.groupby("fold")["right"].sum() / sizes) > tolerance:
        best, worst = accuracy.idxmax(), accuracy.idxmin()
        offers = [
            table[table["fold"] == fold].drop_duplicates().reset_index() for fold in (best, worst)
        ]
        trades = pd.merge(*offers, on=["kind", "size"], suffixes=("", "_back"))
        narrowing = (trades["right"] - trades["right_back"]) * (1 / sizes[best] + 1 / sizes[worst])
        gaps = (np.ptp(accuracy) - narrowing).abs()
        if not (gaps < np.ptp(accuracy) - 1e-12).any():
            break
        table.loc[trades.loc[gaps.idxmin(), ["index", "index_back"]], "fold"] = [worst, best]
    return table["fold"].loc[units].to_numpy()
