"""A sample is one photo and the distribution over classes that the network should give it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from kagkeras.leaves.evidence import Evidence
from kagkeras.media.images import read_image, resize
from kagkeras.settings import Rule, Settings, number
from kagkeras.training.augment import Augmentation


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


@dataclass
class LeafSamples:
    paths: Sequence[str]
    targets: np.ndarray
    size: int
    augment: Sequence[Augmentation] = ()

    def __len__(self) -> int:
        return len(self.paths)

    def draw(self, index: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        pixels = read_image(self.paths[index])
        for step in self.augment:
            pixels = step.apply(pixels, self.size, rng)
        return resize(pixels, self.size, self.size), self.targets[index].astype(np.float32)
