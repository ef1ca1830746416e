"""Compiled inference with a Keras model, on TensorFlow or JAX."""

import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from common.input_pipeline.sampling import ImageCollection
from common.training.devices import has_accelerator

type Forward = Callable[[np.ndarray], np.ndarray]
"""Maps uint8 images of shape `(N, height, width, 3)` to float32 outputs of shape `(N, ...)`."""

_MAX_BATCH_PIXELS = 2**19  # Larger batches exceed the CPU's cache.
_ACCELERATOR_BATCH_FACTOR = 8


def get_inference_batch_size(image_size: int) -> int:
    """Return the batch size at which a CPU classifies images of this size fastest."""
    return int(np.clip(_MAX_BATCH_PIXELS // image_size**2, 2, 256))


def pad_single_image_batch(batch: np.ndarray) -> np.ndarray:
    """Repeat a batch of one, which oneDNN convolves a thousand times slower on some CPUs."""
    return np.repeat(batch, 2, axis=0) if len(batch) == 1 else batch


def compile_function(model: keras.Model, function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that calls `model`.

    Args:
        model: The model. Each call uses the current values of its variables.
        function: Maps tensors to a tensor or a structure of tensors, all with one batch axis.

    Returns:
        The same function for NumPy arrays.
    """
    compiled = _compile_with_jax if keras.backend.backend() == "jax" else _compile_with_tensorflow
    run_batch = compiled(model, function)

    def call_compiled(*arrays: np.ndarray) -> Any:
        outputs = run_batch(*map(pad_single_image_batch, arrays))
        return keras.tree.map_structure(lambda output: np.array(output)[: len(arrays[0])], outputs)

    return call_compiled


def _compile_with_tensorflow(_: keras.Model, function: Callable[..., Any]) -> Callable[..., Any]:
    import tensorflow as tf

    traced = tf.function(function, autograph=False)

    def run_batch(*arrays: np.ndarray) -> Any:
        # With an unknown batch size, one trace serves every batch.
        specs = (tf.TensorSpec((None, *array.shape[1:]), array.dtype) for array in arrays)
        return traced.get_concrete_function(*specs)(*map(tf.constant, arrays))

    return run_batch


def _compile_with_jax(model: keras.Model, function: Callable[..., Any]) -> Callable[..., Any]:
    import jax

    variables = model.variables

    @jax.jit
    def run_stateless(values: list[Any], *arrays: Any) -> Any:
        with keras.StatelessScope(zip(variables, values, strict=True)):
            return function(*arrays)

    return lambda *arrays: run_stateless([variable.value for variable in variables], *arrays)


def compile_forward_function(model: keras.Model) -> Forward:
    """Compile `model` in inference mode, for uint8 images."""
    return compile_function(
        model, lambda images: model(keras.ops.cast(images, "float32"), training=False)
    )


def compute_logits(
    forward: Forward, samples: ImageCollection, batch_count: int | None = None
) -> np.ndarray:
    """Apply `forward` to `samples`, or to their first `batch_count` batches; one row for each."""
    max_size = get_inference_batch_size(len(samples.get_images([0])[0]))
    if has_accelerator():
        max_size *= _ACCELERATOR_BATCH_FACTOR
    batches = np.array_split(np.arange(len(samples)), math.ceil(len(samples) / max_size))
    # Padding gives every batch one shape, which JAX compiles once.
    padded = (np.resize(indices, len(batches[0])) for indices in batches[:batch_count])
    logits = (forward(np.stack(samples.get_images(indices))) for indices in padded)
    return np.concatenate(
        [rows[: len(indices)] for rows, indices in zip(logits, batches, strict=False)]
    )
