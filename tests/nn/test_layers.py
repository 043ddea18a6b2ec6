import numpy as np
import pytest

from kagkeras.backend import keras
from kagkeras.nn.layers import (
    ChannelMeans,
    ConvNorm,
    FeatureNorm,
    LinearHead,
    SqueezeExcite,
    Standardize,
)
from kagkeras.nn.precision import computing_in
from kagkeras.nn.tempered import TemperedSoftmax

X = np.random.default_rng(0).normal(size=(4, 9, 8, 3)).astype("float32")


def with_random_weights(layer):
    layer(X)
    rng = np.random.default_rng(1)
    layer.set_weights([rng.uniform(0.2, 1, weight.shape) for weight in layer.weights])
    return layer


@pytest.mark.parametrize(
    ("make", "mixed_dtype"),
    [
        (lambda: Standardize([0.5] * 3, [0.2] * 3), "bfloat16"),
        (lambda: ConvNorm(5, 3, 2, "silu", "symmetric"), "bfloat16"),
        (lambda: ConvNorm(None, 5, 2), "bfloat16"),
        (lambda: SqueezeExcite(2), "bfloat16"),
        (lambda: LinearHead(2, 0.1, 3.0, seed=1), "float32"),
        (lambda: TemperedSoftmax(1.3), "float32"),
    ],
)
def test_config_shape_and_dtype(make, mixed_dtype):
    layer = with_random_weights(make())
    twin = keras.saving.deserialize_keras_object(keras.saving.serialize_keras_object(layer))
    np.testing.assert_array_equal(with_random_weights(twin)(X), layer(X))
    assert tuple(layer.compute_output_shape(X.shape)) == tuple(layer(X).shape)
    model = keras.Sequential([keras.Input(X.shape[1:]), layer])
    with computing_in(model, "mixed_bfloat16"):
        assert model(X, training=True).dtype.name == mixed_dtype
    assert model(X).dtype.name == "float32"


@pytest.mark.parametrize("filters", [5, None])
@pytest.mark.parametrize("training", [False, True])
def test_conv_norm_is_a_convolution_then_batch_normalisation(filters, training):
    fused = with_random_weights(ConvNorm(filters, 3, 2, "silu"))
    shape = {"kernel_size": 3, "strides": 2, "padding": "same", "use_bias": False}
    conv = (
        keras.layers.Conv2D(filters, **shape) if filters else keras.layers.DepthwiseConv2D(**shape)
    )
    norm = keras.layers.BatchNormalization(momentum=0.9, epsilon=1e-5)
    plain = keras.Sequential(
        [keras.Input(X.shape[1:]), conv, norm, keras.layers.Activation("silu")]
    )
    plain.set_weights(fused.get_weights())
    np.testing.assert_allclose(fused(X, training=training), plain(X, training=training), atol=1e-5)
    for ours, theirs in zip(fused.get_weights(), plain.get_weights(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_channel_means_join_maps_tokens_and_vectors():
    expected = np.c_[X.mean(axis=(1, 2)), X[:, 0].mean(axis=1), X[:, 0, 0]]
    np.testing.assert_allclose(ChannelMeans()([X, X[:, 0], X[:, 0, 0]]), expected, atol=1e-6)


def test_feature_norm_has_the_right_statistics_after_one_batch():
    rows, layer = 5 + 3 * X.reshape(-1, 3), FeatureNorm()
    trained = layer(rows, training=True)
    np.testing.assert_allclose(trained, (rows - rows.mean(0)) / rows.std(0), atol=1e-3)
    np.testing.assert_allclose(layer(rows[:1]), trained[:1], atol=1e-5)


def test_batches_of_one_are_normalised_by_the_running_statistics():
    layer, rng = FeatureNorm(momentum=0.99, running=True), np.random.default_rng(0)
    outputs = [layer(np.float32(rng.normal(7, 3, (1, 50))), training=True) for _ in range(120)]
    assert abs(np.mean(outputs[60:])) < 0.05 and np.std(outputs[60:]) == pytest.approx(1, abs=0.05)
