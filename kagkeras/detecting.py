"""What the estimators that go along recordings or videos share."""

from collections.abc import Callable, Collection, Mapping, Sequence
from threading import Event
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from kagkeras.base import Estimator
from kagkeras.batch import Outcomes, Unit
from kagkeras.media.checking import attempts
from kagkeras.tables.scores import ScoreBlocks

# One file's rows: their times, with a column for each of the job's ``_times``, and their scores.
Rows = tuple[np.ndarray, np.ndarray]


class Detector(Estimator):
    """Base of the jobs whose score table has many rows for each file.

    A job names the index's ``_times``, implements ``_scanner``, and sets ``labels_seen_`` in its
    fit.
    """

    _times: ClassVar[Sequence[str]]
    _doing: ClassVar[str]
    _files_at_once: ClassVar[int | None] = None
    _unread: ClassVar[Collection[str]] = (*Estimator._unread, "labels_seen_")

    def _scanner(
        self, members: Sequence[Self], stop: Event, verbose: int
    ) -> Callable[[str], list[Rows]]:
        """A function from a path to each member's rows. It may end early once ``stop`` is set."""
        raise NotImplementedError

    def _read(
        self, members: Sequence[Self], units: Sequence[Unit], verbose: int, strict: bool = False
    ) -> Outcomes:
        scan = self._scanner(members, stop := Event(), verbose)

        def read(unit: Unit) -> list[np.ndarray]:
            return [array for rows in scan(unit[0]) for array in rows]

        return attempts(read, units, stop, self._files_at_once)

    def _member_scores(self, members: Sequence[Self], table: pd.DataFrame) -> list[ScoreBlocks]:
        # What post-processing would refuse is refused now, not after hours of work.
        self.postprocessor_.check_classes(self.classes_)
        paths = list(table["path"].unique())
        readings = self._readings(members, [(path, ()) for path in paths], self._doing)
        found = dict(zip(paths, readings, strict=True))
        return [
            ScoreBlocks.of(
                member._score_table({p: r and r[2 * n : 2 * n + 2] for p, r in found.items()})
            )
            for n, member in enumerate(members)
        ]

    def _score_table(self, found: Mapping[str, Any]) -> pd.DataFrame:
        """Each path's `Rows` as one table. A skipped file, which has None, gets one row of NaN."""
        blank = np.r_[np.zeros(len(self._times) - 1), np.nan][None]
        nothing = blank, np.full((1, len(self.classes_)), np.nan, np.float32)
        parts = [rows or nothing for rows in found.values()]
        paths = np.repeat(np.array(list(found), object), [len(times) for times, _ in parts])
        times, values = (np.vstack([nothing[i][:0], *(p[i] for p in parts)]) for i in (0, 1))
        index = pd.MultiIndex.from_arrays([paths, *times.T], names=["path", *self._times])
        return pd.DataFrame(values, index, self._columns(), copy=False)

    def _pooled(self, table: pd.DataFrame | None) -> dict[str, Any]:
        seen = pd.concat([member.labels_seen_ for member in self._panel.members])
        return super()._pooled(table) | {"labels_seen_": seen.drop_duplicates(ignore_index=True)}
