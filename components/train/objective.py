"""The loss of one batch. It runs inside the compiled step, on either engine."""

from collections.abc import Mapping
from dataclasses import dataclass

from keras import ops

from filmgate.config.fields import LABELS
from filmgate.config.train import TrainConfig
from filmgate.models import SegmentModel, VideoModel, padding
from filmgate.models.inputs import dequantized
from filmgate.models.model import INPUTS
from filmgate.models.padding import Tensor


@dataclass(frozen=True)
class Objective:
    model: VideoModel | SegmentModel
    config: TrainConfig

    def __call__(self, batch: Mapping[str, Tensor]) -> Tensor:
        penalties = [layer.penalty() for layer in self.model.lookups]
        penalties += [self.config.l2 / 2 * ops.sum(ops.square(each)) for each in self.model.kernels if self.config.l2]
        # They add to the gradient alone, so that the loss shown compares with the validate split's.
        return self.fit_loss(batch) + sum(penalty - ops.stop_gradient(penalty) for penalty in penalties)

    def fit_loss(self, batch: Mapping[str, Tensor]) -> Tensor:
        inputs, share = {name: batch[name] for name in INPUTS if name in batch}, batch.get("mix")
        raw = self.model(inputs if share is None else _mixed_inputs(inputs, share), training=True)
        losses = []
        for name, head in self.model.heads.items():
            targets = {key: x if share is None else _blend(x, share) for key, x in head.targets(batch).items()}
            if name == LABELS and (smoothing := self.config.label_smoothing):
                targets["truth"] = targets["truth"] * (1 - smoothing) + smoothing / 2
            losses.append(self.model.fields.outputs[name].weight * ops.mean(head.loss(raw[name], **targets)))
        return sum(losses)


def _partner(x: Tensor) -> Tensor:
    """A batch is in the store's order, so the video half a batch away is from another part."""
    return ops.roll(x, x.shape[0] // 2, axis=0)


def _blend(x: Tensor, share: Tensor) -> Tensor:
    share = ops.reshape(share, (-1, *[1] * (len(x.shape) - 1)))
    return share * x + (1 - share) * _partner(x)


def _mixed_inputs(inputs: Mapping[str, Tensor], share: Tensor) -> dict[str, Tensor]:
    frames, lengths = dequantized(inputs["frames"]), inputs.get("lengths")
    mixed = {"frames": _blend(padding.masked(frames, padding.valid_frames(frames, lengths)), share)}
    mixed |= {"fields": _blend(inputs["fields"], share)} if "fields" in inputs else {}
    return mixed if lengths is None else mixed | {"lengths": ops.maximum(lengths, _partner(lengths))}
