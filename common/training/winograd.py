"""A 3x3 convolution as matrix products, by Winograd's minimal filtering (Lavin and Gray, 2016).

A tile of 7x7 outputs takes 81 multiplications per pair of channels, instead of 441. In float32
the relative error is about 1e-5.
"""

import math

import numpy as np
import tensorflow as tf

_MAX_TILE_SIZE = 7  # The rounding error grows exponentially with it.


def create_transforms(size: int, margin: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the input, kernel and output transforms of an axis of `size` pixels.

    Args:
        size: The length of the axis.
        margin: The number of zeros that pad each end.

    Returns:
        Arrays of shape `(points, tiles, size)`, `(points, 3)` and `(outputs, points, tiles)`.
    """
    output_size = size + 2 * margin - 2
    tile_count = math.ceil(output_size / _MAX_TILE_SIZE)
    tile_size = math.ceil(output_size / tile_count)
    point_count = tile_size + 2
    # Homogeneous points at equal angles give well-conditioned Vandermonde matrices.
    angles = np.arange(point_count)[:, None] * np.pi / point_count
    kernel, output, product = (
        np.sin(angles) ** np.arange(length) * np.cos(angles) ** np.arange(length)[::-1]
        for length in (3, tile_size, point_count)
    )
    pixels = np.arange(point_count)[:, None] + tile_size * np.arange(tile_count) - margin
    inputs = np.tensordot(np.linalg.inv(product).T, pixels[..., None] == np.arange(size), 1)
    outputs = np.einsum("po,st->sopt", output, np.eye(tile_count))
    return inputs, kernel, outputs.reshape(-1, point_count, tile_count)[:output_size]


def apply_winograd_convolution(inputs: tf.Tensor, kernel: tf.Tensor, margin: int) -> tf.Tensor:
    """Convolve square float32 `inputs`, padded by `margin`, with a 3x3 `kernel` at stride 1."""
    size, (channels, filters) = inputs.shape[1], kernel.shape[2:]
    to_tiles, to_points, to_pixels = (m.astype("f4") for m in create_transforms(size, margin))
    output_size, point_count, tile_count = to_pixels.shape
    # With the spatial axes first, each transform is a product from the left.
    x = _transform_axes(to_tiles.reshape(-1, size), tf.transpose(inputs, (1, 2, 0, 3)))
    weights = _transform_axes(to_points, kernel)
    x = tf.reshape(x, (point_count, tile_count, point_count, -1, channels))
    x @= tf.reshape(weights, (point_count, 1, point_count, channels, filters))
    x = _transform_axes(to_pixels.reshape(output_size, -1), x)
    return tf.transpose(tf.reshape(x, (output_size, output_size, -1, filters)), (2, 0, 1, 3))


def _transform_axes(matrix: np.ndarray, x: tf.Tensor) -> tf.Tensor:
    """Apply `matrix` to both spatial axes of `x`, which come first in its row-major order."""
    output_size, size = matrix.shape
    rows = tf.matmul(matrix, tf.reshape(x, (size, -1)))
    return tf.matmul(matrix, tf.reshape(rows, (output_size, size, -1)))
