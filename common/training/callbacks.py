"""Keras callbacks for weight averaging, validation and training in several phases."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import keras
import numpy as np

from common.input_pipeline.sampling import ImageCollection
from common.models.forward import compile_forward_function, compute_logits
from common.models.types import Weights
from common.models.weights import set_weights
from common.training.folding import get_inference_weights

Logs = dict[str, Any]


class WeightAveraging(keras.callbacks.Callback):
    """After each epoch, set a second model to the moving average of the trained weights.

    Args:
        network: The model that receives the average. It has the trained model's weight names.
        decay: The fraction of the average that each epoch retains; 0 copies the latest weights.
            Early epochs retain less, so that the initial weights fade quickly.
        average: The average to resume from.
    """

    def __init__(self, network: keras.Model, decay: float, average: Weights | None = None) -> None:
        super().__init__()
        self.network = network
        self.decay = decay
        self.average = average or {}

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        latest = get_inference_weights(self.model)
        decay = min(self.decay, epoch / (epoch + 4))
        if decay and self.average:
            latest = {  # A pruned weight stays zero.
                name: (decay * self.average[name] + (1 - decay) * value) * (value != 0)
                for name, value in latest.items()
            }
        self.average = latest
        set_weights(self.network, self.average, "The weight average")


class Validation(keras.callbacks.Callback):
    """After each epoch, score a model and add the scores to the logs, prefixed with `val_`.

    Args:
        network: The model to score, such as the one that `WeightAveraging` updates.
        images: The validation images, at the input size of `network`.
        compute_scores: Maps logits of shape `(len(images), num_classes)` to scores by name.
            If a logit is not finite, the only score is a `val_loss` of NaN.
    """

    logits: np.ndarray
    """The latest epoch's logits."""

    def __init__(
        self,
        network: keras.Model,
        images: ImageCollection,
        compute_scores: Callable[[np.ndarray], Mapping[str, float]],
    ) -> None:
        super().__init__()
        self._forward = compile_forward_function(network)
        self._images = images
        self._compute_scores = compute_scores
        self._compilation: Future[np.ndarray] | None = None

    def on_train_begin(self, logs: Logs | None = None) -> None:
        """Compile the forward pass in a thread, while native code compiles the training step."""
        executor = ThreadPoolExecutor(1)
        self._compilation = executor.submit(compute_logits, self._forward, self._images, 1)
        executor.shutdown(wait=False)

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        if self._compilation:
            self._compilation.result()
        self.logits = compute_logits(self._forward, self._images)
        is_finite = np.isfinite(self.logits).all()
        scores = self._compute_scores(self.logits) if is_finite else {"loss": np.nan}
        logs |= {f"val_{name}": value for name, value in scores.items()}


class MultiPhaseCallbacks(keras.callbacks.CallbackList):
    """Presents consecutive `fit` calls, on different models, to its callbacks as one training.

    Call `begin_phase` before each `fit`, and `finish_training` after the last.

    Args:
        callbacks: The callbacks, in the order in which they run.
        previous_logs: The logs of the epochs before a resumption. They are replayed into each
            `EarlyStopping`, which then stops at the same epoch as without the interruption.
        **params: The callbacks' `params`, such as `epochs` and `steps`.
    """

    def __init__(
        self,
        callbacks: Sequence[keras.callbacks.Callback],
        previous_logs: Sequence[Logs] = (),
        **params: Any,
    ) -> None:
        super().__init__(list(callbacks), add_history=True, **params)
        self._previous_logs = list(previous_logs)
        self._latest_logs = previous_logs[-1] if previous_logs else {}
        self._has_begun = False

    def begin_phase(self, model: keras.Model) -> bool:
        """Attach the next model to fit, and return whether training should continue."""
        self.set_model(model)
        model.stop_training = False
        if not self._has_begun:
            self._has_begun = True
            super().on_train_begin()
            for epoch, logs in enumerate(self._previous_logs):
                model.stop_training = False
                for callback in self.callbacks:
                    if isinstance(callback, keras.callbacks.EarlyStopping):
                        callback.on_epoch_end(epoch, logs)
        return not model.stop_training

    def on_train_begin(self, logs: Logs | None = None) -> None:
        """Ignore the beginning of one phase."""

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        # The base class passes on a copy, to which the validation scores would be lost.
        self._flush_futures()
        self._latest_logs = {name: float(value) for name, value in logs.items()}
        for callback in self.callbacks:
            callback.on_epoch_end(epoch, self._latest_logs)

    def on_train_end(self, logs: Logs | None = None) -> None:
        """Ignore the end of one phase."""

    def finish_training(self) -> None:
        """Call `on_train_end` of each callback, if training has begun."""
        if self._has_begun:
            super().on_train_end(self._latest_logs)


class FlushingTensorBoard(keras.callbacks.TensorBoard):
    """`TensorBoard` that writes each epoch to disk at once, so that an interruption loses none."""

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        super().on_epoch_end(epoch, logs)
        for writer in self._writers.values():
            writer.flush()
