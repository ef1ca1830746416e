"""ShuffleNetV2's channel shuffle, stem and stage (Ma et al., 2018)."""

from typing import Any

from keras import KerasTensor, layers, ops

from common.errors import validate_argument
from common.layers.base import FeatureMapLayer, register_serializable
from common.layers.blocks import apply_activation, apply_batch_norm, apply_conv


@register_serializable
class ChannelShuffle(FeatureMapLayer):
    """Interleaves groups of channels: a0, a1, b0, b1 become a0, b0, a1, b1.

    The input is a tensor of shape `(batch, height, width, channels)`, or a list with one tensor
    for each group, which saves a concatenation. The output has the channels of all groups.

    Args:
        groups: Number of groups. It must divide the number of channels.
    """

    def __init__(self, groups: int = 2, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        validate_argument(groups >= 1, "groups", "1 or more", groups)
        self.groups = groups
        self.input_spec = None  # The number of input tensors varies.

    def call(self, inputs: Any) -> Any:
        if not isinstance(inputs, list | tuple):
            inputs = ops.split(inputs, self.groups, self.channel_axis)
        groups = [self.convert_to_channels_last(group) for group in inputs]
        _, height, width, channels = ops.shape(groups[0])
        # LiteRT's optimized kernels support at most four axes.
        stacked = ops.stack([ops.reshape(x, (-1, height * width, channels)) for x in groups], 3)
        outputs = ops.reshape(stacked, (-1, height, width, self.groups * channels))
        return self.convert_from_channels_last(outputs)

    def call_cpu_kernel(self, inputs: Any) -> Any:
        """Compute `call` for TensorFlow, which stacks on the last axis value by value.

        A complex tensor has the layout of two stacked float32 tensors, and is faster to create.
        """
        import tensorflow as tf

        if self.groups != 2 or self.compute_dtype != "float32":
            return type(self).call(self, inputs)

        @tf.custom_gradient
        def stack_pair(first: Any, second: Any) -> Any:
            pairs = tf.bitcast(tf.complex(first, second), tf.float32)
            return pairs, lambda upstream: tf.unstack(upstream, 2, -1)

        first, second = inputs if isinstance(inputs, list | tuple) else tf.split(inputs, 2, -1)
        _, height, width, channels = ops.shape(first)
        return tf.reshape(stack_pair(first, second), (-1, height, width, 2 * channels))

    def compute_output_shape(self, input_shape: Any) -> tuple[int, ...]:
        if isinstance(input_shape[0], list | tuple):
            count = len(input_shape)
            validate_argument(
                count == self.groups, "groups", f"{count}, one per input", self.groups
            )
            shape = list(input_shape[0])
            shape[self.channel_axis] *= self.groups
            return tuple(shape)
        channels = input_shape[self.channel_axis]
        expected = f"a divisor of the {channels} channels"
        validate_argument(channels % self.groups == 0, "groups", expected, self.groups)
        return input_shape

    def build(self, input_shape: Any) -> None:
        self.compute_output_shape(input_shape)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"groups": self.groups}


def apply_shufflenet_stem(x: KerasTensor, filters: int, activation: str) -> KerasTensor:
    """Apply a strided convolution and max pooling, which divide the resolution by four."""
    x = apply_batch_norm(apply_conv(x, filters, 3, 2, "stem_conv"), "stem_bn")
    x = apply_activation(x, activation, "stem_act")
    return layers.MaxPooling2D(3, 2, "same", name="stem_pool")(x)


def apply_shufflenet_stage(
    x: KerasTensor, filters: int, num_units: int, activation: str, name: str, shuffle: bool = True
) -> KerasTensor:
    """Apply `num_units` ShuffleNetV2 units, of which the first halves the resolution."""
    for index in range(num_units):
        unit = f"{name}_{index}"
        if index == 0:
            shortcut = _apply_depthwise_block(x, 2, f"{unit}_side")
            shortcut = apply_pointwise_block(shortcut, filters // 2, activation, f"{unit}_side")
        else:
            shortcut, x = ops.split(x, 2, axis=-1)
        x = apply_pointwise_block(x, filters // 2, activation, f"{unit}_in")
        x = _apply_depthwise_block(x, 1 if index else 2, unit)
        x = apply_pointwise_block(x, filters // 2, activation, f"{unit}_out")
        x = (ChannelShuffle if shuffle else layers.Concatenate)(name=f"{unit}_join")([shortcut, x])
    return x


def apply_pointwise_block(x: KerasTensor, filters: int, activation: str, name: str) -> KerasTensor:
    """Apply a 1x1 convolution, BatchNorm and an activation."""
    x = apply_batch_norm(apply_conv(x, filters, 1, 1, f"{name}_conv"), f"{name}_bn")
    return apply_activation(x, activation, f"{name}_act")


def _apply_depthwise_block(x: KerasTensor, stride: int, name: str) -> KerasTensor:
    return apply_batch_norm(apply_conv(x, None, 3, stride, f"{name}_dw"), f"{name}_dw_bn")
