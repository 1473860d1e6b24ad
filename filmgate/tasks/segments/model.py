"""The model that fine-tuning makes, and the export's `segments` signature."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import keras
import numpy as np
from keras import ops
from numpy.typing import ArrayLike
from scipy.special import expit

from filmgate.config import LABELS
from filmgate.data import Layout, VideoBatch
from filmgate.data.feed import Batch
from filmgate.models import INPUTS, KerasScorer, Linear, Tensor, VideoModel
from filmgate.models.ensemble import model_from_config
from filmgate.tasks.segments.judging import windows
from filmgate.tasks.training import Signature, Tensors

# Keys of a batch. No declared field can have these names.
CONTEXT, RATING = "_context", "_rating"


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
        logits = self.local({name: inputs[name] for name in INPUTS if name in inputs}, training=training)[LABELS]
        a, b, c = ops.unstack(self.mix)
        return a * logits + b * inputs["context"] + c

    def fit_loss(self, batch: Mapping[str, Tensor], smoothing: float) -> Tensor:
        """Cross-entropy on the rated pair alone. An unrated class is unknown, not absent."""
        inputs = {name: batch[name] for name in INPUTS if name in batch} | {"context": batch[CONTEXT][:, None]}
        logits = ops.sum(self(inputs, training=True) * self.local.heads[LABELS].targets(batch)["truth"], axis=-1)
        return ops.mean(ops.softplus(logits) - batch[RATING] * logits)

    @property
    def kernels(self) -> list[keras.Variable]:
        return self.local.kernels

    @property
    def lookups(self) -> list[Linear]:
        return self.local.lookups

    def get_config(self) -> dict[str, Any]:
        return {"local": self.local.get_config()}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        return cls(model_from_config(config["local"]))


class SegmentSignature(Signature):
    """`scores` [n, classes] for `segments` [n, 3], each of which is (video, start, length).

    Without a fine-tuned model, a segment is scored as a short video.
    """

    inputs: ClassVar = {"segments": keras.InputSpec("int32", (None, 3))}

    def suits(self, layout: Layout) -> bool:
        return layout.kind == "frame"

    def graph(self, model: VideoModel, tuned: Any, video: Tensors, own: Tensors) -> Tensors:
        (videos, starts, sizes), (_, length, width) = (
            ops.unstack(own["segments"], 3, axis=1),
            ops.shape(video["frames"]),
        )
        times = ops.minimum(starts[:, None] + ops.arange(ops.max(sizes), dtype="int32"), length - 1)
        frames = ops.take(ops.reshape(video["frames"], (-1, width)), videos[:, None] * length + times, axis=0)
        inputs = {"frames": frames, "lengths": sizes}
        inputs |= {"fields": ops.take(video["fields"], videos, axis=0)} if "fields" in video else {}
        if tuned is None:
            return {"scores": ops.sigmoid(model(inputs)[LABELS])}
        return {"scores": ops.sigmoid(tuned(inputs | {"context": ops.take(model(video)[LABELS], videos, axis=0)}))}

    def run(self, scorer: KerasScorer, clips: VideoBatch, own: Batch) -> Batch:
        videos, starts, sizes = own["segments"].T
        times = np.minimum(starts[:, None] + np.arange(sizes.max()), clips.frames.shape[1] - 1)
        fields = {name: values[videos] for name, values in clips.fields.items()}
        segments = VideoBatch(clips.frames[videos[:, None], times], sizes, fields)
        if scorer.tuned is None:
            return {"scores": scorer.outputs(segments)["scores"]}
        context = scorer.raw(scorer.video, clips)[LABELS][videos]
        return {"scores": expit(scorer.raw(scorer.tuned, segments, context=context)[: len(videos)])}

    def probe(self, clips: VideoBatch) -> Batch:
        return {"segments": windows(clips.lengths)}
