"""The devices, kernels and precision with which the current Keras backend trains."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import keras
from keras.src.utils import module_utils

from common.config.recipe import Recipe
from common.errors import validate_parameter

_MAX_COMPILATION_CACHE_BYTES = 2**30
_DEFAULT_DEVICE_MEMORY = 2**33
_MIN_BFLOAT16_CAPABILITY = 8  # NVIDIA Ampere.
_PIPELINE_VARIABLE = "POCKETDERM_PIPELINE"
# On a CPU, these Grappler passes take seconds per graph and do not speed up the training step.
_SKIPPED_GRAPH_OPTIMIZERS = (
    "arithmetic_optimization",
    "constant_folding",
    "dependency_optimization",
    "layout_optimizer",
    "loop_optimization",
    "shape_optimization",
)


def uses_tensorflow() -> bool:
    """Return whether TensorFlow is the Keras backend."""
    return keras.backend.backend() == "tensorflow"


@contextmanager
def prevent_tensorflow_import() -> Iterator[None]:
    """Make Keras treat TensorFlow as not installed, unless it is already imported.

    On any backend, Keras imports it to seed it and to test for its types, which takes seconds.
    """
    was_available = module_utils.tensorflow._available
    if "tensorflow" not in sys.modules:
        module_utils.tensorflow._available = False
    try:
        yield
    finally:
        module_utils.tensorflow._available = was_available


def has_accelerator() -> bool:
    """Return whether the backend has a device other than the CPU."""
    return not keras.distribution.list_devices()[0].startswith("cpu")


def uses_device_pipeline() -> bool:
    """Return whether to train with `fit_on_device`: by default, if there is an accelerator."""
    value = os.environ.get(_PIPELINE_VARIABLE) or ("device" if has_accelerator() else "host")
    validate_parameter(value in ("device", "host"), _PIPELINE_VARIABLE, "device or host", value)
    return value == "device"


def uses_cpu_kernels() -> bool:
    """Return whether to train a copy of the network that has TensorFlow's faster kernels."""
    return uses_tensorflow() and not uses_device_pipeline()


def get_device_memory() -> int:
    """Return the bytes that the backend may allocate on one device."""
    if uses_tensorflow():
        from tensorflow.python.client.device_lib import list_local_devices

        limits = [item.memory_limit for item in list_local_devices() if item.device_type == "GPU"]
    else:
        import jax

        limits = [(item.memory_stats() or {}).get("bytes_limit") for item in jax.local_devices()]
    return min(filter(None, limits), default=_DEFAULT_DEVICE_MEMORY)


def get_replica_count() -> int:
    """Return the number of devices that share each batch."""
    return len(keras.distribution.list_devices())


@contextmanager
def use_training_devices() -> Iterator[None]:
    """Build and fit a model in this block, to train it on every local device.

    These are the accelerators, or else the logical CPUs that the user has configured.
    """
    with ExitStack() as stack:
        if uses_tensorflow():
            stack.enter_context(_get_tensorflow_strategy().scope())
            if not has_accelerator():
                stack.enter_context(_skip_graph_optimizers())
        elif get_replica_count() > 1:
            stack.enter_context(keras.distribution.DataParallel().scope())
        yield


def cache_compiled_steps(directory: Path) -> None:
    """Keep JAX's compiled functions in `directory` for later processes, unless it has a cache."""
    if keras.backend.backend() != "jax":
        return
    import jax

    if jax.config.jax_compilation_cache_dir is None:
        jax.config.update("jax_compilation_cache_dir", str(directory))
        jax.config.update("jax_compilation_cache_max_size", _MAX_COMPILATION_CACHE_BYTES)


def trace_train_step_once(model: keras.Model) -> None:
    """Make `fit` on a `tf.data.Dataset` trace one graph, for an unknown batch size.

    Keras traces the first batch's shape, and traces again for the smaller last batch.
    """
    if uses_tensorflow() and get_replica_count() == 1:
        import tensorflow as tf

        # A trace that creates the metric variables of several losses would be repeated too.
        outputs = keras.tree.map_structure(lambda y: tf.zeros((1, *y.shape[1:])), model.output)
        model.compute_loss(y=outputs, y_pred=outputs)
        model.train_function = tf.function(
            lambda iterator: model.train_step(next(iterator)), autograph=False
        )


@contextmanager
def _skip_graph_optimizers() -> Iterator[None]:
    import tensorflow as tf

    user_options = tf.config.optimizer.get_experimental_options()
    names = [name for name in _SKIPPED_GRAPH_OPTIMIZERS if name not in user_options]
    tf.config.optimizer.set_experimental_options(dict.fromkeys(names, False))
    try:
        yield
    finally:
        tf.config.optimizer.set_experimental_options(dict.fromkeys(names))


@cache
def _get_tensorflow_strategy() -> Any:
    import tensorflow as tf

    if has_accelerator() and not uses_device_pipeline():  # Keras would then disable XLA.
        tf.config.experimental.enable_op_determinism()
    if get_replica_count() > 1:
        return tf.distribute.MirroredStrategy(keras.distribution.list_devices())
    return tf.distribute.get_strategy()


def select_dtype_policy(recipe: Recipe) -> str:
    """Return the name of the Keras dtype policy for training `recipe`."""
    if has_accelerator():
        return "mixed_bfloat16" if _supports_accelerator_bfloat16() else "mixed_float16"
    # XLA's CPU backend, which JAX uses, gave NaN losses in bfloat16.
    if recipe.bfloat16 and uses_tensorflow() and has_cpu_flag("avx512_bf16"):
        return "mixed_bfloat16"
    return "float32"


def _supports_accelerator_bfloat16() -> bool:
    if uses_tensorflow():
        import tensorflow as tf

        gpus = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
        versions = [details.get("compute_capability", (0,))[0] for details in gpus]
    else:
        import jax

        devices = (device for device in jax.local_devices() if device.platform != "tpu")
        majors = (str(getattr(gpu, "compute_capability", 0)).partition(".")[0] for gpu in devices)
        versions = [int(major) if major.isdigit() else 0 for major in majors]
    return all(version >= _MIN_BFLOAT16_CAPABILITY for version in versions)


@cache
def has_cpu_flag(flag: str) -> bool:
    """Return whether Linux lists `flag` for the CPU; False on other systems."""
    cpu_info = Path("/proc/cpuinfo")
    return cpu_info.exists() and flag in cpu_info.read_text().split()


@contextmanager
def use_dtype_policy(policy: str) -> Iterator[None]:
    """Make `policy` the default of the layers that are created in the block."""
    previous_policy = keras.config.dtype_policy()
    keras.config.set_dtype_policy(policy)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(previous_policy)
