"""The convolution kernels of `tensorflow_cpu`, for the cases in which oneDNN's are slow."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf
from keras import layers

from common.training.devices import has_accelerator, has_cpu_flag
from common.training.winograd import apply_winograd_convolution

# Beyond these limits, the measured gains over oneDNN were small (about 1.2 times) or negative.
_MIN_WINOGRAD_CHANNELS, _MAX_WINOGRAD_SIZE = 64, 32
_MIN_MATMUL_GRADIENT_CHANNELS = 32
_IMAGE_CHANNELS = 3
_TAPS = [(row, column) for row in range(3) for column in range(3)]
_CHUNK_PIXELS = 2**14  # A chunk's tensors stay in the CPU's cache for all nine products.


def select_convolution_kernel(
    layer: layers.Conv2D | layers.DepthwiseConv2D,
) -> Callable[..., tf.Tensor] | None:
    """Return the function that replaces the `call` of a channels-last `layer`, if there is one."""
    if isinstance(layer, layers.DepthwiseConv2D):
        return _apply_wide_depthwise_conv if _is_wide_depthwise_conv(layer) else None
    if layer.kernel_size == layer.strides == (1, 1) and layer.groups == 1 and not layer.use_bias:
        return _apply_pointwise_conv
    # Winograd's transforms would amplify the rounding of a GPU's TensorFloat-32 products.
    return _apply_3x3_conv if _is_plain_3x3_conv(layer) and not has_accelerator() else None


def _apply_pointwise_conv(layer: layers.Conv2D, inputs: tf.Tensor) -> tf.Tensor:
    """A 1x1 convolution as a matrix product."""
    _, height, width, channels = inputs.shape
    if None in (height, width):
        return type(layer).call(layer, inputs)
    product = tf.reshape(inputs, (-1, channels)) @ tf.reshape(layer.kernel, (channels, -1))
    return layer.activation(tf.reshape(product, (-1, height, width, layer.filters)))


def _is_plain_3x3_conv(layer: layers.Conv2D) -> bool:
    is_dense = layer.strides == layer.dilation_rate == (1, 1) and layer.groups == 1
    return layer.kernel_size == (3, 3) and is_dense and layer.compute_dtype == "float32"


def _apply_3x3_conv(layer: layers.Conv2D, inputs: tf.Tensor) -> tf.Tensor:
    """Choose by size: Winograd's algorithm, a faster kernel gradient, or the stock layer."""
    _, size, width, channels = inputs.shape
    if size is None or size != width:
        return type(layer).call(layer, inputs)
    is_padded = layer.padding == "same"
    if size <= _MAX_WINOGRAD_SIZE and min(channels, layer.filters) >= _MIN_WINOGRAD_CHANNELS:
        outputs = apply_winograd_convolution(inputs, layer.kernel, int(is_padded))
    elif (
        size > _MAX_WINOGRAD_SIZE
        and (channels == _IMAGE_CHANNELS or channels >= _MIN_MATMUL_GRADIENT_CHANNELS)
        and layer.filters >= _MIN_MATMUL_GRADIENT_CHANNELS
        and is_padded
        and _has_slow_kernel_gradient()
    ):
        outputs = _apply_conv_with_matmul_gradient(inputs, tf.convert_to_tensor(layer.kernel))
    else:
        return type(layer).call(layer, inputs)
    return layer.activation(tf.nn.bias_add(outputs, layer.bias) if layer.use_bias else outputs)


def _has_slow_kernel_gradient() -> bool:
    """With AVX2, oneDNN's takes up to four times as long as the convolution itself."""
    return has_cpu_flag("avx2") and not has_cpu_flag("avx512f")


@tf.custom_gradient
def _apply_conv_with_matmul_gradient(x: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Any]:
    def compute_gradients(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        input_gradient = tf.nn.conv2d_transpose(upstream, kernel, tf.shape(x), 1, "SAME")
        step = max(1, _CHUNK_PIXELS // x.shape[1] ** 2)
        correlate = _correlate_planes if x.shape[3] == _IMAGE_CHANNELS else _correlate_rows
        _, kernel_gradient = tf.while_loop(
            lambda start, _: start < tf.shape(x)[0],
            lambda start, total: (
                start + step,
                total + correlate(x[start : start + step], upstream[start : start + step]),
            ),
            (0, tf.zeros_like(kernel)),
            parallel_iterations=4,
        )
        return input_gradient, kernel_gradient

    return tf.nn.conv2d(x, kernel, 1, "SAME"), compute_gradients


def _correlate_planes(x: tf.Tensor, upstream: tf.Tensor) -> tf.Tensor:
    """Return the gradient of a padded 3x3 kernel with few input channels, as one matrix product."""
    _, size, _, filters = upstream.shape
    planes = tf.pad(tf.transpose(x, (3, 0, 1, 2)), [[0, 0], [0, 0], [1, 1], [1, 1]])
    taps = [planes[:, :, row : row + size, column : column + size] for row, column in _TAPS]
    product = tf.reshape(taps, (len(taps) * x.shape[3], -1)) @ tf.reshape(upstream, (-1, filters))
    return tf.reshape(product, (3, 3, x.shape[3], filters))


def _correlate_rows(x: tf.Tensor, upstream: tf.Tensor) -> tf.Tensor:
    """Return the gradient of a padded 3x3 kernel, as one matrix product for each of its taps."""
    stride, channels, filters = x.shape[2] + 2, x.shape[3], upstream.shape[3]
    # With one pixel per row, a tap's inputs are a slice of rows, which needs no copy.
    x = tf.reshape(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), (-1, channels))
    upstream = tf.reshape(tf.pad(upstream, [[0, 0], [0, 2], [0, 2], [0, 0]]), (-1, filters))
    offsets = [row * stride + column for row, column in _TAPS]
    upstream = upstream[: -offsets[-1]]
    count = tf.shape(upstream)[0]
    taps = [tf.matmul(x[start : start + count], upstream, transpose_a=True) for start in offsets]
    return tf.reshape(taps, (3, 3, channels, filters))


def _is_wide_depthwise_conv(layer: layers.DepthwiseConv2D) -> bool:
    height, width = layer.kernel_size
    has_symmetric_padding = layer.padding == "valid" or (layer.strides == (1, 1) and width % 2 == 1)
    is_plain = layer.dilation_rate == (1, 1) and not layer.use_bias
    return height == width > 3 and has_symmetric_padding and is_plain


def _apply_wide_depthwise_conv(layer: layers.DepthwiseConv2D, inputs: tf.Tensor) -> tf.Tensor:
    """oneDNN's kernel gradient is slow above 3x3; explicit padding selects TensorFlow's own."""
    strides, padding = (1, *layer.strides, 1), layer.padding.upper()
    margin = [layer.kernel_size[0] // 2 if padding == "SAME" else 0] * 2

    @tf.custom_gradient
    def apply_convolution(x: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Any]:
        def compute_gradients(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            input_gradient = tf.nn.depthwise_conv2d_backprop_input(
                tf.shape(x), kernel, upstream, strides, padding
            )
            kernel_gradient = tf.nn.depthwise_conv2d_backprop_filter(
                tf.cast(x, tf.float32),
                kernel.shape,
                tf.cast(upstream, tf.float32),
                strides,
                [[0, 0], margin, margin, [0, 0]],
            )
            return input_gradient, tf.cast(kernel_gradient, kernel.dtype)

        return tf.nn.depthwise_conv2d(x, kernel, strides, padding), compute_gradients

    return layer.activation(apply_convolution(inputs, tf.convert_to_tensor(layer.kernel)))
