"""The base of each job's step from a score table to answers."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from kagkeras.errors import InputError, some
from kagkeras.settings import AUTO, Settings


class Postprocessor(Settings):
    """Turns scores into answers, with NumPy and pandas alone.

    Values left at ``"auto"`` are learned. The estimator keeps what was learned apart from this
    object, so a value that the user sets, before or after fitting, always wins.
    """

    def learn(self, scores: pd.DataFrame, table: pd.DataFrame) -> dict[str, Any]:
        """Values for parameters, from the scores of a labelled table."""
        raise NotImplementedError

    def apply(self, scores: pd.DataFrame, table: pd.DataFrame | None = None) -> Any:
        """The answers. ``table`` carries what the job may use besides scores."""
        raise NotImplementedError

    def check_classes(self, classes: np.ndarray) -> None:
        """Raise `InputError` if a dict doesn't name exactly these classes."""
        for name, value in self.get_params().items():
            if isinstance(value, dict) and set(value) != set(classes.tolist()):
                raise InputError(
                    f"{name} must name each class once: {some(map(repr, classes.tolist()))}; "
                    f"got {some(map(repr, value))}."
                )

    def filled(self, learned: dict[str, Any]) -> Self:
        """A copy with learned values in place of ``"auto"``."""
        wanted = {name: learned[name] for name in learned if AUTO.accepts(getattr(self, name))}
        return clone(self).set_params(**wanted)
