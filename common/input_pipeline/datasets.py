"""A `tf.data.Dataset` from image files or arrays, for training with your own `fit` call."""

import os
import tempfile
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from common.backend import import_keras
from common.config.augmentation import AugmentationConfig
from common.config.baselines import TUNED_BASE
from common.config.preprocessing import PreprocessingConfig
from common.errors import ArgumentError, InputError, validate_argument
from common.input_pipeline.augmentation import (
    apply_mixup,
    get_source_size,
    render_views,
    sample_views,
)
from common.input_pipeline.prefetching import map_to_batches
from common.preprocessing.decoding import ImageSource
from common.preprocessing.pipeline import preprocess_image


def build_dataset(
    images: Iterable[ImageSource],
    labels: Iterable[Any] | None = None,
    *,
    metadata: Any = None,
    model: Any = None,
    image_size: int | None = None,
    preprocessing: PreprocessingConfig | None = None,
    class_names: Sequence[str] | None = None,
    batch_size: int = 32,
    shuffle: bool = False,
    augment: AugmentationConfig | bool | None = None,
    seed: int = 0,
) -> Any:
    """Decode and preprocess images once, and return them as a batched `tf.data.Dataset`.

    Args:
        images: File paths, PIL images or uint8 RGB arrays, of any sizes.
        labels: One class index, class name or row of class probabilities per image. With None, the
            dataset has only images.
        metadata: A DataFrame or dictionaries with a row per image, for a `MetadataClassifier` as
            `model`. The dataset's inputs are then `{"images": ..., "metadata": ...}`.
        model: Supplies the defaults of `image_size`, `preprocessing` and `class_names`.
        image_size: The side length of the images. Required without `model`.
        preprocessing: The filters to apply before resizing. By default there are none.
        class_names: The class names in the order of their indices. By default, sorted.
        batch_size: The number of images per batch. The last batch may be smaller.
        shuffle: Whether each epoch has a new random order.
        augment: The random transformations of each epoch; True selects those of the tuned recipes.
        seed: The seed of the order and the augmentation.

    Returns:
        A dataset of `(images, labels)`. Images are float32 RGB from 0 to 255, of shape
        `(batch, image_size, image_size, 3)`, and class names have become int32 indices. Its
        `class_names` attribute lists the names, if they are known.
    """
    is_collection = isinstance(images, Iterable) and not isinstance(images, str | bytes)
    validate_argument(is_collection, "images", "a sequence of paths or arrays", images)
    if isinstance(images, np.ndarray) and images.dtype.kind in "iuf":
        validate_argument(images.ndim == 4, "images.shape", "(N, height, width, 3)", images.shape)
    sources = list(images)
    validate_argument(bool(sources), "images", "one or more images", sources)
    validate_argument(batch_size >= 1, "batch_size", "1 or more", batch_size)
    encoded_metadata = None if metadata is None else _encode_metadata(metadata, model, len(sources))
    model = model.network if _is_metadata_classifier(model) else model
    size: Any = image_size or getattr(model, "input_shape", (None, None))[1]
    validate_argument(bool(size) and size > 0, "image_size", "given, or the size of `model`", size)
    preprocessing = preprocessing or getattr(model, "preprocessing", PreprocessingConfig())
    config = TUNED_BASE.augment if augment is True else augment or AugmentationConfig()
    validate_argument(config.copies == "none", "augment.copies", "'none'", config.copies)

    targets, names = None, class_names or getattr(model, "class_names", None)
    if labels is not None:
        num_outputs = None if model is None else model.output_shape[-1]
        targets, names = _encode_labels(np.asarray(list(labels)), names, num_outputs)
        validate_argument(
            len(targets) == len(sources), "len(labels)", f"{len(sources)}", len(targets)
        )
    can_mix = not config.mixup or (targets is not None and targets.ndim == 2)
    validate_argument(
        can_mix, "augment.mixup", "0 without rows of class probabilities", config.mixup
    )
    can_mix = not config.mixup or metadata is None
    validate_argument(can_mix, "augment.mixup", "0 with `metadata`", config.mixup)
    pixels = _preprocess_images(sources, get_source_size(size, config), preprocessing)

    def get_batch(key: np.ndarray) -> Any:
        batch_seed, indices = key[0], key[1:]
        batch = pixels[indices], None if targets is None else targets[indices]
        if augment:
            rng = np.random.default_rng(abs(int(batch_seed)))
            views = render_views(list(batch[0]), sample_views(rng, len(indices)), config, size)
            batch = apply_mixup(views, batch[1], config.mixup, rng)
        inputs: Any = np.asarray(batch[0], np.float32)
        if encoded_metadata is not None:
            inputs = {"images": inputs, "metadata": encoded_metadata[indices]}
        return inputs if targets is None else (inputs, batch[1])

    keys = _create_batch_keys(len(sources), batch_size, shuffle, seed)
    dataset = map_to_batches(keys, get_batch, get_batch(np.zeros(2, int)))
    dataset.class_names = None if names is None else list(names)
    return dataset


def _is_metadata_classifier(model: Any) -> bool:
    import_keras()
    from common.models.metadata_classifier import MetadataClassifier

    return isinstance(model, MetadataClassifier)


def _encode_metadata(rows: Any, model: Any, image_count: int) -> np.ndarray:
    expected = "a MetadataClassifier when `metadata` is given"
    validate_argument(_is_metadata_classifier(model), "model", expected, model)
    encoded = model.encoding.encode_rows(rows)
    validate_argument(len(encoded) == image_count, "len(metadata)", f"{image_count}", len(encoded))
    return encoded


def _encode_labels(
    labels: np.ndarray, class_names: Sequence[str] | None, num_outputs: int | None
) -> tuple[np.ndarray, Sequence[str] | None]:
    if labels.dtype.kind in "biuf":
        if labels.ndim == 2:
            return labels.astype(np.float32), class_names
        limit = len(class_names) if class_names else max(2, num_outputs or 2**31)
        is_invalid = ~((labels >= 0) & (labels < limit) & (labels % 1 == 0))
        expected = f"class indices below {limit}"
        validate_argument(not is_invalid.any(), "labels", expected, labels[is_invalid][:5].tolist())
        return labels.astype(np.int32), class_names
    names = labels.tolist()
    # NumPy converts a NaN among strings to "nan".
    missing = [name for name in names if not isinstance(name, str) or name in ("", "nan")]
    validate_argument(not missing, "labels", "class names without missing values", missing[:5])
    if class_names is None:
        class_names = sorted(set(names))
        if num_outputs and len(class_names) != max(2, num_outputs):
            raise ArgumentError(
                f"labels has the classes {class_names}, and model has {num_outputs} outputs. "
                "Pass `class_names` in the order of the outputs."
            )
    unknown = sorted(set(names) - set(class_names))
    validate_argument(not unknown, "labels", f"among class_names={list(class_names)}", unknown)
    return np.array([list(class_names).index(name) for name in names], np.int32), class_names


def _preprocess_images(
    sources: Sequence[ImageSource], image_size: int, preprocessing: PreprocessingConfig
) -> np.ndarray:
    """The result maps an unnamed temporary file, so it may exceed the available memory."""
    with tempfile.TemporaryFile() as file:
        pixels = np.memmap(file, np.uint8, "w+", shape=(len(sources), image_size, image_size, 3))

    def preprocess_source(index: int) -> None:
        source = sources[index]
        try:
            pixels[index] = preprocess_image(source, image_size, preprocessing)
        except InputError as error:
            name = f" ({source})" if isinstance(source, str | os.PathLike) else ""
            raise ArgumentError(f"images[{index}]{name} cannot be read: {error}") from error

    with ThreadPoolExecutor(os.cpu_count()) as executor:
        list(executor.map(preprocess_source, range(len(sources))))
    return pixels


def _create_batch_keys(sample_count: int, batch_size: int, shuffle: bool, seed: int) -> Any:
    """A dataset of int64 vectors: a seed that is new in each epoch, then a batch's indices."""
    import_keras()
    import tensorflow as tf

    indices = tf.data.Dataset.range(sample_count)
    if shuffle:
        indices = indices.shuffle(sample_count, seed)
    seeds = tf.data.Dataset.random(seed, rerandomize_each_iteration=True)
    join = tf.autograph.experimental.do_not_convert(
        lambda first, rest: tf.concat([[first], rest], 0)
    )
    return tf.data.Dataset.zip(seeds, indices.batch(batch_size)).map(join)
