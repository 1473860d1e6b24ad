"""The whole model: inputs, pooling, combiner, heads."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import keras
import numpy as np
from keras import ops

from filmgate.config import LABELS, Architecture
from filmgate.data import Fields
from filmgate.models import padding
from filmgate.models.attention import AttentionPooling
from filmgate.models.dbof import DBoF
from filmgate.models.gating import ContextGate
from filmgate.models.heads import make_heads
from filmgate.models.inputs import Normalize, dequantized
from filmgate.models.linear import Linear
from filmgate.models.mixup import blend, mixed_inputs
from filmgate.models.neighbours import Neighbours, NeighbourSizes
from filmgate.models.norm import LayerOptions, Projection, standardized
from filmgate.models.padding import Tensor
from filmgate.models.summary import Summary
from filmgate.models.transformer import TemporalTransformer
from filmgate.models.unet import UNet
from filmgate.models.vlad import NetVLAD, NeXtVLAD, PerFeature
from filmgate.registry.migrations import upgrade_architecture, upgrade_outputs

INPUTS = ("frames", "lengths", "fields")
SHORTCUT_SCALE = 0.5
"""The heads' weights on the shortcut then learn more slowly than those on the hidden layer."""


class TeacherOutputs(NamedTuple):
    """A teacher's raw outputs on a batch, by name, and their share of the loss."""

    raw: Mapping[str, Tensor]
    weight: float


@keras.saving.register_keras_serializable("filmgate")
class VideoModel(keras.Model):
    """From `frames` [videos, time, width], uint8 or float, to each head's raw output, by name.

    Where the videos are padded, `lengths` [videos] says how many frames of each are real. A model with
    declared inputs also takes them encoded, as `fields`. A model is given `neighbours` only once it is trained.
    """

    def __init__(
        self,
        architecture: Architecture,
        widths: Sequence[int],
        classes: int,
        seed: int = 0,
        fields: Fields | None = None,
        neighbours: NeighbourSizes | None = None,
    ) -> None:
        super().__init__(name=architecture.type, autocast=False)
        self.architecture = architecture
        self.widths = tuple(widths)
        self.classes = classes
        self.seed = seed
        self.fields = fields or Fields()
        self._make_layers()
        self.neighbours = Neighbours(neighbours, classes) if neighbours else None
        # One trace builds every layer's weights. Calling the model on these tensors would trace it twice.
        frames = keras.KerasTensor((1, 1, sum(widths)))
        encoded_fields = keras.KerasTensor((1, self.fields.width))
        with keras.name_scope(self.name):
            self.compute_output_spec({"frames": frames, "fields": encoded_fields})
        self.built = True

    def _make_layers(self) -> None:
        architecture = self.architecture
        options = LayerOptions(
            architecture.batch_norm, architecture.norm_momentum, architecture.norm_epsilon, architecture.lookup
        )
        # One dropout for the input, one after pooling, and one after each hidden layer.
        rates = [architecture.input_dropout, architecture.pooled_dropout]
        rates += [architecture.dropout] * len(architecture.hidden)
        self.dropouts = [keras.layers.Dropout(rate, seed=self.seed + number) for number, rate in enumerate(rates)]
        normalizes = self.widths and architecture.type != "probe"
        self.normalize = Normalize(self.widths, architecture.normalize) if normalizes else None
        self.pooling = _pooling(architecture, self.widths, options)
        # The layer that reads the declared inputs.
        self.side = (
            Projection(architecture.field_width, LayerOptions(batch_norm=False), "silu") if self.fields.inputs else None
        )
        self.hidden = [Projection(units, options, architecture.activation) for units in architecture.hidden]
        self.gate = ContextGate(options, architecture.hidden_gate_reduction) if architecture.hidden_gate else None
        self.heads = make_heads(self.fields, architecture, options, self.classes)

    def call(self, inputs: Mapping[str, Tensor], training: bool = False) -> dict[str, Tensor]:
        return self.voted(self.from_embedding(self.embed(inputs, training), training), inputs)

    def embed(self, inputs: Mapping[str, Tensor], training: bool = False) -> Tensor:
        """What the heads read: [videos, width], or [videos, time, width] in a model that keeps time."""
        combined = self.pooled(inputs, training)
        valid = padding.valid_frames(combined, inputs.get("lengths")) if self.architecture.keeps_time else None
        x = combined
        for layer, dropout in zip(self.hidden, self.dropouts[2:], strict=True):
            x = layer(x, valid, training=training)
            if self.architecture.layer_norm:
                x = standardized(x)
            x = dropout(x, training=training)
        if self.architecture.shortcut and self.hidden:
            x = ops.concatenate([x, SHORTCUT_SCALE * ops.cast(combined, x.dtype)], axis=-1)
        if self.gate is not None:
            x = self.gate(x, valid, training=training)
        return x

    def from_embedding(self, x: Tensor, training: bool = False) -> dict[str, Tensor]:
        """Each head's raw output, by name, from what `embed` returns."""
        return {name: head(x, training=training) for name, head in self.heads.items()}

    def voted(self, raw: dict[str, Tensor], inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """What `from_embedding` gave for these inputs, with the neighbours' vote if the model has any."""
        if self.neighbours is None:
            return raw
        # In an export, this pooling is merged with the one in `embed`.
        logits = self.neighbours(self.label_logits(raw), self.pooled(inputs))
        return raw | {LABELS: self.heads[LABELS].raw_of(logits)}

    def pooled(self, inputs: Mapping[str, Tensor], training: bool = False) -> Tensor:
        """The pooled frames and the projected fields, side by side. A model may have only one of the two."""
        parts = []
        if self.widths:
            parts.append(self._pooled_frames(inputs, training))
        if self.side is not None:
            fields = self.side(inputs["fields"])
            if parts and self.architecture.keeps_time:
                fields = fields[:, None] + ops.zeros_like(parts[0][..., :1])  # a copy for each frame
            parts.append(fields)
        return ops.concatenate(parts, axis=-1) if len(parts) > 1 else parts[0]

    def _pooled_frames(self, inputs: Mapping[str, Tensor], training: bool) -> Tensor:
        x = dequantized(inputs["frames"])
        valid = padding.valid_frames(x, inputs.get("lengths"))
        if self.normalize is None:
            # A summary normalises its own terms. Dropout follows it, since it would spoil the frames' spread.
            assert self.pooling is not None
            x = self.dropouts[0](self.pooling(padding.masked(x, valid), valid), training=training)
            return self.dropouts[1](x, training=training)
        x = padding.average(x, valid) if self.pooling is None else padding.masked(x, valid)
        x = self.dropouts[0](self.normalize(x), training=training)
        if self.pooling is not None:
            x = self.pooling(x, valid, training=training)
        return self.dropouts[1](x, training=training)

    def fit_loss(self, batch: Mapping[str, Tensor], smoothing: float, teacher: TeacherOutputs | None = None) -> Tensor:
        """The scalar loss of a training batch: the weighted sum of the heads' mean losses.

        `smoothing` is the label smoothing. Where the batch has `mix` [videos], mixup blends its inputs and targets.
        """
        raw = self(inputs_of(batch), training=True)
        mix = batch.get("mix")
        losses = []
        for name, head in self.heads.items():
            targets = head.targets(batch)
            if mix is not None:
                targets = {key: blend(target, mix) for key, target in targets.items()}
            if smoothing:
                targets = head.smoothed(targets, smoothing)
            if teacher and name in teacher.raw:
                loss = head.taught_loss(raw[name], teacher.raw[name], teacher.weight, **targets)
            else:
                loss = head.loss(raw[name], **targets)
            losses.append(self.fields.outputs[name].weight * ops.mean(loss))
        return sum(losses)

    def networks(self) -> list["VideoModel"]:
        """An ensemble's members, or else the model itself."""
        return [self]

    def predictions(self, raw: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """What the export gives, by name, from the heads' raw outputs."""
        predictions: dict[str, Tensor] = {}
        for name, head in self.heads.items():
            predictions |= head.predictions(raw[name])
        return predictions

    def label_logits(self, raw: Mapping[str, Tensor]) -> Tensor:
        """[videos, classes] the logits of the label head's scores, from the heads' raw outputs."""
        return self.heads[LABELS].class_logits(raw[LABELS])

    @property
    def kernels(self) -> list[keras.Variable]:
        """The matrices, which are what weight decay and L2 act on."""
        return [weight for weight in self.trainable_weights if len(weight.shape) > 1]

    @property
    def lookups(self) -> list[Linear]:
        """The layers that store their matrix as a dictionary and sparse coefficients."""
        return [layer for layer in _sublayers(self) if isinstance(layer, Linear) and layer.dictionary is not None]

    def initialize(self, means: np.ndarray, variances: np.ndarray, frequencies: np.ndarray) -> None:
        """Sets the first weights. They are drawn by NumPy, so every engine and worker starts alike.

        `means` and `variances` [width] are those of the train split's frames, and `frequencies` [classes] its labels'.
        """
        lookup_limits = {id(layer.kernel): layer.sigma for layer in self.lookups}
        for number, kernel in enumerate(self.kernels):
            *taps, inputs, outputs = kernel.shape
            glorot_limit = np.sqrt(6 / (np.prod(taps) * (inputs + outputs)))
            limit = lookup_limits.get(id(kernel), glorot_limit)
            uniform = np.random.default_rng([self.seed, number]).random(kernel.shape, np.float32)
            kernel.assign((2 * uniform - 1) * np.float32(limit))
        if self.normalize is not None:
            self.normalize.adapt(means, variances)
        for head in self.heads.values():
            head.initialize(frequencies)

    def get_config(self) -> dict[str, Any]:
        return {
            "design": self.architecture.model_dump_json(),
            "fields": self.fields.model_dump_json(),
            "widths": list(self.widths),
            "classes": self.classes,
            "seed": self.seed,
            "neighbours": list(self.neighbours.sizes) if self.neighbours else None,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        architecture = stored_architecture(config)
        fields = Fields.model_validate(upgrade_outputs(json.loads(config["fields"])))
        neighbours = NeighbourSizes(*config["neighbours"]) if config.get("neighbours") else None
        return cls(architecture, config["widths"], config["classes"], config["seed"], fields, neighbours)


def stored_architecture(config: Mapping[str, Any]) -> Architecture:
    """The architecture in what `VideoModel.get_config` gave, in this release or an earlier one."""
    return Architecture.model_validate(upgrade_architecture(json.loads(config["design"])))


def inputs_of(batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The model's inputs from a training batch, blended by mixup if the batch has `mix`."""
    inputs = {name: batch[name] for name in INPUTS if name in batch}
    return mixed_inputs(inputs, batch["mix"]) if "mix" in batch else inputs


def _sublayers(layer: keras.layers.Layer) -> Iterator[keras.layers.Layer]:
    """The layers in a layer's attributes, at any depth."""
    attributes = [value for name, value in vars(layer).items() if not name.startswith("_")]
    for value in keras.tree.flatten(attributes):
        if isinstance(value, keras.layers.Layer):
            yield value
            yield from _sublayers(value)


def _pooling(architecture: Architecture, widths: Sequence[int], options: LayerOptions) -> keras.layers.Layer | None:
    """The layer that pools single frames, or None for a model of the mean frame."""
    if not architecture.reads_frames:
        return None
    if architecture.type == "probe":
        return Summary(widths)
    layers = {"unet": UNet, "dbof": DBoF, "attention": AttentionPooling, "transformer": TemporalTransformer}
    if architecture.type in layers:
        return layers[architecture.type](architecture, options)
    pools = []
    for width in widths:
        # A narrower feature, such as audio, gets half as many clusters and groups.
        divisor = 1 if width == max(widths) else 2
        clusters = max(1, architecture.clusters // divisor)
        groups = max(1, architecture.groups // divisor)
        if architecture.type == "netvlad":
            pools.append(NetVLAD(width, clusters, options))
        else:
            pools.append(NeXtVLAD(width, clusters, groups, architecture.expansion, options))
    return PerFeature(widths, pools)
