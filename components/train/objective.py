"""The loss of one batch. It runs inside the compiled step, on either engine."""

from collections.abc import Mapping
from dataclasses import dataclass

from keras import ops

from filmgate.config.train import TrainConfig
from filmgate.models import SegmentModel, VideoModel, padding
from filmgate.models.inputs import dequantized
from filmgate.models.padding import Tensor


@dataclass(frozen=True)
class Objective:
    model: VideoModel | SegmentModel
    config: TrainConfig

    def __call__(self, batch: Mapping[str, Tensor]) -> Tensor:
        loss = self.fit_loss(batch)
        if self.config.l2:
            penalty = self.config.l2 / 2 * sum(ops.sum(ops.square(kernel)) for kernel in self.model.kernels)
            # It adds to the gradient alone, so that the loss shown compares with the validate split's.
            loss += penalty - ops.stop_gradient(penalty)
        return loss

    def fit_loss(self, batch: Mapping[str, Tensor]) -> Tensor:
        inputs = {name: batch[name] for name in ("frames", "lengths") if name in batch}
        targets = self.model.head.targets(batch["labels"])
        if "mix" in batch:
            inputs, targets = _mixed_inputs(inputs, batch["mix"]), _blend(targets, batch["mix"])
        if smoothing := self.config.label_smoothing:
            targets = targets * (1 - smoothing) + smoothing / 2
        return ops.mean(self.model.head.loss(self.model(inputs, training=True), targets))


def _partner(x: Tensor) -> Tensor:
    """A batch is in the store's order, so the video half a batch away is from another part."""
    return ops.roll(x, x.shape[0] // 2, axis=0)


def _blend(x: Tensor, share: Tensor) -> Tensor:
    share = ops.reshape(share, (-1, *[1] * (len(x.shape) - 1)))
    return share * x + (1 - share) * _partner(x)


def _mixed_inputs(inputs: Mapping[str, Tensor], share: Tensor) -> dict[str, Tensor]:
    frames, lengths = dequantized(inputs["frames"]), inputs.get("lengths")
    mixed = {"frames": _blend(padding.masked(frames, padding.valid_frames(frames, lengths)), share)}
    return mixed if lengths is None else mixed | {"lengths": ops.maximum(lengths, _partner(lengths))}
