"""The whole model: inputs, pooling, combiner, heads."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import keras
import numpy as np
from keras import ops

from filmgate.config import Architecture
from filmgate.data import Fields
from filmgate.models import padding
from filmgate.models.attention import AttentionPooling
from filmgate.models.dbof import DBoF
from filmgate.models.gating import ContextGate
from filmgate.models.heads import make_heads
from filmgate.models.inputs import Normalize, dequantized
from filmgate.models.linear import Linear
from filmgate.models.mixup import blend, mixed_inputs
from filmgate.models.norm import LayerOptions, Projection, standardized
from filmgate.models.padding import Tensor
from filmgate.models.transformer import TemporalTransformer
from filmgate.models.unet import UNet
from filmgate.models.vlad import NetVLAD, NeXtVLAD, PerFeature
from filmgate.registry.migrations import upgrade_outputs

INPUTS = ("frames", "lengths", "fields")
SHORTCUT_SCALE = 0.5
"""The heads' weights on the shortcut then learn more slowly than those on the hidden layer."""


class Lesson(NamedTuple):
    """A teacher's raw outputs on a batch, by name, and their share of the loss."""

    raw: Mapping[str, Tensor]
    weight: float


@keras.saving.register_keras_serializable("filmgate")
class VideoModel(keras.Model):
    """From `frames` [videos, time, width], uint8 or float, to each head's raw output, by name.

    Where the videos are padded, `lengths` [videos] says how many frames of each are real. A model with
    declared inputs also takes them encoded, as `fields`.
    """

    def __init__(
        self,
        architecture: Architecture,
        widths: Sequence[int],
        classes: int,
        seed: int = 0,
        fields: Fields | None = None,
    ) -> None:
        super().__init__(name=architecture.type, autocast=False)
        self.architecture, self.widths, self.classes, self.seed = architecture, tuple(widths), classes, seed
        self.fields = fields or Fields()
        self._make_layers()
        frames, encoded = keras.KerasTensor((None, 1, sum(widths))), keras.KerasTensor((None, self.fields.width))
        self({"frames": frames, "fields": encoded})

    def _make_layers(self) -> None:
        architecture, widths, classes, seed, fields = (
            self.architecture,
            self.widths,
            self.classes,
            self.seed,
            self.fields,
        )
        options = LayerOptions(
            architecture.batch_norm, architecture.norm_momentum, architecture.norm_epsilon, architecture.lookup
        )
        rates = [
            architecture.input_dropout,
            architecture.pooled_dropout,
            *[architecture.dropout] * len(architecture.hidden),
        ]
        self.dropouts = [keras.layers.Dropout(rate, seed=seed + i) for i, rate in enumerate(rates)]
        self.normalize = Normalize(widths, architecture.normalize) if widths else None
        self.pooling = _pooling(architecture, widths, options)
        self.side = (
            Projection(architecture.field_width, LayerOptions(batch_norm=False), "silu") if fields.inputs else None
        )
        self.hidden = [Projection(units, options, architecture.activation) for units in architecture.hidden]
        self.gate = ContextGate(options, architecture.hidden_gate_reduction) if architecture.hidden_gate else None
        self.heads = make_heads(fields, architecture, options, classes)

    def call(self, inputs: Mapping[str, Tensor], training: bool = False) -> dict[str, Tensor]:
        return self.from_embedding(self.embed(inputs, training), training)

    def embed(self, inputs: Mapping[str, Tensor], training: bool = False) -> Tensor:
        """What the heads read: [videos, width], or [videos, time, width] in a model that keeps time."""
        parts = [self._pooled(inputs, self.normalize, training)] if self.normalize is not None else []
        parts += [self.side(inputs["fields"])] if self.side is not None else []
        valid = padding.valid_frames(parts[0], inputs.get("lengths")) if self.architecture.keeps_time else None
        if self.architecture.keeps_time:
            parts[1:] = [side[:, None] + ops.zeros_like(parts[0][..., :1]) for side in parts[1:]]
        x = pooled = ops.concatenate(parts, axis=-1) if len(parts) > 1 else parts[0]
        for layer, dropout in zip(self.hidden, self.dropouts[2:], strict=True):
            x = layer(x, valid, training=training)
            x = dropout(standardized(x) if self.architecture.layer_norm else x, training=training)
        if self.architecture.shortcut and self.hidden:
            x = ops.concatenate([x, SHORTCUT_SCALE * ops.cast(pooled, x.dtype)], axis=-1)
        if self.gate is not None:
            x = self.gate(x, valid, training=training)
        return x

    def from_embedding(self, x: Tensor, training: bool = False) -> dict[str, Tensor]:
        return {name: head(x, training=training) for name, head in self.heads.items()}

    def _pooled(self, inputs: Mapping[str, Tensor], normalize: Normalize, training: bool) -> Tensor:
        x = dequantized(inputs["frames"])
        valid = padding.valid_frames(x, inputs.get("lengths"))
        x = padding.average(x, valid) if self.pooling is None else padding.masked(x, valid)
        x = self.dropouts[0](normalize(x), training=training)
        if self.pooling is not None:
            x = self.pooling(x, valid, training=training)
        return self.dropouts[1](x, training=training)

    def fit_loss(self, batch: Mapping[str, Tensor], smoothing: float, lesson: Lesson | None = None) -> Tensor:
        """The weighted sum of the heads' mean losses. Where the batch has `mix`, mixup blends it."""
        raw, share, losses = self(inputs_of(batch), training=True), batch.get("mix"), []
        for name, head in self.heads.items():
            targets = {key: x if share is None else blend(x, share) for key, x in head.targets(batch).items()}
            targets = head.smoothed(targets, smoothing) if smoothing else targets
            if lesson and name in lesson.raw:
                loss = head.taught_loss(raw[name], lesson.raw[name], lesson.weight, **targets)
            else:
                loss = head.loss(raw[name], **targets)
            losses.append(self.fields.outputs[name].weight * ops.mean(loss))
        return sum(losses)

    def networks(self) -> list["VideoModel"]:
        """An ensemble's members, or else the model itself."""
        return [self]

    def predictions(self, raw: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {key: x for name, head in self.heads.items() for key, x in head.predictions(raw[name]).items()}

    @property
    def kernels(self) -> list[keras.Variable]:
        """The matrices, which are what weight decay and L2 act on."""
        return [weight for weight in self.trainable_weights if len(weight.shape) > 1]

    @property
    def lookups(self) -> list[Linear]:
        return [each for each in _sublayers(self) if isinstance(each, Linear) and each.dictionary is not None]

    def initialize(self, means: np.ndarray, variances: np.ndarray, frequencies: np.ndarray) -> None:
        """Sets the first weights. They are drawn by NumPy, so every engine and worker starts alike."""
        limits = {id(layer.kernel): layer.sigma for layer in self.lookups}
        for number, kernel in enumerate(self.kernels):
            *taps, inputs, outputs = kernel.shape
            limit = limits.get(id(kernel), np.sqrt(6 / (np.prod(taps) * (inputs + outputs))))
            uniform = np.random.default_rng([self.seed, number]).random(kernel.shape, np.float32)
            kernel.assign((2 * uniform - 1) * np.float32(limit))
        if self.normalize is not None:
            self.normalize.adapt(means, variances)
        for head in self.heads.values():
            head.initialize(frequencies)

    def get_config(self) -> dict[str, Any]:
        described = {"design": self.architecture.model_dump_json(), "fields": self.fields.model_dump_json()}
        return described | {"widths": list(self.widths), "classes": self.classes, "seed": self.seed}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        architecture = Architecture.model_validate_json(config["design"])
        fields = Fields.model_validate(upgrade_outputs(json.loads(config["fields"])))
        return cls(architecture, config["widths"], config["classes"], config["seed"], fields)


def inputs_of(batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """What a model is given of a training batch."""
    inputs = {name: batch[name] for name in INPUTS if name in batch}
    return mixed_inputs(inputs, batch["mix"]) if "mix" in batch else inputs


def _sublayers(layer: keras.layers.Layer) -> Iterator[keras.layers.Layer]:
    """The layers in a layer's attributes, at any depth."""
    for value in keras.tree.flatten([value for name, value in vars(layer).items() if not name.startswith("_")]):
        if isinstance(value, keras.layers.Layer):
            yield from (value, *_sublayers(value))


def _pooling(architecture: Architecture, widths: Sequence[int], options: LayerOptions) -> keras.layers.Layer | None:
    """The layer that pools single frames, or None for a model of the mean frame."""
    if not architecture.reads_frames:
        return None
    layers = {"unet": UNet, "dbof": DBoF, "attention": AttentionPooling, "transformer": TemporalTransformer}
    if architecture.type in layers:
        return layers[architecture.type](architecture, options)
    pools = []
    for width in widths:
        share = 1 if width == max(widths) else 2
        clusters, groups = max(1, architecture.clusters // share), max(1, architecture.groups // share)
        if architecture.type == "netvlad":
            pools.append(NetVLAD(width, clusters, options))
        else:
            pools.append(NeXtVLAD(width, clusters, groups, architecture.expansion, options))
    return PerFeature(widths, pools)
