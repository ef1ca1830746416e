"""Faster TensorFlow CPU kernels for stock Keras layers, installed in a training copy of a model.

Each kernel replaces one layer's `call` and computes the same function. The layer keeps its class,
so the copy has the same weight names as the original and is saved as a stock model. A layer of ours
supplies its own kernel as a method named `call_cpu_kernel`.
"""

from collections.abc import Callable
from functools import cache
from types import MethodType
from typing import Any

import keras
import tensorflow as tf
from keras import activations, layers, ops

from common.training.cpu_convolutions import select_convolution_kernel

_ACTIVATION_FORMULAS = {
    activations.silu: lambda x: x * tf.sigmoid(x),
    activations.hard_silu: lambda x: x * tf.nn.relu6(x + 3) / 6,
    activations.gelu: lambda x: x * (1 + tf.math.erf(x * 0.5**0.5)) / 2,
}


def clone_with_cpu_kernels(model: keras.Model) -> keras.Model:
    """Copy a model for training on a CPU with the TensorFlow backend.

    Nested models and the sublayers of composite layers are included. Subclasses of stock layers are
    left unchanged. BatchNormalization's moving variance becomes the unbiased estimate, as in
    PyTorch.

    Args:
        model: A functional or Sequential model whose layers implement `get_config`.

    Returns:
        A model with its own variables, set to the values of `model`'s weights.
    """
    clone = keras.models.clone_model(
        model,
        clone_function=lambda layer: type(layer).from_config(layer.get_config()),
        recursive=True,
    )
    clone.set_weights(model.get_weights())
    for layer in clone._flatten_layers():
        if kernel := _select_kernel(layer):
            layer.call = MethodType(kernel, layer)
    return clone


def _select_kernel(layer: keras.Layer) -> Callable[..., tf.Tensor] | None:
    if getattr(layer, "data_format", "channels_last") != "channels_last":
        return None
    match type(layer):
        case layers.BatchNormalization if (
            layer.center and layer.scale and not (layer.synchronized or layer.renorm)
        ):
            return _apply_fused_batch_norm
        case layers.Activation if layer.activation in _ACTIVATION_FORMULAS:
            return _apply_compiled_activation
        case layers.Dense if layer.activation in _ACTIVATION_FORMULAS and layer.use_bias:
            return _apply_dense_with_compiled_activation
        case layers.Dropout if layer.noise_shape is None and 0 < layer.rate < 1:
            return _apply_dropout
        case layers.Conv2D | layers.DepthwiseConv2D:
            return select_convolution_kernel(layer)
        # A half-precision sum would overflow.
        case layers.GlobalAveragePooling2D if layer.compute_dtype == "float32":
            return _apply_average_pooling
    return vars(type(layer)).get("call_cpu_kernel")


def _apply_fused_batch_norm(
    layer: layers.BatchNormalization, inputs: tf.Tensor, training: bool = False, mask: Any = None
) -> tf.Tensor:
    """Keras 3 does not use TensorFlow's fused kernel, and casts half-precision inputs."""
    if inputs.shape.rank != 4 or layer.axis not in (-1, 3) or mask is not None:
        return type(layer).call(layer, inputs, training, mask)
    if not (training and layer.trainable):
        scale = layer.gamma * tf.math.rsqrt(layer.moving_variance + layer.epsilon)
        offset = layer.beta - layer.moving_mean * scale
        return inputs * tf.cast(scale, inputs.dtype) + tf.cast(offset, inputs.dtype)
    outputs, mean, variance = tf.compat.v1.nn.fused_batch_norm(
        inputs, layer.gamma, layer.beta, epsilon=layer.epsilon
    )
    for moving, current in ((layer.moving_mean, mean), (layer.moving_variance, variance)):
        moving.assign(moving * layer.momentum + current * (1 - layer.momentum))
    return outputs


def _apply_compiled_activation(layer: layers.Activation, inputs: tf.Tensor) -> tf.Tensor:
    """XLA fuses an activation's elementwise operators into one pass over memory."""
    return _compile_activation(layer.activation)(inputs)


def _apply_dense_with_compiled_activation(
    layer: layers.Dense, inputs: tf.Tensor, training: bool | None = None
) -> tf.Tensor:
    return _compile_activation(layer.activation)(ops.matmul(inputs, layer.kernel) + layer.bias)


@cache
def _compile_activation(activation: Callable[..., Any]) -> Callable[[tf.Tensor], tf.Tensor]:
    formula = _ACTIVATION_FORMULAS[activation]

    @tf.function(jit_compile=True, autograph=False)
    def compute_output(x: tf.Tensor) -> tf.Tensor:
        return tf.cast(formula(tf.cast(x, tf.float32)), x.dtype)

    @tf.function(jit_compile=True, autograph=False)
    def compute_gradient(x: tf.Tensor, upstream: tf.Tensor) -> tf.Tensor:
        x_float32 = tf.cast(x, tf.float32)
        [gradient] = tf.gradients(formula(x_float32), x_float32, tf.cast(upstream, tf.float32))
        return tf.cast(gradient, x.dtype)

    @tf.custom_gradient
    def apply_activation(x: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        # With flattened tensors, one trace serves every layer.
        def call_flattened(function: Any, *tensors: tf.Tensor) -> tf.Tensor:
            result = function(*(tf.stop_gradient(tf.reshape(tensor, [-1])) for tensor in tensors))
            return tf.ensure_shape(tf.reshape(result, tf.shape(x)), x.shape)

        return (
            call_flattened(compute_output, x),
            lambda upstream: call_flattened(compute_gradient, x, upstream),
        )

    return apply_activation


def _apply_dropout(layer: layers.Dropout, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
    """Random bits are most of the cost, so this draws 16 per value instead of 32."""
    if not training:
        return inputs
    count, seed = tf.size(inputs), layer.seed_generator.next()
    words = tf.random.stateless_uniform(
        [count // 2 + 1], tf.cast(seed, "int64"), None, None, "int32"
    )
    draws = tf.reshape(tf.reshape(tf.bitcast(words, "int16"), [-1])[:count], tf.shape(inputs))
    is_kept = draws >= int(layer.rate * 2**16) - 2**15
    return inputs * tf.ensure_shape(tf.cast(is_kept, inputs.dtype) / (1 - layer.rate), inputs.shape)


def _apply_average_pooling(layer: layers.GlobalAveragePooling2D, inputs: tf.Tensor) -> tf.Tensor:
    """The gradient of a sum takes one pass over the feature map; that of a mean takes two."""
    pixel_count = tf.cast(tf.reduce_prod(tf.shape(inputs)[1:3]), inputs.dtype)
    return tf.reduce_sum(inputs, (1, 2), keepdims=layer.keepdims) / pixel_count
