"""Importing Keras without start-up messages, and scoped changes to its global configuration."""

import io
import logging
import os
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from functools import cache
from pathlib import Path

from common.matplotlib_setup import import_matplotlib

_INITIALIZER_LOCK = threading.RLock()


@contextmanager
def suppress_output() -> Iterator[None]:
    """Discard Python's standard output, standard error and warnings, and native standard error."""
    with (
        suppress_native_output(),
        redirect_stdout(io.StringIO()),
        redirect_stderr(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
    ):
        yield


@contextmanager
def suppress_native_output() -> Iterator[None]:
    """Discard what native libraries write to file descriptor 2."""
    sys.stderr.flush()
    original_descriptor = os.dup(2)
    try:
        with Path(os.devnull).open("w") as null_device:
            os.dup2(null_device.fileno(), 2)
            yield
    finally:
        sys.stderr.flush()
        os.dup2(original_descriptor, 2)
        os.close(original_descriptor)


def import_keras() -> None:
    """Import Keras without its backend's start-up messages. Sets no environment variable."""
    if "keras" not in sys.modules:
        import_matplotlib()
        with suppress_native_output():
            import keras  # noqa: F401


@cache
def initialize_backend() -> None:
    """Import Keras with the application's defaults for the settings that the user has not made."""
    # The backends read these variables once, at import.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    import_keras()
    if tensorflow := sys.modules.get("tensorflow"):
        with suppress_native_output():
            tensorflow.config.list_physical_devices()
    for logger in map(logging.getLogger, ("tensorflow", "absl")):
        if logger.level == logging.NOTSET:
            logger.setLevel(logging.ERROR)


@contextmanager
def use_channels_last() -> Iterator[None]:
    """Create layers for `(batch, height, width, channels)` tensors, whatever keras.json says."""
    import keras

    previous_format = keras.config.image_data_format()
    keras.config.set_image_data_format("channels_last")
    try:
        yield
    finally:
        keras.config.set_image_data_format(previous_format)


@contextmanager
def initialize_with_numpy() -> Iterator[None]:
    """On JAX, compute the initial values of new variables with Keras's NumPy backend.

    JAX would compile each initializer for each shape, which takes most of a network's construction.
    """
    import keras

    if keras.backend.backend() != "jax":
        yield
        return
    from unittest.mock import patch

    import numpy as np
    from keras.src.backend.numpy import random
    from keras.src.initializers import random_initializers
    from keras.src.random.seed_generator import draw_seed

    with (
        _INITIALIZER_LOCK,
        patch.object(random, "draw_seed", lambda seed: np.asarray(draw_seed(seed))),
        patch.object(random_initializers, "random", random),
        patch.object(keras.initializers.Zeros, "__call__", staticmethod(np.zeros)),
        patch.object(keras.initializers.Ones, "__call__", staticmethod(np.ones)),
    ):
        yield
