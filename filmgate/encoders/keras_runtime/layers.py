"""The layers that the encoders share. Each is made from its pretrained values, and is not trained."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import keras
import numpy as np
from keras import ops

from filmgate.encoders.cards import TransformerShape
from filmgate.encoders.checkpoint import Affine, Checkpoint
from filmgate.media.settings import ImagePreparation

Tensor: TypeAlias = Any

LONG_SEQUENCE = 1024
"""Past this many tokens, heads attend one at a time, so that their scores stay in a CPU's cache."""


def frozen(value: np.ndarray) -> keras.Variable:
    """A float32 variable with this value, which is not trained."""
    return keras.Variable(np.ascontiguousarray(value), dtype="float32", trainable=False)


def standardize(pixels: Tensor, preparation: ImagePreparation) -> Tensor:
    """uint8 [frames, size, size, 3] to float32 (pixels / 255 − mean) / std."""
    mean = 255 * np.array(preparation.mean, np.float32)
    std = 255 * np.array(preparation.std, np.float32)
    return (ops.cast(pixels, "float32") - mean) / std


def gelu(x: Tensor) -> Tensor:
    """The exact GELU. TensorFlow's own goes through erfc, which is slower on a CPU."""
    return x * (0.5 + 0.5 * ops.erf(x * 0.5**0.5))


def tanh_gelu(x: Tensor) -> Tensor:
    """GELU's usual approximation. TensorFlow's own raises to a power, which is slow on a CPU."""
    slope = (8 / np.pi) ** 0.5  # (1 + tanh(z)) / 2 is sigmoid(2z)
    return x * ops.sigmoid(x * (slope + 0.044715 * slope * ops.square(x)))


class Pretrained(keras.layers.Layer):
    """The base of these layers: built when it is made, and in float32 whatever Keras's global policy is."""

    def __init__(self) -> None:
        super().__init__(dtype="float32", trainable=False)
        self.built = True


class Dense(Pretrained):
    """[..., inputs] to [..., outputs]."""

    def __init__(self, affine: Affine) -> None:
        super().__init__()
        self.kernel = frozen(affine.kernel)
        self.bias = frozen(affine.bias)

    def call(self, x: Tensor) -> Tensor:
        # On a matrix, TensorFlow adds the bias within the product.
        rows = ops.reshape(x, (-1, x.shape[-1]))
        rows = ops.add(ops.matmul(rows, self.kernel), self.bias)
        return ops.reshape(rows, (-1, *x.shape[1:-1], self.bias.shape[0]))


class Convolution(Pretrained):
    """[batch, *space, inputs] to [batch, *space / stride, outputs], padded evenly on both sides as in PyTorch."""

    def __init__(self, affine: Affine, stride: int = 1) -> None:
        super().__init__()
        self.kernel = frozen(affine.kernel)
        self.bias = frozen(affine.bias)
        self.stride = stride

    def call(self, x: Tensor) -> Tensor:
        margins = [(side // 2, side // 2) for side in self.kernel.shape[:-2]]
        if self.stride > 1 and margins[0][0]:  # with a stride, Keras's "same" pads unevenly
            x = ops.pad(x, [(0, 0), *margins, (0, 0)])
        padding = "same" if self.stride == 1 else "valid"
        return ops.add(ops.conv(x, self.kernel, self.stride, padding, "channels_last"), self.bias)


class Patches(Pretrained):
    """Embeds each square patch: [frames, size, size, 3] to [frames, patches, width]."""

    def __init__(self, affine: Affine) -> None:
        super().__init__()
        self.side = len(affine.kernel)
        self.kernel = frozen(affine.kernel)
        self.bias = frozen(affine.bias)

    def call(self, x: Tensor) -> Tensor:
        x = ops.add(ops.conv(x, self.kernel, self.side, "valid", "channels_last"), self.bias)
        return ops.reshape(x, (-1, x.shape[1] * x.shape[2], x.shape[3]))


class LayerNorm(Pretrained):
    """(x − mean) / √(variance + epsilon) · scale + bias, over the last axis."""

    def __init__(self, weights: Checkpoint, epsilon: float) -> None:
        super().__init__()
        self.scale = frozen(weights["weight"])
        self.bias = frozen(weights["bias"])
        self.epsilon = epsilon

    def call(self, x: Tensor) -> Tensor:
        centred = x - ops.mean(x, axis=-1, keepdims=True)
        variance = ops.mean(centred * centred, axis=-1, keepdims=True)
        return centred * ops.rsqrt(variance + self.epsilon) * self.scale + self.bias


class Attention(Pretrained):
    """softmax(QKᵀ / √d) V in each head: [batch, queries, width] and [batch, tokens, width] to the former's shape."""

    def __init__(self, projections: Sequence[Affine], heads: int) -> None:
        """`projections` are those of the query, key, value and output."""
        super().__init__()
        query, key, value, output = projections
        self.heads = heads
        self.head_width = len(query.bias) // heads
        self.query = Dense(query.scaled(self.head_width**-0.5))
        self.key = Dense(key)
        self.value = Dense(value)
        self.merge = Dense(output)

    def call(self, queries: Tensor, tokens: Tensor) -> Tensor:
        q = self._split_heads(self.query(queries))
        k = self._split_heads(self.key(tokens))
        v = self._split_heads(self.value(tokens))
        if tokens.shape[1] > LONG_SEQUENCE:
            by_head = [ops.split(tensor, self.heads, axis=1) for tensor in (q, k, v)]
            attended = ops.concatenate([_attend(*head) for head in zip(*by_head, strict=True)], axis=1)
        else:
            attended = _attend(q, k, v)
        by_query = ops.transpose(attended, (0, 2, 1, 3))
        return self.merge(ops.reshape(by_query, (-1, *queries.shape[1:])))

    def _split_heads(self, x: Tensor) -> Tensor:
        """[batch, tokens, width] to [batch, heads, tokens, head width]."""
        x = ops.reshape(x, (-1, x.shape[1], self.heads, self.head_width))
        return ops.transpose(x, (0, 2, 1, 3))


def _attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    scores = ops.einsum("bhqd,bhkd->bhqk", q, k)
    return ops.einsum("bhqk,bhkd->bhqd", ops.softmax(scores), v)


class FeedForward(Pretrained):
    """down(activation(up(x))), on [..., width]. With `swiglu`, the first half of up(x) gates the second."""

    def __init__(self, up: Affine, down: Affine, activation: str) -> None:
        super().__init__()
        self.up = Dense(up)
        self.down = Dense(down)
        self.activation = activation

    def call(self, x: Tensor) -> Tensor:
        x = self.up(x)
        if self.activation == "swiglu":
            gate, value = ops.split(x, 2, axis=-1)
            return self.down(ops.silu(gate) * value)
        return self.down(gelu(x) if self.activation == "gelu" else tanh_gelu(x))


class TransformerBlock(Pretrained):
    """x + Attention(LN(x)), then x + FeedForward(LN(x)), on [batch, tokens, width]."""

    def __init__(
        self, shape: TransformerShape, norms: Sequence[Checkpoint], attention: Sequence[Affine], mlp: Sequence[Affine]
    ) -> None:
        super().__init__()
        self.attention_norm = LayerNorm(norms[0], shape.epsilon)
        self.mlp_norm = LayerNorm(norms[1], shape.epsilon)
        self.attention = Attention(attention, shape.heads)
        self.mlp = FeedForward(mlp[0], mlp[1], shape.activation)

    def call(self, x: Tensor, keep: int | None = None) -> Tensor:
        """With `keep`, computes only that many of the first tokens."""
        tokens = self.attention_norm(x)
        queries = tokens
        if keep is not None:
            x = x[:, :keep]
            queries = tokens[:, :keep]
        x = x + self.attention(queries, tokens)
        return x + self.mlp(self.mlp_norm(x))
