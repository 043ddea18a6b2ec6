"""The fitted members of an ensemble, and the mean of their scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from kagkeras.tables.scores import NOT_COMPARABLE, ScoreBlocks

# What a job's scores are: probabilities that sum to 1, separate probabilities, or cosines.
Link = Literal["softmax", "sigmoid", "cosine"]
_LEAST = 1e-7
_SCORES_FOR_SCALES = 5_000_000


@dataclass(frozen=True)
class Panel:
    """``scales`` has, for each member, the gain and shift of its logits, if they are normalised.

    The arithmetic takes NumPy, or TensorFlow's imitation of it, as ``xp``.
    """

    members: Sequence[Any]
    link: Link
    weights: Sequence[float] = (1.0,)
    scales: Sequence[Sequence[float]] | None = None

    @cached_property
    def classes(self) -> np.ndarray:
        first, *others = (member.classes_ for member in self.members)
        same = all(np.array_equal(first, other) for other in others)
        return first if same else np.unique(np.concatenate([first, *others]))

    def average(self, parts: Sequence[ScoreBlocks]) -> ScoreBlocks:
        """The members' score tables as one."""
        if len(parts) == 1 and self.scales is None:
            return parts[0]
        parts = [part.aligned(parts[0]) for part in parts]

        def block(rows: np.ndarray) -> np.ndarray:
            return self.mean((part.block(rows) for part in parts), np).astype(np.float32)

        return ScoreBlocks(parts[0].labels, self.classes, block, 2 * max(p.width for p in parts))

    def mean(self, parts: Any, xp: Any) -> Any:
        """Each class is averaged over the members that know it."""
        total, apart = 0.0, False
        for number, (part, (columns, shares)) in enumerate(zip(parts, self._shares, strict=True)):
            part = part if self.scales is None else self._rescaled(part, number, xp)
            part = part if columns is None else xp.take(part, columns, axis=1)
            total = total + part * shares
            if self.link == "cosine":
                apart = apart | ((part <= NOT_COMPARABLE) & (shares > 0))
        return (
            xp.where(apart, np.float32(NOT_COMPARABLE), total) if self.link == "cosine" else total
        )

    @cached_property
    def _shares(self) -> list[tuple[np.ndarray | None, np.ndarray]]:
        """For each member, its column for each class, unless they agree, and its say in each."""
        places = np.array([pd.Index(m.classes_).get_indexer(self.classes) for m in self.members])
        says = (places >= 0) * (np.array(self.weights)[:, None] + 1e-12)
        shares = (says / says.sum(axis=0)).astype(np.float32)
        return [
            (None if (own >= 0).all() else own.clip(0), share)
            for own, share in zip(places, shares, strict=True)
        ]

    def _rescaled(self, scores: Any, member: int, xp: Any) -> Any:
        gain, shift = (np.float32(value) for value in (self.scales or [])[member])
        moved = gain * _logits(scores, self.link, xp) + shift
        if self.link == "cosine":
            return xp.where(scores <= NOT_COMPARABLE, scores, xp.maximum(moved, np.float32(-0.999)))
        if self.link == "sigmoid":
            return (1 + xp.tanh(moved / 2)) / 2
        powers = xp.exp(moved - xp.max(moved, axis=1, keepdims=True))
        return powers / xp.sum(powers, axis=1, keepdims=True)


def common_scales(tables: Sequence[Sequence[ScoreBlocks]], link: Link) -> list[list[float]]:
    """Gains and shifts that give each member's logits the members' mean level and spread.

    ``tables`` has, for each member, its scores on one or more held-out parts.
    """
    moments = []
    for parts in tables:
        values = []
        for part in parts:
            count = min(len(part.labels), max(1, _SCORES_FOR_SCALES // part.width))
            scores = part.block(np.linspace(0, len(part.labels) - 1, count).astype(int))
            values.append(_logits(scores, link, np)[scores > NOT_COMPARABLE])
        logits = np.concatenate(values, dtype=float)
        moments.append((logits.mean(), logits.std() + _LEAST))
    level, spread = np.mean(moments, axis=0)
    return [[float(spread / std), float(level - mean * spread / std)] for mean, std in moments]


def _logits(scores: Any, link: Link, xp: Any) -> Any:
    if link == "cosine":
        return scores
    logs = xp.log(scores + np.float32(_LEAST))
    if link == "sigmoid":
        return logs - xp.log(xp.maximum(1 - scores, np.float32(0)) + np.float32(_LEAST))
    return logs - xp.mean(logs, axis=1, keepdims=True)


def pooled(values: Sequence[Any]) -> Any:
    """The mean of what several members learned for one post-processing value."""
    first = values[0]
    if isinstance(first, dict):
        keys = dict.fromkeys(key for value in values for key in value)
        return {key: pooled([value[key] for value in values if key in value]) for key in keys}
    if isinstance(first, tuple):
        return tuple(pooled(parts) for parts in zip(*values, strict=True))
    if isinstance(first, pd.DataFrame):
        return pd.concat(values, ignore_index=True)
    return round(np.mean(values)) if isinstance(first, int) else float(np.mean(values))
