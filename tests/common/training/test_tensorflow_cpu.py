import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from common.layers.shuffle import ChannelShuffle
from common.training import cpu_convolutions
from common.training.tensorflow_cpu import clone_with_cpu_kernels
from skinnet14_tf import SelfAttention
from tests.helpers import assert_close, generate_normal

CONV_OPERATORS = {"Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter"}


def build_model(*model_layers, input_shape=(8, 8, 4)):
    model = keras.Sequential([keras.Input(input_shape), *model_layers])
    model.set_weights(
        [np.abs(generate_normal(*w.shape, seed=index)) for index, w in enumerate(model.weights)]
    )
    return model


@tf.function(autograph=False)
def compute_outputs_and_gradients(model, training):
    x = tf.constant(3 * generate_normal(3, *model.input_shape[1:]))
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = model(x, training=training)
        loss = y * generate_normal(*y.shape, seed=1)
    return [y, *tape.gradient(loss, [x, *model.trainable_weights])]


@pytest.mark.parametrize(
    ("layer_class", "config", "training"),
    [
        (layers.BatchNormalization, {}, True),
        (layers.BatchNormalization, {"epsilon": 0.1}, False),
        (layers.BatchNormalization, {"trainable": False}, True),
        (layers.BatchNormalization, {"axis": 1}, True),
        *(
            (layers.Activation, {"activation": name}, True)
            for name in ("silu", "hard_silu", "gelu")
        ),
        (
            layers.Conv2D,
            {"filters": 3, "kernel_size": 1, "use_bias": False, "activation": "relu"},
            True,
        ),
        (layers.DepthwiseConv2D, {"kernel_size": 5, "padding": "same", "use_bias": False}, True),
        (layers.DepthwiseConv2D, {"kernel_size": 5, "strides": 2, "use_bias": False}, True),
        (layers.GlobalAveragePooling2D, {"keepdims": True}, True),
        (layers.Dense, {"units": 3, "activation": "gelu"}, True),
        (layers.Dropout, {"rate": 0.5}, False),
        (ChannelShuffle, {}, True),
        (ChannelShuffle, {"groups": 4}, True),
    ],
)
def test_kernel_matches_the_outputs_and_gradients_of_keras(layer_class, config, training):
    model = build_model(layer_class(**config))
    clone = clone_with_cpu_kernels(model)
    assert "call" in vars(clone.layers[0])
    results = (compute_outputs_and_gradients(variant, training) for variant in (clone, model))
    for actual, expected in zip(*results, strict=True):
        assert_close(actual, expected)


def assert_clone_matches(model, training):
    """Compare norms, because the rounding error of a sum does not shrink with its result."""
    model.set_weights(
        [
            generate_normal(*w.shape, seed=index) / max(w.shape)
            for index, w in enumerate(model.weights)
        ]
    )
    clone = clone_with_cpu_kernels(model)
    assert "call" in vars(clone.layers[0])
    results = (compute_outputs_and_gradients(variant, training) for variant in (clone, model))
    for actual, expected in zip(*results, strict=True):
        assert actual.shape == expected.shape
        assert np.linalg.norm(actual - expected) < 1e-4 * np.linalg.norm(expected) + 1e-5
    return clone


@pytest.mark.parametrize(
    ("shape", "padding", "replaced_operators"),
    [
        ((1, 1, 64), "same", CONV_OPERATORS),
        ((3, 3, 64), "valid", CONV_OPERATORS),
        ((15, 15, 64), "same", CONV_OPERATORS),
        ((16, 16, 64), "valid", CONV_OPERATORS),
        ((32, 32, 80), "valid", CONV_OPERATORS),
        ((33, 33, 32), "same", {"Conv2DBackpropFilter"}),
        ((90, 90, 33), "same", {"Conv2DBackpropFilter"}),  # Two chunks, of unequal size.
        ((90, 90, 3), "same", {"Conv2DBackpropFilter"}),
        ((33, 33, 64), "valid", set()),
        ((4, 6, 64), "same", set()),
        ((8, 8, 32), "same", set()),
    ],
)
def test_3x3_convolution_matches_keras(shape, padding, replaced_operators, monkeypatch):
    monkeypatch.setattr(cpu_convolutions, "has_cpu_flag", lambda flag: flag == "avx2")
    layer = layers.Conv2D(72, 3, padding=padding, activation="softsign", use_bias=shape[0] != 16)
    clone = assert_clone_matches(build_model(layer, input_shape=shape), True)
    graph = compute_outputs_and_gradients.get_concrete_function(clone, True).graph
    operators = {operation.type for operation in graph.get_operations()}
    assert CONV_OPERATORS - operators == replaced_operators


@pytest.mark.parametrize(
    "config", [{"strides": 2}, {"dilation_rate": 2}, {"groups": 2}, {"dtype": "mixed_bfloat16"}]
)
def test_other_3x3_convolutions_keep_the_stock_kernel(config):
    model = build_model(layers.Conv2D(128, 3, **config), input_shape=(8, 8, 128))
    assert "call" not in vars(clone_with_cpu_kernels(model).layers[0])


def test_3x3_convolution_keeps_the_stock_kernel_on_an_accelerator(monkeypatch):
    monkeypatch.setattr(cpu_convolutions, "has_accelerator", lambda: True)
    model = build_model(layers.Conv2D(64, 3), input_shape=(8, 8, 64))
    assert "call" not in vars(clone_with_cpu_kernels(model).layers[0])


@pytest.mark.parametrize(("num_heads", "key_dim"), [(2, 6), (3, 4)])
def test_self_attention_kernel_matches_the_layer(num_heads, key_dim):
    model = build_model(SelfAttention(num_heads, key_dim, 0.1), input_shape=(5, 6))
    assert_clone_matches(model, False)


def test_self_attention_kernel_applies_dropout_to_the_values_bias(monkeypatch):
    monkeypatch.setattr(layers.Dropout, "__call__", lambda _, x, training: x**2 if training else x)
    assert_clone_matches(build_model(SelfAttention(2, 6, 0.1), input_shape=(5, 6)), True)


@pytest.mark.parametrize("rate", [0.1, 0.75])
def test_dropout_kernel_draws_new_masks_at_its_rate(rate):
    clone = clone_with_cpu_kernels(build_model(layers.Dropout(rate, seed=0), input_shape=(333,)))
    first, second = (clone(np.ones((301, 333)), training=True).numpy() for _ in range(2))
    assert_close(np.unique(first), [0, 1 / (1 - rate)])
    assert np.mean(first == 0) == pytest.approx(rate, abs=0.005)
    assert np.mean(first + second == 0) == pytest.approx(rate**2, abs=0.005)


def test_channel_shuffle_kernel_accepts_a_list_of_groups():
    inputs = keras.Input((8, 8, 4))
    model = keras.Model(inputs, ChannelShuffle()([inputs, layers.ReLU()(inputs)]))
    x = generate_normal(2, 8, 8, 4)
    np.testing.assert_array_equal(clone_with_cpu_kernels(model)(x), model(x))


def test_fused_batch_norm_updates_its_own_moving_statistics():
    model = build_model(layers.BatchNormalization(momentum=0.75))
    clone, x = clone_with_cpu_kernels(model), 3 * generate_normal(2, 8, 8, 4)
    clone(x, training=True)
    _, _, mean, variance = model.get_weights()
    assert_close(clone.get_weights()[2], 0.75 * mean + 0.25 * x.mean((0, 1, 2)))
    assert_close(clone.get_weights()[3], 0.75 * variance + 0.25 * x.var((0, 1, 2), ddof=1))


class CompositeLayer(keras.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.activation = layers.Activation("silu")

    def call(self, inputs):
        return self.activation(inputs)


def test_kernels_reach_nested_models_and_sublayers_of_the_copy_only():
    model = build_model(build_model(CompositeLayer()))
    clone = clone_with_cpu_kernels(model)
    assert "call" in vars(clone.layers[0].layers[0].activation)
    assert "call" not in vars(model.layers[0].layers[0].activation)


def test_copy_is_saved_as_a_stock_model(tmp_path):
    model, x = build_model(layers.BatchNormalization()), generate_normal(2, 8, 8, 4)
    clone_with_cpu_kernels(model).save(tmp_path / "model.keras")
    loaded = keras.models.load_model(tmp_path / "model.keras")
    assert "call" not in vars(loaded.layers[0])
    assert_close(loaded(x), model(x))
