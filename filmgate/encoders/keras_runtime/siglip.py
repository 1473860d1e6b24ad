"""SigLIP's image tower. Zhai et al., "Sigmoid Loss for Language Image Pre-Training", 2023."""

import keras
from keras import ops

from filmgate.encoders.cards import TransformerShape
from filmgate.encoders.checkpoint import Affine, Checkpoint
from filmgate.encoders.keras_runtime import layers
from filmgate.encoders.keras_runtime.layers import Tensor
from filmgate.media.settings import ImagePreparation


class SigLIP(keras.Model):
    """A vision transformer, pooled by a learned query: uint8 [frames, size, size, 3] to [frames, width]."""

    def __init__(self, weights: Checkpoint, shape: TransformerShape, preparation: ImagePreparation) -> None:
        super().__init__(dtype="float32")
        weights = weights.within("vision_model")
        self.preparation = preparation
        self.patches = layers.Patches(weights.affine("embeddings.patch_embedding"))
        self.positions = layers.frozen(weights["embeddings.position_embedding.weight"])
        if self.positions.shape[0] != (preparation.size // self.patches.side) ** 2:
            raise ValueError(f"its {self.positions.shape[0]} patches do not make an image of {preparation.size} pixels")
        self.blocks = [_block(weights / f"encoder.layers.{index}", shape) for index in range(shape.depth)]
        self.norm = layers.LayerNorm(weights / "post_layernorm", shape.epsilon)

        head = weights / "head"
        query_key_value = Affine(head["attention.in_proj_weight"].T, head["attention.in_proj_bias"])
        self.probe = layers.frozen(head["probe"])
        self.pool = layers.Attention([*query_key_value.split(3), head.affine("attention.out_proj")], shape.heads)
        self.head_norm = layers.LayerNorm(head / "layernorm", shape.epsilon)
        self.head_mlp = layers.FeedForward(head.affine("mlp.fc1"), head.affine("mlp.fc2"), shape.activation)
        self.built = True

    def call(self, pixels: Tensor) -> Tensor:
        x = self.patches(layers.standardize(pixels, self.preparation)) + self.positions
        for block in self.blocks:
            x = block(x)
        probes = ops.zeros_like(x[:, :1]) + self.probe  # the learned query, once for each frame
        pooled = self.pool(probes, self.norm(x))
        pooled = pooled + self.head_mlp(self.head_norm(pooled))
        return pooled[:, 0]


def _block(weights: Checkpoint, shape: TransformerShape) -> layers.TransformerBlock:
    return layers.TransformerBlock(
        shape,
        norms=[weights / "layer_norm1", weights / "layer_norm2"],
        attention=[weights.affine(f"self_attn.{name}_proj") for name in ("q", "k", "v", "out")],
        mlp=[weights.affine("mlp.fc1"), weights.affine("mlp.fc2")],
    )
