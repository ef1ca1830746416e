"""The layers of the compact convolutional transformer (Hassani et al., 2021)."""

from typing import Any

import keras
from keras import layers, ops

from common.layers.base import register_serializable


@register_serializable
class SelfAttention(keras.Layer):
    """Multi-head self-attention on tokens of shape `(batch, tokens, channels)`.

    Unlike `MultiHeadAttention` it uses no Einsum, so every converter and the profiler support it.

    Args:
        num_heads: Number of heads.
        key_dim: Size of each head's queries, keys and values.
        dropout: Dropout rate of the attention weights.
    """

    def __init__(self, num_heads: int, key_dim: int, dropout: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.num_heads, self.key_dim, self.dropout = num_heads, key_dim, dropout
        self.input_spec = keras.InputSpec(ndim=3)

    def build(self, input_shape: tuple[int, ...]) -> None:
        units, dtype = self.num_heads * self.key_dim, self.dtype_policy
        self.query_dense = layers.Dense(units, dtype=dtype, name="query")
        self.key_dense = layers.Dense(units, dtype=dtype, name="key")
        self.value_dense = layers.Dense(units, dtype=dtype, name="value")
        self.dropout_layer = layers.Dropout(self.dropout, dtype=dtype, name="dropout")
        self.output_dense = layers.Dense(input_shape[-1], dtype=dtype, name="out")
        for dense in (self.query_dense, self.key_dense, self.value_dense):
            dense.build(input_shape)
        self.output_dense.build((*input_shape[:-1], units))

    def call(self, tokens: Any, training: bool | None = None) -> Any:
        num_tokens = ops.shape(tokens)[1]
        head_shape = (-1, num_tokens, self.num_heads, self.key_dim)
        query, key, value = (
            ops.transpose(ops.reshape(dense(tokens), head_shape), (0, 2, 1, 3))
            for dense in (self.query_dense, self.key_dense, self.value_dense)
        )
        weights = ops.softmax(ops.matmul(query, ops.swapaxes(key, 2, 3)) * self.key_dim**-0.5)
        heads = ops.matmul(self.dropout_layer(weights, training=training), value)
        heads = ops.transpose(heads, (0, 2, 1, 3))
        return self.output_dense(ops.reshape(heads, (-1, num_tokens, self.query_dense.units)))

    def call_cpu_kernel(self, tokens: Any, training: bool | None = None) -> Any:
        """Compute `call` with each head's four projections multiplied into two, for training.

        The tokens themselves are then the keys and the values. If `key_dim` is the number of
        channels, as in SkinNet-14, that halves the projections' arithmetic.
        """
        _, num_tokens, channels = ops.shape(tokens)
        query, key, value = (  # The bias is the last row.
            ops.reshape(ops.vstack([d.kernel, d.bias[None]]), (-1, self.num_heads, self.key_dim))
            for d in (self.query_dense, self.key_dense, self.value_dense)
        )
        output = ops.reshape(self.output_dense.kernel, (self.num_heads, self.key_dim, channels))
        # The keys' bias adds a constant to a query's scores, which the softmax removes.
        query_key = ops.einsum("qhd,khd->qhk", query, key[:-1]) * self.key_dim**-0.5
        query_key = ops.reshape(query_key, (channels + 1, -1))
        value_output = ops.einsum("vhd,hdo->hvo", value, output)
        queries = ops.matmul(ops.reshape(tokens, (-1, channels)), query_key[:-1]) + query_key[-1]
        queries = ops.reshape(queries, (-1, num_tokens * self.num_heads, channels))
        weights = ops.softmax(ops.matmul(queries, ops.swapaxes(tokens, 1, 2)))
        weights = self.dropout_layer(weights, training=training)
        heads = ops.reshape(ops.matmul(weights, tokens), (-1, self.num_heads * channels))
        outputs = ops.matmul(heads, ops.reshape(value_output[:, :-1], (-1, channels)))
        # After dropout, the weights that multiply the values' bias do not sum to 1.
        totals = ops.reshape(ops.sum(weights, -1), (-1, self.num_heads))
        outputs += ops.matmul(totals, value_output[:, -1]) + self.output_dense.bias
        return ops.reshape(outputs, (-1, num_tokens, channels))

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        names = ("num_heads", "key_dim", "dropout")
        return super().get_config() | {name: getattr(self, name) for name in names}


@register_serializable
class SequencePooling(keras.Layer):
    """The mean of the tokens, weighted by the softmax of a learned score for each.

    The input has shape `(batch, tokens, channels)`, and the output `(batch, channels)`.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.input_spec = keras.InputSpec(ndim=3)

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.score = layers.Dense(1, dtype=self.dtype_policy, name="score")
        self.score.build(input_shape)

    def compute_pooling_weights(self, tokens: Any) -> Any:
        """Return each token's weight, in shape `(batch, 1, tokens)`. An image's sum to 1."""
        return ops.softmax(ops.reshape(self.score(tokens), (-1, 1, ops.shape(tokens)[1])))

    def call(self, tokens: Any) -> Any:
        pooled = ops.matmul(self.compute_pooling_weights(tokens), tokens)
        return ops.reshape(pooled, (-1, tokens.shape[-1]))

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return input_shape[0], input_shape[-1]
