"""What a killed ensemble needs in order to go on: its seed, and the members that are done."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from kagkeras.base import load
from kagkeras.learner import seed_from, unwrapped
from kagkeras.runtime.fingerprint import fingerprint
from kagkeras.training.checkpoint import Checkpoint

if TYPE_CHECKING:
    from kagkeras.ensemble.estimator import Ensemble


class Progress:
    """It is kept in the first estimator's ``checkpoint_dir``, if that has one."""

    def __init__(self, ensemble: "Ensemble", tables: list[pd.DataFrame | None]) -> None:
        self.seed, self._checkpoint = seed_from(ensemble.random_state), None
        if (folder := ensemble._first.checkpoint_dir) is None:
            return
        members = [unwrapped(member)._identity() for member in ensemble.estimators]
        digest = fingerprint([members, ensemble.cv, ensemble.random_state, tables])
        self._checkpoint = Checkpoint(folder, digest)
        begun = self._checkpoint.seed()
        self.seed = self.seed if begun is None else begun
        self._checkpoint.save(self.seed, [], [])

    def kept(self, number: int) -> Any:
        """The member of this number from an earlier run, or None."""
        file = self._checkpoint and self._checkpoint.beside(f"member-{number}.kagkeras")
        return load(file) if file and file.exists() else None

    def keep(self, number: int, member: Any) -> None:
        if self._checkpoint:
            member.save(self._checkpoint.beside(f"member-{number}.kagkeras"))

    def finish(self) -> None:
        if self._checkpoint:
            self._checkpoint.remove()
