"""Training on an accelerator: images and augmentation on the device, in a step compiled by XLA."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from typing import Any

import keras
import numpy as np

from common.input_pipeline.augmentation import resize_source
from common.input_pipeline.device_augmentation import ViewRendering
from common.input_pipeline.pipeline import InputPipeline
from common.input_pipeline.sampling import split_into_batches
from common.training.devices import get_device_memory, get_replica_count, uses_tensorflow

_MAX_CACHE_MEMORY_FRACTION = 0.25
_MAX_STEPS_PER_CALL = 32


class _AugmentingModel(keras.Model):
    """Trains `model`, which remains the model that callbacks see and stop."""

    def __init__(self, model: keras.Model, rendering: ViewRendering) -> None:
        super().__init__(name=model.name)
        self.model, self.rendering, self.history, self.built = model, rendering, None, True
        if not uses_tensorflow():  # Within an epoch, JAX's trainer holds the variables' values.
            model.state_sync = self.state_sync
        # MirroredStrategy's replicas trace in threads that wait for each other.
        self._tracing_lock = nullcontext() if uses_tensorflow() else threading.Lock()

    def train_step(self, *args: Any) -> Any:
        with self._tracing_lock:  # Keras keeps the regularization losses of a trace in the model.
            return super().train_step(*args)

    def call(self, inputs: Any, training: bool = False) -> Any:
        return self.model(self.rendering(inputs), training=training)

    @property
    def stop_training(self) -> bool:
        return self.model.stop_training

    @stop_training.setter
    def stop_training(self, value: bool) -> None:
        self.model.stop_training = value


def fit_on_device(
    model: keras.Model,
    pipeline: InputPipeline,
    epochs: range,
    callbacks: keras.callbacks.CallbackList,
) -> None:
    """Fit a model to the batches of `pipeline`, which are rendered within its training step.

    The images stay on the device if they take at most a quarter of its memory. Otherwise each
    batch's sources are streamed to it.

    Args:
        model: A result of `compile_training_model`.
        pipeline: The samples, their order and their views.
        epochs: Zero-based epoch indices.
        callbacks: Callbacks that are attached to `model`.
    """
    image_size, replica_count = model.input_shape[1], get_replica_count()
    max_cache_bytes = _MAX_CACHE_MEMORY_FRACTION * get_device_memory()
    cache = _load_cache(pipeline, image_size, max_cache_bytes)
    create_batch = partial(pipeline.create_device_batch, is_cached=cache is not None)
    trainer = _AugmentingModel(model, ViewRendering(pipeline.recipe.augment, image_size, cache))
    # The discarded step trains a copy of every variable, and the cache is one.
    can_copy_state = cache is None or 2 * cache.nbytes <= max_cache_bytes
    del cache
    step_count = select_steps_per_call(len(pipeline.labels), pipeline.recipe.batch_size)
    # Keras can neither compile nor loop a step of TensorFlow's MirroredStrategy.
    is_mirrored = uses_tensorflow() and replica_count > 1
    trainer.compile(
        model.optimizer,
        model.loss,
        model.get_compile_config()["loss_weights"],
        steps_per_execution=1 if is_mirrored else step_count,
        jit_compile=not is_mirrored,
    )
    with ThreadPoolExecutor(1) as executor:
        if not uses_tensorflow() and replica_count == 1 and can_copy_state:
            batches = split_into_batches(
                np.arange(len(pipeline.labels)), pipeline.recipe.batch_size
            )
            if len(batches[-1]) != len(batches[0]):
                last_batch = create_batch(batches[-1], image_size, np.random.default_rng(0))
                executor.submit(_prepare_discarded_step(trainer, last_batch))
        for epoch in epochs:  # In one `fit`, a call's steps could span two epochs.
            trainer.fit(
                pipeline.stream_batches(
                    range(epoch, epoch + 1), image_size, replica_count, create_batch
                ),
                initial_epoch=epoch,
                epochs=epoch + 1,
                steps_per_epoch=pipeline.steps_per_epoch,
                shuffle=False,
                callbacks=callbacks,
            )
            if model.stop_training:
                break


def _prepare_discarded_step(trainer: _AugmentingModel, batch: Any) -> Callable[[], object]:
    """Return a function that makes JAX compile the step for `batch`, by training a copy on it.

    An epoch's last batch has its own size, and its step can then compile beside the others'.
    """
    import jax

    trainer._compile_loss.build(trainer.model.output, trainer.model.output)
    trainer.make_train_function()
    variables = (
        trainer.trainable_variables,
        trainer.non_trainable_variables,
        trainer.optimizer.variables,
        trainer.metrics_variables,
    )
    state = jax.device_put(jax.tree.map(lambda item: item.value, variables), may_alias=False)
    if trainer.steps_per_execution > 1:
        batch = jax.tree.map(lambda values: values[None], batch)
    return partial(trainer.train_function, state, iter([jax.device_put(batch)]))


def select_steps_per_call(sample_count: int, batch_size: int) -> int:
    """Return a divisor of an epoch's full batches, so that JAX compiles no step for a remainder."""
    full_count = max(1, sample_count // batch_size - (sample_count % batch_size == 1))
    return max(count for count in range(1, _MAX_STEPS_PER_CALL + 1) if full_count % count == 0)


def _load_cache(pipeline: InputPipeline, image_size: int, max_bytes: float) -> np.ndarray | None:
    def load_source(index: int) -> np.ndarray:
        (image,) = pipeline.images.get_images([index])
        return resize_source(image, image_size, pipeline.recipe.augment)

    image_count, first = len(pipeline.images), load_source(0)
    if image_count * first.nbytes > max_bytes:
        return None
    return np.fromiter(map(load_source, range(image_count)), (np.uint8, first.shape), image_count)
