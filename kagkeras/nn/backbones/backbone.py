"""A backbone's graph, with the places where training and probing cut into it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from kagkeras.backend import keras
from kagkeras.errors import InputError
from kagkeras.nn.layers import ConvNorm
from kagkeras.nn.models import all_layers

Source: TypeAlias = str | os.PathLike[str] | keras.Model


@dataclass
class Backbone:
    """Symbolic tensors of one network. A job builds its head on ``features``.

    Attributes
    ----------
    pixels
        The input: RGB from 0 to 255.
    stages
        The output of each stage. The first includes the stem, and the last is the feature map.
    taps
        For each stage, the inner maps, if any, whose channel means describe an image well.
    general_stages
        How many leading stages suit any task as they are.
    pace
        The share of a job's usual learning rate that these weights can bear.
    """

    pixels: keras.KerasTensor
    stages: list[keras.KerasTensor]
    taps: list[list[keras.KerasTensor]]
    general_stages: int
    pace: float = 1.0

    @property
    def features(self) -> keras.KerasTensor:
        return self.stages[-1]

    def maps(self, after: keras.KerasTensor | None = None) -> list[keras.KerasTensor]:
        """The taps and the feature map, leaving out the taps that precede a stage's output."""
        first = next((i + 1 for i, stage in enumerate(self.stages) if stage is after), 0)
        return [*(tap for taps in self.taps[first:] for tap in taps), self.features]

    def model(self) -> keras.Model:
        """Pixels to feature map."""
        return keras.Model(self.pixels, self.features, name="backbone")

    def freeze(
        self, stages: int | Literal["auto"], *, batch_norm: bool, depthwise: bool
    ) -> keras.KerasTensor | None:
        """Freeze layers, and return the output of the last frozen stage, if there is one."""
        count = self.general_stages if stages == "auto" else stages
        if count > len(self.stages):
            raise InputError(
                f"frozen_stages must be at most {len(self.stages)} for this backbone; got {count}."
            )
        for layer in all_layers(self.model()):
            if isinstance(layer, ConvNorm):
                layer.update_statistics = not batch_norm
            if (batch_norm and isinstance(layer, keras.layers.BatchNormalization)) or (
                depthwise and _is_depthwise(layer)
            ):
                layer.trainable = False
        if not count:
            return None
        keras.Model(self.pixels, self.stages[count - 1]).trainable = False
        return self.stages[count - 1]

    @contextmanager
    def held_still(self) -> Iterator[None]:
        """Freeze every layer, with its statistics, for a while."""
        moving = [layer for layer in all_layers(self.model()) if layer.trainable]
        weights = [(weight, weight.trainable) for weight in self.model().weights]
        for layer in moving:
            layer.trainable = False
        yield
        for layer in moving:
            layer.trainable = True
        for weight, trainable in weights:
            weight.trainable = trainable


def _is_depthwise(layer: Any) -> bool:
    if isinstance(layer, ConvNorm):
        return layer.filters is None
    return isinstance(layer, keras.layers.DepthwiseConv2D)
