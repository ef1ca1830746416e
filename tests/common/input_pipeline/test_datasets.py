from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from common.config.augmentation import AugmentationConfig
from common.config.preprocessing import PreprocessingConfig
from common.input_pipeline import build_dataset
from common.preprocessing.pipeline import preprocess_image
from tests.helpers import write_image

FLAT_IMAGES = [np.full((10 + index, 12, 3), 20 * index, np.uint8) for index in range(10)]


def read_epoch(dataset):
    return [np.concatenate(arrays) for arrays in zip(*dataset.as_numpy_iterator(), strict=True)]


def test_model_supplies_the_size_preprocessing_and_class_order(tmp_path):
    paths = pd.Series([write_image(tmp_path / f"{index}.png") for index in range(3)], [7, 8, 9])
    model = SimpleNamespace(
        input_shape=(None, 16, 16, 3),
        output_shape=(None, 3),
        class_names=["nv", "bcc", "mel"],
        preprocessing=PreprocessingConfig(("clahe",), (64, 48)),
    )
    dataset = build_dataset(paths, ["mel", "nv", "mel"], model=model, batch_size=2)
    images, labels = read_epoch(dataset)
    expected = [preprocess_image(path, 16, model.preprocessing) for path in paths]
    np.testing.assert_array_equal(images, np.float32(expected), strict=True)
    assert (len(dataset), list(labels), dataset.class_names) == (2, [2, 0, 2], model.class_names)


def test_each_epoch_is_new_and_reproducible_and_keeps_labels_with_their_images():
    options = {"image_size": 8, "batch_size": 4, "shuffle": True}
    options["augment"] = AugmentationConfig(brightness=0.05)
    dataset = build_dataset(FLAT_IMAGES, range(10), **options)
    (images, labels), (next_images, next_labels) = read_epoch(dataset), read_epoch(dataset)
    assert sorted(labels) == list(range(10)) and list(labels) != list(next_labels)
    np.testing.assert_allclose(images[:, 0, 0, 0], 20 * labels, rtol=0.06)
    assert sorted(images[:, 0, 0, 0]) != sorted(next_images[:, 0, 0, 0])
    np.testing.assert_equal(read_epoch(build_dataset(FLAT_IMAGES, range(10), **options))[0], images)


def test_dataset_without_labels_has_only_images():
    dataset = build_dataset(np.zeros((3, 9, 9, 3), np.uint8), image_size=8, augment=True)
    assert next(iter(dataset)).shape == (3, 8, 8, 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"images": "photo.jpg"}, "images must be a sequence"),
        ({"images": ["absent.jpg"]}, r"images\[0\] \(absent.jpg\)"),
        ({"images": np.zeros((2, 8, 8, 3), np.float32)}, r"images\[0\]"),
        ({"image_size": None}, "image_size"),
        ({"labels": [0]}, r"len\(labels\) must be 2; got 1"),
        ({"labels": [0, -1]}, r"got \[-1\]"),
        ({"labels": ["mel", np.nan]}, "missing values"),
        ({"labels": ["mel", "nv"], "class_names": ["mel", "bcc"]}, r"got \['nv'\]"),
        ({"labels": ["a", "b"], "model": SimpleNamespace(output_shape=(None, 3))}, "3 outputs"),
    ],
)
def test_invalid_argument_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        build_dataset(**{"images": FLAT_IMAGES[:2], "image_size": 8} | arguments)


def test_model_with_its_own_encoding_attribute_is_not_a_metadata_classifier():
    model = SimpleNamespace(input_shape=(None, 8, 8, 3), encoding="a layer")
    assert next(iter(build_dataset(FLAT_IMAGES, model=model))).shape == (10, 8, 8, 3)
    with pytest.raises(ValueError, match="MetadataClassifier"):
        build_dataset(FLAT_IMAGES, metadata=[{}] * 10, model=model)
