"""The matcher's training techniques, each a small object that is passed as a parameter."""

import math
import os
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from kagkeras.settings import NONE, Rule, Settings, instance, integer, number


class ArcFace(Settings):
    """The loss that draws an animal's photos together on the unit sphere.

    Parameters
    ----------
    scale : float
    margin : float
        The angle, in radians, by which a photo must be nearer to its own centre than to others.
    least_margin : float or None
        If given, the margin falls from ``margin`` for the rarest animal to this for the commonest,
        with the fourth root of the number of photos (Ha et al., 2020).
    sub_centres : int
        Centres for each animal, of which the nearest counts (Deng et al., 2020).

    Examples
    --------
    >>> ArcFace(margin=0.5, least_margin=0.2).margins(np.array([1, 16, 256])).round(2).tolist()
    [0.5, 0.3, 0.2]
    """

    scale: float = 25.0
    margin: float = 0.5
    least_margin: float | None = None
    sub_centres: int = 1

    _rules: ClassVar[dict[str, Rule]] = {
        "scale": number(0, ends="(]"),
        "margin": number(0, 1.5),
        "least_margin": number(0, 1.5) | NONE,
        "sub_centres": integer(1),
    }

    def margins(self, counts: np.ndarray) -> np.ndarray:
        """Each class's margin, given its number of photos."""
        rarity = counts.astype(float) ** -0.25
        if self.least_margin is None or not np.ptp(rarity):
            return np.full(len(counts), float(self.margin))
        return np.interp(rarity, [rarity.min(), rarity.max()], [self.least_margin, self.margin])


class Distillation(Settings):
    """Draw each photo's embedding towards the one that a fitted matcher gives it.

    Parameters
    ----------
    teacher : IndividualMatcher or FrozenEstimator
        It embeds the training photos once, with its own size, boxes and cropper. Inside an
        `Ensemble`, a number stands for that earlier member, as fitted on the same fold.
    weight : float
        Of the mean squared error, on features of unit variance. It falls to 0 on a cosine.
    """

    teacher: Any
    weight: float = 5.0

    _rules: ClassVar[dict[str, Rule]] = {"weight": number(0)}

    def __sklearn_clone__(self) -> "Distillation":
        return type(self)(**self.get_params(deep=False))  # the teacher stays fitted


class PseudoLabels(Settings):
    """Train further on the unlabelled photos that the matcher is surest of.

    They never enter the gallery, and a photo that it takes for a new animal is never chosen.

    Parameters
    ----------
    photos : DataFrame, paths or folder
    share : float in (0, 1]
        Of the photos, in each round.
    rounds : int
        Each labels the photos afresh, and trains for a quarter of ``epochs``.
    """

    photos: Any
    share: float = 0.3
    rounds: int = 1

    _rules: ClassVar[dict[str, Rule]] = {
        "photos": instance(
            (str, os.PathLike, list, tuple, np.ndarray, pd.Series, pd.DataFrame),
            "a DataFrame, paths or a folder",
        ),
        "share": number(0, 1, "(]"),
        "rounds": integer(1),
    }

    def choose(self, scores: np.ndarray, known: np.ndarray) -> np.ndarray:
        """The positions of the surest photos, given each one's best score and if it is known."""
        order = np.argsort(-np.where(known, scores, -np.inf), kind="stable")
        return order[: min(math.ceil(round(self.share * len(scores), 6)), int(known.sum()))]
