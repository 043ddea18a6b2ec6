"""The pieces that every architecture's table is built from, each filled from timm's tensors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kagkeras.backend import keras
from kagkeras.nn.backbones.backbone import Backbone
from kagkeras.nn.backbones.weights import TimmWeights
from kagkeras.nn.joins import PartialAdd, SplitAttention
from kagkeras.nn.layers import ConvNorm, SqueezeExcite, Standardize, Tensor
from kagkeras.nn.transformer import ChannelNorm, Perceptron, SelfAttention


class Architecture(NamedTuple):
    """How to build it, and the tag of the weights that timm picks for it, if it has any."""

    build: Callable[[Tensor, TimmWeights], Backbone]
    tag: str


def named(timm_name: str) -> dict[str, Any]:
    return {"name": timm_name.replace(".", "_"), "dtype": "float32"}


@dataclass
class Blocks:
    """Adds layers to a graph. The names are those of timm's modules."""

    weights: TimmWeights
    activation: str = "relu"
    padding: str = "symmetric"
    epsilon: float = 1e-5

    def standardize(self, pixels: Tensor) -> Tensor:
        return Standardize(self.weights.mean, self.weights.std, **named("standardize"))(pixels)

    def conv(
        self,
        x: Tensor,
        conv: str,
        norm: str,
        filters: int | None,
        size: int = 1,
        strides: int = 1,
        *,
        groups: int = 1,
        linear: bool = False,
        activation: str | None = None,
    ) -> Tensor:
        """Convolution and batch norm, then an activation unless ``linear``."""
        activation = None if linear else activation or self.activation
        layer = ConvNorm(
            filters,
            size,
            strides,
            activation,
            self.padding,
            self.epsilon,
            groups=groups,
            **named(conv),
        )
        kernel = self._kernel(conv, x.shape[-1], filters, size, groups)
        return filled(layer, x, [kernel, *self._batch_norm(norm, filters or x.shape[-1])])

    def unit(self, x: Tensor, name: str, *args: Any, **options: Any) -> Tensor:
        """`conv`, for a module that holds a ``conv`` and a ``bn``."""
        return self.conv(x, f"{name}.conv", f"{name}.bn", *args, **options)

    def plain_conv(self, x: Tensor, name: str, filters: int | None, size: int) -> Tensor:
        """With a bias and no norm: over patches that don't overlap, or depthwise."""
        if filters:
            layer = keras.layers.Conv2D(
                filters, size, size, kernel_initializer="zeros", **named(name)
            )
        else:
            layer = keras.layers.DepthwiseConv2D(
                size, padding="same", depthwise_initializer="zeros", **named(name)
            )
        bias = self.weights.take(f"{name}.bias", filters or x.shape[-1])
        return filled(layer, x, [self._kernel(name, x.shape[-1], filters, size), bias])

    def add(self, shortcut: Tensor, x: Tensor, name: str, *, relu: bool = False) -> Tensor:
        kind = keras.layers.Add if shortcut.shape[-1] == x.shape[-1] else PartialAdd
        x = kind(**named(f"{name}.add"))([shortcut, x])
        return keras.layers.ReLU(**named(f"{name}.relu"))(x) if relu else x

    def squeeze_excite(
        self,
        x: Tensor,
        name: str,
        hidden: int,
        steps: tuple[str, str] = ("fc1", "fc2"),
        activation: str = "relu",
        norm: str | None = None,
    ) -> Tensor:
        reduce = self._reduction(f"{name}.{steps[0]}", x.shape[-1], hidden, norm)
        expand = self._dense(f"{name}.{steps[1]}", hidden, x.shape[-1], 1, 1)
        return filled(SqueezeExcite(hidden, activation, **named(name)), x, [*reduce, *expand])

    def split_attention(self, x: Tensor, name: str, hidden: int) -> Tensor:
        width = x.shape[-1] // 2
        reduce = self._reduction(f"{name}.fc1", width, hidden, f"{name}.bn1")
        both = self._dense(f"{name}.fc2", hidden, 2 * width, 1, 1)
        expand = [array[..., :width] - array[..., width:] for array in both]
        return filled(SplitAttention(hidden, "relu", **named(name)), x, [*reduce, *expand])

    def channel_norm(self, x: Tensor, name: str) -> Tensor:
        return filled(ChannelNorm(**named(name)), x, self._affine(name, x.shape[-1]))

    def perceptron(self, x: Tensor, name: str, norm: str, scale: str | None) -> Tensor:
        width = x.shape[-1]
        dense = [
            *self._dense(f"{name}.fc1", width, 4 * width),
            *self._dense(f"{name}.fc2", 4 * width, width),
        ]
        return self._branch(Perceptron(**named(name)), x, norm, dense, scale)

    def attention(self, x: Tensor, name: str, norm: str, scale: str | None, heads: int) -> Tensor:
        width = x.shape[-1]
        dense = [
            *self._dense(f"{name}.qkv", width, 3 * width),
            *self._dense(f"{name}.proj", width, width),
        ]
        return self._branch(SelfAttention(heads, **named(name)), x, norm, dense, scale)

    def _branch(
        self, layer: keras.Layer, x: Tensor, norm: str, dense: list[np.ndarray], scale: str | None
    ) -> Tensor:
        gains = self.weights.take(scale, x.shape[-1]) if scale else np.ones(x.shape[-1])
        return filled(layer, x, [*self._affine(norm, x.shape[-1]), *dense, gains])

    def _kernel(
        self, name: str, into: int, filters: int | None, size: int, groups: int = 1
    ) -> np.ndarray:
        if filters is None:
            return self.weights.take(f"{name}.weight", into, 1, size, size).transpose(2, 3, 0, 1)
        kernel = self.weights.take(f"{name}.weight", filters, into // groups, size, size)
        return kernel.transpose(2, 3, 1, 0)

    def _dense(self, name: str, into: int, out: int, *spatial: int) -> list[np.ndarray]:
        kernel = self.weights.take(f"{name}.weight", out, into, *spatial)
        return [kernel.reshape(out, into).T, self.weights.take(f"{name}.bias", out)]

    def _reduction(self, name: str, into: int, out: int, norm: str | None) -> list[np.ndarray]:
        """A gate's first step. Its batch norm sees one value a photo, so it is folded in, fixed."""
        kernel, bias = self._dense(name, into, out, 1, 1)
        if norm is None:
            return [kernel, bias]
        gamma, beta, mean, variance = self._batch_norm(norm, out)
        scale = gamma / np.sqrt(variance + self.epsilon)
        return [kernel * scale, (bias - mean) * scale + beta]

    def _affine(self, name: str, width: int) -> list[np.ndarray]:
        return [self.weights.take(f"{name}.{part}", width) for part in ("weight", "bias")]

    def _batch_norm(self, name: str, width: int) -> list[np.ndarray]:
        statistics = [
            self.weights.take(f"{name}.running_{part}", width) for part in ("mean", "var")
        ]
        return [*self._affine(name, width), *statistics]


def filled(layer: keras.Layer, x: Tensor, arrays: list[np.ndarray]) -> Tensor:
    """The layer's output, with these as its weights."""
    y = layer(x)
    layer.set_weights(arrays)
    return y
