"""The distribution over classes that the network should give each photo."""

from typing import ClassVar

import numpy as np

from kagkeras.leaves.evidence import Evidence
from kagkeras.settings import Rule, Settings, number


class SoftLabels(Settings):
    """Train on each class's probability of being the true one, given the photo and its label.

    When the evidence finds no noise in a data set, these are the given labels.

    Parameters
    ----------
    trust : float in [0, 1]
        The share of each target that stays with the given label whatever the evidence says.
    """

    trust: float = 0.0

    _rules: ClassVar[dict[str, Rule]] = {"trust": number(0, 1)}

    def targets(self, labels: np.ndarray, evidence: Evidence) -> np.ndarray:
        """The targets for these one-hot labels."""
        return self.trust * labels + (1 - self.trust) * evidence.posterior
