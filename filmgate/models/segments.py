"""The model that fine-tuning makes."""

from collections.abc import Mapping
from typing import Any, Self

import keras
from keras import ops
from numpy.typing import ArrayLike

from filmgate.config import LABELS
from filmgate.models.ensemble import model_from_config
from filmgate.models.heads.labels import multi_hot
from filmgate.models.linear import Linear
from filmgate.models.model import INPUTS, VideoModel
from filmgate.models.padding import Tensor

# Keys of a batch. No declared field can have these names.
CONTEXT = "_context"
RATING = "_rating"


@keras.saving.register_keras_serializable("filmgate")
class SegmentModel(keras.Model):
    """a · local(segment) + b · context + c, as logits [segments, classes].

    `local` is a copy of the video model, which stays as it was. `context` is that model's logit for the whole
    video: [segments, classes], or [segments, 1] where only one class is of interest.
    """

    def __init__(self, local: VideoModel, mix: ArrayLike = (0, 0, 0)) -> None:
        super().__init__(name="segments", autocast=False, dtype="float32")
        self.local = local
        self.mix = self.add_weight((3,), "zeros", name="mix")
        self.mix.assign(mix)
        self.built = True

    def call(self, inputs: Mapping[str, Tensor], training: bool = False) -> Tensor:
        segments = {name: inputs[name] for name in INPUTS if name in inputs}
        logits = self.local.label_logits(self.local(segments, training=training))
        local_weight, context_weight, bias = ops.unstack(self.mix)
        return local_weight * logits + context_weight * inputs["context"] + bias

    def fit_loss(self, batch: Mapping[str, Tensor], smoothing: float) -> Tensor:
        """The mean cross-entropy on each segment's one rated class. An unrated class is unknown, not absent."""
        inputs = {name: batch[name] for name in INPUTS if name in batch}
        inputs["context"] = batch[CONTEXT][:, None]
        all_logits = self(inputs, training=True)
        is_rated = multi_hot(batch[LABELS], self.local.classes)
        logits = ops.sum(all_logits * is_rated, axis=-1)
        return ops.mean(ops.softplus(logits) - batch[RATING] * logits)

    @property
    def kernels(self) -> list[keras.Variable]:
        """The matrices, which are what weight decay and L2 act on."""
        return self.local.kernels

    @property
    def lookups(self) -> list[Linear]:
        """The local model's lookup layers."""
        return self.local.lookups

    def get_config(self) -> dict[str, Any]:
        return {"local": self.local.get_config()}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        return cls(model_from_config(config["local"]))
