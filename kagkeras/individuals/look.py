"""A batch of queries, as one matcher or several see it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kagkeras.tables.scores import ScoreBlocks


class Look(NamedTuple):
    """``rows`` are as `columns.describe` gives them, and each member has its own ``vectors``."""

    members: Sequence[Any]
    rows: pd.DataFrame
    vectors: Sequence[np.ndarray]

    @property
    def sides(self) -> np.ndarray:
        return self.rows["side"].to_numpy()

    @property
    def scores(self) -> list[ScoreBlocks]:
        index = pd.Index(self.rows["path"], name="path")
        return [
            member.catalogue_.similarities(vectors, self.sides, member.blend)._replace(labels=index)
            for member, vectors in zip(self.members, self.vectors, strict=True)
        ]

    def embeddings(self, weights: Sequence[float]) -> np.ndarray:
        """The vectors side by side, so that their cosines are the members' weighted mean."""
        return np.hstack([v * gain for v, gain in zip(self.vectors, gains(weights), strict=True)])


def gains(weights: Sequence[float]) -> list[float]:
    return np.sqrt(np.divide(weights, sum(weights))).tolist()
