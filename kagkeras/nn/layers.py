"""The layers that backbones and heads are made of.

A layer's registered name, arguments and order of weights are part of the model file format.
"""

import math
from typing import Any

import numpy as np

from kagkeras.backend import keras, ops, replicas

Tensor = Any
Shape = tuple[Any, ...]

register = keras.saving.register_keras_serializable(package="kagkeras")


def silu(x: Tensor) -> Tensor:
    """SiLU, spelled out: the built-in leaves an unused output in a converted graph."""
    return x * ops.sigmoid(x)


_LEAST_BATCH_TO_NORMALISE = 8
_HEAD_PACE = 90
_BUNDLE_WIDTH = 32
ACTIVATIONS = {None: lambda x: x, "silu": silu, "relu": ops.relu, "relu6": ops.relu6}


@register
class Standardize(keras.layers.Layer):
    """Turn pixel values from 0 to 255 into the range that a set of weights was trained on."""

    def __init__(self, mean: list[float], std: list[float], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.mean = list(mean)
        self.std = list(std)

    def call(self, x: Tensor) -> Tensor:
        shift = ops.convert_to_tensor([255 * m for m in self.mean], self.compute_dtype)
        scale = ops.convert_to_tensor([1 / (255 * s) for s in self.std], self.compute_dtype)
        return (x - shift) * scale

    def compute_output_shape(self, shape: Shape) -> Shape:
        return shape


@register
class ConvNorm(keras.layers.Layer):
    """Convolution, batch normalisation and activation in one layer.

    While the statistics are fixed, the normalisation is folded into the kernel. That saves
    several passes over the feature map, forwards and backwards, and its scale and shift can
    still be trained.

    Parameters
    ----------
    filters : int or None
        Output channels. None makes the convolution depthwise.
    padding : {"same", "symmetric"}
        TensorFlow's padding, or PyTorch's. They differ only when ``strides`` is above 1.
    update_statistics : bool
        Whether training normalises by the batch and updates the running statistics.
    groups : int
        The channels are split into so many groups, each convolved on its own.
    """

    def __init__(
        self,
        filters: int | None,
        kernel_size: int = 1,
        strides: int = 1,
        activation: str | None = None,
        padding: str = "same",
        epsilon: float = 1e-5,
        momentum: float = 0.9,
        update_statistics: bool = True,
        groups: int = 1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.filters = filters
        self.kernel_size = kernel_size
        self.strides = strides
        self.activation = activation
        self.padding = padding
        self.epsilon = epsilon
        self.momentum = momentum
        self.update_statistics = update_statistics
        self.groups = groups

    def build(self, shape: Shape) -> None:
        size, channels = self.kernel_size, self.filters or shape[-1]
        self.kernel = zero_weight(
            self, "kernel", (size, size, shape[-1] // self.groups, self.filters or 1)
        )
        self.gamma = zero_weight(self, "gamma", (channels,))
        self.beta = zero_weight(self, "beta", (channels,))
        self.mean = zero_weight(self, "mean", (channels,), trainable=False)
        self.variance = zero_weight(self, "variance", (channels,), trainable=False)

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        if training and self.trainable and self.update_statistics:
            x = self._convolve(x, self.kernel)
            scale, shift = self._affine(*self._batch_statistics(x))
            x = x * ops.cast(scale, x.dtype)
        else:
            scale, shift = self._affine(self.mean, self.variance)
            x = self._convolve(x, self.kernel * (scale if self.filters else scale[:, None]))
        return ACTIVATIONS[self.activation](x + ops.cast(shift, x.dtype))

    def _affine(self, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        scale = self.gamma * ops.rsqrt(variance + self.epsilon)
        return scale, self.beta - mean * scale

    def _batch_statistics(self, x: Tensor) -> tuple[Tensor, Tensor]:
        mean, variance = _moments(ops.cast(x, "float32"))
        _track(self, mean, variance, self.momentum)
        return mean, variance

    def _convolve(self, x: Tensor, kernel: Tensor) -> Tensor:
        padding = "same"
        if self.padding == "symmetric" and self.strides > 1:
            edge = [self.kernel_size // 2] * 2
            x, padding = ops.pad(x, [[0, 0], edge, edge, [0, 0]]), "valid"
        convolve = ops.conv if self.filters else ops.depthwise_conv
        kernels = _in_bundles(ops.cast(kernel, x.dtype), self.groups)
        parts = ops.split(x, len(kernels), axis=-1) if len(kernels) > 1 else [x]
        results = [
            convolve(part, own, self.strides, padding, "channels_last")
            for part, own in zip(parts, kernels, strict=True)
        ]
        return ops.concatenate(results, axis=-1) if len(results) > 1 else results[0]

    def compute_output_shape(self, shape: Shape) -> Shape:
        sides = (side and -(-side // self.strides) for side in shape[1:3])
        return (shape[0], *sides, self.filters or shape[-1])

    def get_config(self) -> dict[str, Any]:
        own = ("filters", "kernel_size", "strides", "activation", "padding", "epsilon", "momentum")
        values = {name: getattr(self, name) for name in (*own, "update_statistics", "groups")}
        return {**super().get_config(), **values}


def _in_bundles(kernel: Tensor, groups: int) -> list[Tensor]:
    """A grouped kernel as plain ones, each block-diagonal over a bundle of narrow groups.

    On a CPU, Keras runs a grouped convolution only through XLA, which is many times slower.
    """
    if groups == 1:
        return [kernel]
    into, out = kernel.shape[2], kernel.shape[3] // groups
    fitting = range(1, max(1, _BUNDLE_WIDTH // into) + 1)
    size = max(count for count in fitting if groups % count == 0)
    diagonal = np.kron(np.eye(size), np.ones((into, out)))
    mask = ops.convert_to_tensor(np.tile(diagonal, groups // size), kernel.dtype)
    return ops.split(ops.tile(kernel, (1, 1, size, 1)) * mask, groups // size, axis=-1)


@register
class SqueezeExcite(keras.layers.Layer):
    """Scale each channel by a gate computed from the channel means (Hu et al., 2018)."""

    def __init__(self, hidden: int, activation: str = "silu", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.hidden = hidden
        self.activation = activation

    def build(self, shape: Shape) -> None:
        self.reduce_kernel = zero_weight(self, "reduce_kernel", (shape[-1], self.hidden))
        self.reduce_bias = zero_weight(self, "reduce_bias", (self.hidden,))
        self.expand_kernel = zero_weight(self, "expand_kernel", (self.hidden, shape[-1]))
        self.expand_bias = zero_weight(self, "expand_bias", (shape[-1],))

    def call(self, x: Tensor) -> Tensor:
        return x * self._gate(x)

    def _gate(self, x: Tensor) -> Tensor:
        gate = ops.cast(ops.mean(x, axis=(1, 2)), "float32")
        gate = ACTIVATIONS[self.activation](ops.matmul(gate, self.reduce_kernel) + self.reduce_bias)
        gate = ops.sigmoid(ops.matmul(gate, self.expand_kernel) + self.expand_bias)
        return ops.cast(gate, x.dtype)[:, None, None, :]

    def compute_output_shape(self, shape: Shape) -> Shape:
        return shape


@register
class ChannelMeans(keras.layers.Layer):
    """Average each map, or run of tokens, over its positions, and join the results."""

    full_precision = True

    def call(self, maps: list[Tensor]) -> Tensor:
        means = [
            ops.mean(x, tuple(range(1, len(x.shape) - 1))) if len(x.shape) > 2 else x for x in maps
        ]
        return ops.concatenate(means, axis=-1)

    def compute_output_shape(self, shapes: list[Shape]) -> Shape:
        return (shapes[0][0], sum(shape[-1] for shape in shapes))


@register
class FeatureNorm(keras.layers.Layer):
    """Batch normalisation of feature vectors, with no scale or shift, in float32.

    The running statistics begin as plain averages, so they are right after a few batches too.
    With ``running``, training uses them as well, which suits a batch too small to have its own.
    """

    full_precision = True

    def __init__(
        self, epsilon: float = 1e-3, momentum: float = 0.9, running: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.running = running
        self.epsilon = epsilon
        self.momentum = momentum

    def build(self, shape: Shape) -> None:
        self.mean = zero_weight(self, "mean", shape[-1:], trainable=False)
        self.variance = zero_weight(self, "variance", shape[-1:], trainable=False)
        self.batches = zero_weight(self, "batches", (), trainable=False)

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        mean, variance = self.mean, self.variance
        if training and self.trainable:
            mean, variance = _moments(x)
            momentum = ops.minimum(self.momentum, self.batches / (self.batches + 1))
            if self.running:  # the spread between batches is part of the whole
                variance += momentum * ops.square(mean - self.mean)
            _track(self, mean, variance, momentum)
            self.batches.assign(self.batches + 1)
            if self.running:
                mean, variance = self.mean, self.variance
        return (x - mean) * ops.rsqrt(variance + self.epsilon)

    def compute_output_shape(self, shape: Shape) -> Shape:
        return shape


@register
class LinearHead(keras.layers.Layer):
    """Dropout and a dense layer that starts at zero, in float32.

    The output is multiplied by ``gain``. Under Adam that lets this new layer learn at ``gain``
    times the rate of the pretrained ones below it, with one optimiser. ``offset`` is then added.
    """

    full_precision = True

    def __init__(
        self, units: int, dropout: float, gain: float, seed: int, offset: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.units = units
        self.dropout = dropout
        self.gain = gain
        self.offset = offset
        self.seed_generator = keras.random.SeedGenerator(seed)

    def build(self, shape: Shape) -> None:
        self.kernel = zero_weight(self, "kernel", (shape[-1], self.units))
        self.bias = zero_weight(self, "bias", (self.units,))

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        if training and self.dropout:
            x = keras.random.dropout(x, self.dropout, seed=self.seed_generator)
        return (ops.matmul(x, self.kernel) + self.bias) * self.gain + self.offset

    def compute_output_shape(self, shape: Shape) -> Shape:
        return (*shape[:-1], self.units)


def normalised(features: Tensor, batch_size: int, name: str) -> Tensor:
    """By each batch's own statistics, or by running ones if a batch is too small for that."""
    small = batch_size < _LEAST_BATCH_TO_NORMALISE
    return FeatureNorm(momentum=0.95 if small else 0.9, running=small, name=name, dtype="float32")(
        features
    )


def head(
    features: Tensor,
    units: int,
    dropout: float,
    batch_size: int,
    seed: int,
    offset: float = 0.0,
    *,
    pace: float = 1.0,
    large_features: bool = False,
) -> Tensor:
    """Logits from features, which are normalised first if a batch is large enough for that.

    Small batches go without, so that accumulating them equals one larger batch, unless
    ``large_features``, such as maxima, would then swing the logits.
    """
    gain = pace * _HEAD_PACE / math.sqrt(features.shape[-1])  # the same at any width
    if batch_size >= _LEAST_BATCH_TO_NORMALISE:
        features = normalised(features, batch_size, "normalised")
    elif large_features:
        features, gain = normalised(features, batch_size, "normalised"), gain / 2
    else:
        gain *= 4  # raw features vary less than normalised ones
    layer = LinearHead(units, float(dropout), gain, seed, offset, name="logits", dtype="float32")
    return layer(features)


def _moments(x: Tensor) -> tuple[Tensor, Tensor]:
    """Each channel's mean and variance over the whole batch, on however many devices it is."""
    return ops.moments(x, axes=list(range(len(x.shape) - 1)), synchronized=replicas() > 1)


def _track(layer: keras.Layer, mean: Tensor, variance: Tensor, momentum: Tensor) -> None:
    for running, batch in ((layer.mean, mean), (layer.variance, variance)):
        running.assign(running * momentum + batch * (1 - momentum))


def zero_weight(
    layer: keras.Layer, name: str, shape: Shape, trainable: bool = True
) -> keras.Variable:
    """A float32 weight that starts at zero, so that making it draws no random numbers."""
    return layer.add_weight(
        name=name,
        shape=shape,
        initializer="zeros",
        trainable=trainable,
        autocast=False,
        aggregation="none" if trainable else "only_first_replica",
    )
