"""The base class of every network."""

import inspect
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any, ClassVar, Self

import keras
import numpy as np
from keras import ops

from common.backend import initialize_with_numpy, use_channels_last
from common.config.heatmaps import HeatmapMethod
from common.config.preprocessing import PreprocessingConfig
from common.errors import ArgumentError, validate_argument
from common.layers.blocks import FEATURES_LAYER, LOGITS_LAYER
from common.models.preset_files import Preset, find_bundled_presets, find_preset
from common.models.weights import load_for_new_classes, set_weights
from common.preprocessing.decoding import ImageSource
from common.preprocessing.pipeline import preprocess_image

_DEFAULT_NUM_CLASSES = 7


@dataclass
class _Metadata:
    """Keras and TensorFlow replace list and dict attributes of a layer with tracking wrappers."""

    settings: dict[str, Any]
    class_names: list[str] | None = None


class ImageClassifier(keras.Model):
    """A functional model from RGB values between 0 and 255 to logits.

    The input has shape `(batch, image_size, image_size, 3)`, whatever Keras's data format, and the
    output `(batch, num_classes)`. A subclass sets `network` and implements `apply_body`.

    Args:
        num_classes: Number of logits. Defaults to the length of `class_names`, or to 7.
        image_size: Height and width of the input. Defaults to the paper's.
        class_names: The name of each logit.
        preprocessing: What `preprocess_images` does. The default only resizes.
        name: The model's name. Defaults to `network`.
        dtype: The layers' dtype policy. Defaults to Keras's. The logits are always float32.
        trainable: Whether training updates the weights.
        **settings: The network's settings, which are the keyword arguments of `apply_body`.
    """

    network: ClassVar[str]
    """The network's name in recipes and presets."""
    default_image_size: ClassVar[int] = 256
    heatmap_stages: ClassVar[Mapping[HeatmapMethod, tuple[str, ...]]] = {}
    """For a heatmap method, the name prefixes of the stage whose output it uses."""
    apply_body: ClassVar[Any]
    """Maps the input tensor and the settings to the `(batch, features)` input of the logits."""

    def __init__(
        self,
        num_classes: int | None = None,
        image_size: int | None = None,
        *,
        class_names: Sequence[str] | None = None,
        preprocessing: PreprocessingConfig | None = None,
        name: str | None = None,
        dtype: Any = None,
        trainable: bool = True,
        **settings: Any,
    ) -> None:
        if num_classes is None:
            num_classes = _DEFAULT_NUM_CLASSES if class_names is None else len(class_names)
        if image_size is None:
            image_size = self.default_image_size
        for parameter, value in (("num_classes", num_classes), ("image_size", image_size)):
            is_valid = isinstance(value, Integral) and int(value) >= 1
            validate_argument(is_valid, parameter, "a positive integer", value)
        settings = self._complete_settings(settings)
        with use_channels_last(), initialize_with_numpy(), _use_dtype_policy(dtype):
            images = keras.Input((int(image_size), int(image_size), 3), name="images")
            head = keras.layers.Dense(int(num_classes), dtype="float32", name=LOGITS_LAYER)
            logits = head(self.apply_body(images, **settings))
            super().__init__(images, logits, name=name or self.network, trainable=trainable)
        self._metadata = _Metadata(settings)
        self.class_names = class_names
        self.preprocessing = preprocessing or PreprocessingConfig()

    @classmethod
    def _complete_settings(cls, settings: dict[str, Any]) -> dict[str, Any]:
        """Add the defaults, so that a saved model does not depend on those of a later release."""
        _, *parameters = inspect.signature(cls.apply_body).parameters.values()
        defaults = {parameter.name: parameter.default for parameter in parameters}
        if unknown := sorted(settings.keys() - defaults.keys()):
            raise ArgumentError(
                f"{cls.__name__} has no setting {unknown[0]!r}. "
                f"Its settings are: {', '.join(defaults) or 'none'}."
            )
        return {
            name: tuple(value) if isinstance(value, list | range) else value
            for name, value in (defaults | settings).items()
        }

    @property
    def num_classes(self) -> int:
        return self.output_shape[-1]

    @property
    def image_size(self) -> int:
        return self.input_shape[1]

    @property
    def class_names(self) -> list[str] | None:
        """The name of each logit, or None if they are unknown. It can be assigned."""
        return self._metadata.class_names

    @class_names.setter
    def class_names(self, names: Sequence[str] | None) -> None:
        if names is not None:
            is_valid = (
                not isinstance(names, str) and len({*names}) == len(names) == self.num_classes
            )
            validate_argument(is_valid, "class_names", f"{self.num_classes} distinct names", names)
        self._metadata.class_names = None if names is None else [str(name) for name in names]

    def get_heatmap_layer(self, method: HeatmapMethod) -> str:
        """Return the name of the layer from which `method` computes heatmaps by default."""
        prefixes = self.heatmap_stages.get(method, ())
        names = [layer.name for layer in self.layers if layer.name.startswith(prefixes)]
        return names[-1] if names else FEATURES_LAYER

    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        if _is_onednn_requested() and sys.modules["tensorflow"].executing_eagerly():
            return _call_with_two_images(partial(super().call, training=training), inputs)
        return super().call(inputs, training, mask)

    def predict_step(self, *args: Any) -> Any:
        if _is_onednn_requested():
            images, _, _ = keras.utils.unpack_x_y_sample_weight(*args)
            return _call_with_two_images(partial(self.__call__, training=False), images)
        return super().predict_step(*args)

    def preprocess_images(self, images: ImageSource | Iterable[ImageSource]) -> np.ndarray:
        """Decode, filter and resize images as the model's training data was.

        Args:
            images: One image or several: paths, bytes, PIL images or uint8 RGB arrays.

        Returns:
            A uint8 batch of shape `(N, image_size, image_size, 3)`.
        """
        is_array = (
            isinstance(images, np.ndarray) and images.dtype != object and images.ndim in (2, 3)
        )
        is_single = is_array or isinstance(images, str | bytes) or not isinstance(images, Iterable)
        sources: Any = [images] if is_single else images
        size = self.image_size
        batch = [preprocess_image(source, size, self.preprocessing) for source in sources]
        return np.array(batch, np.uint8).reshape(-1, size, size, 3)

    @classmethod
    def _get_preset_roots(cls) -> list[Path]:
        """The `presets` directories beside the modules of this class and its base classes."""
        modules = (inspect.getmodule(base) for base in cls.__mro__)
        files = filter(None, (getattr(module, "__file__", None) for module in modules))
        return [Path(file).parent / "presets" for file in files]

    @classmethod
    def list_presets(cls) -> list[str]:
        """Return the names of the bundled models of this network."""
        return list(find_bundled_presets(cls.network, cls._get_preset_roots()))

    @classmethod
    def find_preset(cls, preset: str | os.PathLike[str]) -> Preset:
        """Return the description of a bundled model, a run or an export of this network."""
        return find_preset(preset, cls.network, cls._get_preset_roots())

    @classmethod
    def from_preset(
        cls,
        preset: str | os.PathLike[str],
        *,
        num_classes: int | None = None,
        image_size: int | None = None,
        class_names: Sequence[str] | None = None,
        **kwargs: Any,
    ) -> Self:
        """Load a trained model, with its class names and its preprocessing.

        Args:
            preset: The name of a bundled model, or the directory of a run or an export.
            num_classes: Replace the head by an untrained one with this many logits.
            image_size: Height and width of the input, in place of the preset's.
            class_names: Replace the head by one for these classes. A class that the preset has
                under the same name keeps its weights.
            **kwargs: Other constructor arguments, such as `dropout` or `dtype`.

        Returns:
            The model. Its logits are not calibrated. `MetadataClassifier.from_preset` also loads
            the metadata inputs of a preset that has any.
        """
        source = cls.find_preset(preset)
        weights, origin = source.load_weights(), f"preset='{preset}'"
        keeps_head = num_classes is None and class_names is None
        model = cls(
            num_classes,
            source.image_size if image_size is None else image_size,
            class_names=source.class_names if keeps_head else class_names,
            **{"preprocessing": source.preprocessing, **source.settings, **kwargs},
        )
        if keeps_head:
            set_weights(model, weights, origin)
        else:
            load_for_new_classes(
                model, weights, source.class_names, model.class_names or (), origin
            )
        return model

    def get_config(self) -> dict[str, Any]:
        return {
            "num_classes": self.num_classes,
            "image_size": self.image_size,
            "class_names": self.class_names,
            "preprocessing": asdict(self.preprocessing),
            "name": self.name,
            "dtype": self.dtype_policy.name,
            "trainable": self.trainable,
            # The variables of a saved optimizer correspond to the trainable weights.
            "frozen_layers": [
                layer.name for layer in self.layers if layer.weights and not layer.trainable
            ],
            **self._metadata.settings,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        arguments = dict(config)
        frozen_layers = arguments.pop("frozen_layers")
        arguments["preprocessing"] = PreprocessingConfig.from_json(
            json.dumps(arguments["preprocessing"]), "preprocessing"
        )
        model = cls(**arguments)
        for layer in model.layers:
            if layer.weights:
                layer.trainable = layer.name not in frozen_layers
        return model


def _is_onednn_requested() -> bool:
    is_tensorflow = keras.backend.backend() == "tensorflow"
    return is_tensorflow and os.environ.get("TF_ENABLE_ONEDNN_OPTS") == "1"


def _call_with_two_images(function: Callable[[Any], Any], images: Any) -> Any:
    """Repeat a batch of one, which oneDNN convolves a thousand times slower on some CPUs."""
    if len(getattr(images, "shape", ())) != 4 or images.shape[0] not in (1, None):
        return function(images)
    batch_size = ops.shape(images)[0]
    indices = ops.arange(ops.maximum(batch_size, 2)) % batch_size
    return function(ops.take(images, indices, axis=0))[:batch_size]


@contextmanager
def _use_dtype_policy(policy: Any) -> Iterator[None]:
    previous_policy = keras.config.dtype_policy()
    keras.config.set_dtype_policy(policy or previous_policy)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(previous_policy)


def index_by_network(*classes: type[ImageClassifier]) -> dict[str, type[ImageClassifier]]:
    """Return the classes by the name that recipes give their network."""
    return {model_class.network: model_class for model_class in classes}
