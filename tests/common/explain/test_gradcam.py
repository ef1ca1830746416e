import keras
import numpy as np
import pytest
from keras import layers

from apnet_tf import APNet
from common.explain import compute_gradcam
from tests.helpers import assert_close
from tests.keras_helpers import generate_images

# A red square at the top right, and a green one at the bottom left.
IMAGES = np.zeros((2, 16, 24, 3), np.uint8)
IMAGES[:, 4:8, 16:20, 0] = IMAGES[:, 8:12, 4:8, 1] = 255
RED_PEAK, GREEN_PEAK = (5.5, 17.5), (9.5, 5.5)


def create_backbone():
    return keras.Sequential([layers.Rescaling(1 / 255), layers.AveragePooling2D(4, name="cells")])


def create_head(activation=None):
    """Class 0 is red and class 1 is green. The softmax saturates at class 0."""
    kernel = keras.initializers.Constant([[9000, 0], [0, 1000], [0, 0]])
    dense = layers.Dense(2, activation, kernel_initializer=kernel)
    return [layers.GlobalAveragePooling2D(), dense]


class SubclassedModel(keras.Model):
    def __init__(self):
        super().__init__()
        self.backbone, self.head = create_backbone(), keras.Sequential(create_head("softmax"))

    def call(self, images):
        return self.head(self.backbone(images))


def build_functional_model():
    inputs = keras.Input((None, None, 3))
    logits = keras.Sequential([create_backbone(), *create_head()])(inputs)
    return keras.Model(inputs, keras.ops.softmax(logits))


def find_peak(heatmap):
    return np.argwhere(heatmap > 0.999).mean(0)


@pytest.mark.parametrize(
    "build_model",
    [
        lambda: keras.Sequential([create_backbone(), *create_head()]),
        lambda: keras.Sequential([create_backbone(), *create_head("sigmoid")]),
        lambda: keras.Sequential([create_backbone(), *create_head(), layers.Softmax()]),
        lambda: keras.Sequential([create_backbone(), *create_head(), layers.Activation("softmax")]),
        build_functional_model,
        SubclassedModel,
    ],
)
def test_heatmap_peaks_on_the_evidence_of_each_class(build_model):
    model = build_model()
    outputs = model(IMAGES)
    heatmaps = compute_gradcam(model, IMAGES, [0, 1])
    assert (heatmaps.shape, heatmaps.dtype) == ((2, 16, 24), np.float32)
    assert_close(list(map(find_peak, heatmaps)), [RED_PEAK, GREEN_PEAK])
    assert_close(compute_gradcam(model, IMAGES[:1]), heatmaps[:1])
    np.testing.assert_array_equal(model(IMAGES), outputs)


def test_channels_first_model_gives_the_same_heatmap():
    keras.config.set_image_data_format("channels_first")
    try:
        model = keras.Sequential([create_backbone(), *create_head()])
        (heatmap,) = compute_gradcam(model, np.moveaxis(IMAGES[:1], -1, 1))
    finally:
        keras.config.set_image_data_format("channels_last")
    assert_close(find_peak(heatmap), RED_PEAK)


@pytest.fixture(scope="module")
def model():
    return APNet.from_preset("apnet-ham10000", image_size=32)


def test_class_layer_and_method_select_other_heatmaps(model):
    images = generate_images(2, 32)
    heatmaps = compute_gradcam(model, images, "nv")
    layer = model.get_layer("block2_se")
    assert_close(compute_gradcam(model, images, 5, layer, "elementwise"), heatmaps)
    for change in ({"classes": "bcc"}, {"layer": "features"}, {"method": "gradcam"}):
        other_heatmaps = compute_gradcam(model, images, **{"classes": "nv"} | change)
        assert not np.allclose(other_heatmaps, heatmaps, atol=0.05)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"images": np.zeros((32, 32, 3))}, r"images.shape.*got \(32, 32, 3\)"),
        ({"images": np.zeros((2, 3, 32, 32))}, r"images.shape.*got \(2, 3, 32, 32\)"),
        ({"images": np.zeros((2, 32, 32, 4))}, r"images.shape.*got \(2, 32, 32, 4\)"),
        ({"images": np.zeros((0, 32, 32, 3))}, r"images.shape.*got \(0, 32, 32, 3\)"),
        ({"images": np.zeros((2, 32, 32, 3), np.uint16)}, "images.dtype.*got 'uint16'"),
        ({"images": np.full((2, 32, 32, 3), np.nan)}, "images must be finite"),
        ({"classes": 7}, "classes must be below 7; got 7"),
        ({"classes": [1, 2, 3]}, r"classes.*got \[1, 2, 3\]"),
        ({"classes": "scar"}, "classes.*'mel'.*got 'scar'"),
        ({"method": "cam"}, "method.*got 'cam'"),
        ({"layer": "dense"}, "layer.*got 'dense'"),
    ],
)
def test_invalid_argument_is_named(arguments, message, model):
    with pytest.raises(ValueError, match=message):
        compute_gradcam(model, **{"images": generate_images(2, 32)} | arguments)


def test_heatmap_depends_on_the_trained_weights(lesions):
    trained = APNet.from_preset("apnet-ham10000")
    images = trained.preprocess_images(sorted(lesions.glob("images/*"))[:8])
    keras.utils.set_random_seed(0)
    heatmaps = (compute_gradcam(model, images).ravel() for model in (trained, APNet(7, 96)))
    assert np.corrcoef(*heatmaps)[0, 1] < 0.5


def test_compiled_heatmaps_of_many_images_equal_eager_ones(monkeypatch):
    model, images = APNet(3, 32), generate_images(5, 32)
    expected = compute_gradcam(model, images)
    monkeypatch.setattr("common.explain.gradcam._MAX_EAGER_BATCHES", 1)
    monkeypatch.setattr("common.explain.gradcam.get_inference_batch_size", lambda _: 2)
    monkeypatch.delattr("common.explain.explainer._wrap_eager_function")
    assert_close(compute_gradcam(model, images), expected)
