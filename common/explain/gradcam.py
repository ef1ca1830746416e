"""Grad-CAM (Selvaraju et al., 2017) as one function call."""

from collections.abc import Sequence
from typing import Any, get_args

import keras
import numpy as np

from common.config.heatmaps import HeatmapMethod
from common.errors import ArgumentError, validate_argument
from common.explain.explainer import Explainer, get_default_layer
from common.models.classifier import ImageClassifier
from common.models.forward import get_inference_batch_size

_MAX_EAGER_BATCHES = 8  # Small inputs skip the fixed cost of tracing.


def compute_gradcam(
    model: keras.Model,
    images: Any,
    classes: int | str | Sequence[int | str] | np.ndarray | None = None,
    layer: str | keras.Layer | None = None,
    method: HeatmapMethod | None = None,
) -> np.ndarray:
    """Compute Grad-CAM heatmaps.

    The gradients are those of the logits, also if the model ends in a softmax or a sigmoid. Each
    cell of the feature map is drawn at the center of its receptive field.

    Args:
        model: A functional, Sequential or subclassed image classifier. It may nest other models.
        images: A uint8 or floating-point batch, as `model` takes it: `(N, height, width, 3)`.
        classes: The class to explain, for all images or for each: an index, or one of
            `model.class_names`. Defaults to the class with the highest logit.
        layer: The feature layer or its name. Defaults to `model.get_heatmap_layer(method)`, or else
            to the last layer whose output is a feature map.
        method: "gradcam" weights each channel by its mean gradient. "elementwise" sums the positive
            products of activation and gradient, which also works at earlier, finer layers, and
            smooths the result. The others are "gradcam++", "scorecam" and "pooling". Defaults to
            "elementwise" for an `ImageClassifier`, and to "gradcam" for other models.

    Returns:
        float32 heatmaps of shape `(N, height, width)`, each with a maximum of 1. A heatmap is all
        zero if no position contributes more to the class than the others.

    Raises:
        ValueError: If an argument's shape, dtype or value does not fit `model`.
    """
    validate_argument(isinstance(model, keras.Model), "model", "a keras.Model", type(model))
    images = _validate_images(model, images)
    class_indices = _get_class_indices(model, classes, len(images))
    method = method or ("elementwise" if isinstance(model, ImageClassifier) else "gradcam")
    methods = get_args(HeatmapMethod)
    validate_argument(method in methods, "method", f"one of {methods}", method)
    layer = layer or get_default_layer(model, method)
    batch_size, heatmaps = get_inference_batch_size(max(images.shape[1:])), []
    # Another model's `call` may branch on a tensor's value, which tracing rejects.
    is_compiled = (
        isinstance(model, ImageClassifier) and len(images) > _MAX_EAGER_BATCHES * batch_size
    )
    explainer = Explainer(model, images.shape[1:], layer, is_compiled)
    for start in range(0, len(images), batch_size):
        batch = slice(start, start + batch_size)
        activations = explainer.compute_activations(images[batch], class_indices[batch])
        num_classes = activations.logits.shape[1]
        validate_argument(
            class_indices.max() < num_classes, "classes", f"below {num_classes}", classes
        )
        heatmaps.append(explainer.compute_heatmaps(method, images[batch], activations))
    return np.concatenate(heatmaps)


def _validate_images(model: keras.Model, images: Any) -> np.ndarray:
    try:
        images = np.asarray(images)
    except ValueError as error:
        raise ArgumentError(f"images must all have the same shape: {error}") from None
    is_valid = images.dtype == np.uint8 or "float" in images.dtype.name
    validate_argument(is_valid, "images.dtype", "uint8 or floating-point", str(images.dtype))
    expected = _get_input_shape(model)
    is_valid = images.ndim == len(expected) == 4 and images.size > 0
    is_valid &= all(
        length in (None, actual)
        for length, actual in zip(expected[1:], images.shape[1:], strict=False)
    )
    validate_argument(is_valid, "images.shape", f"a batch of shape {expected}", images.shape)
    if images.dtype != np.uint8 and not np.isfinite(images).all():
        raise ArgumentError("images must be finite; got NaN or infinite values.")
    return images


def _get_input_shape(model: keras.Model) -> tuple[int | None, ...]:
    if inputs := getattr(model, "inputs", None):
        validate_argument(len(inputs) == 1, "model's number of inputs", "1", len(inputs))
        return tuple(inputs[0].shape)
    return (None,) * 4


def _get_class_indices(model: keras.Model, classes: Any, num_images: int) -> np.ndarray:
    if classes is None:
        return np.full(num_images, -1)
    values = np.asarray(classes)
    if values.dtype.kind in "UO":
        names = list(getattr(model, "class_names", None) or ())
        is_valid = all(value in names for value in values.flat)
        validate_argument(is_valid, "classes", f"indices, or names from {names}", classes)
        values = np.vectorize(names.index, otypes=[int])(values)
    is_valid = (
        values.dtype.kind in "iu" and values.shape in ((), (num_images,)) and values.min() >= 0
    )
    validate_argument(
        is_valid, "classes", f"one class, or one for each of {num_images} images", classes
    )
    return np.broadcast_to(values, num_images)
