"""What the model asks of a head."""

from collections.abc import Mapping

import keras
import numpy as np
from keras import ops

from filmgate.models.padding import Tensor


class Head(keras.layers.Layer):
    """Its `call` gives float32 raw outputs, from which it makes both its loss and its predictions."""

    classes: int = 1
    """Where a weight has an entry for each class, the classes are the last part of that axis."""

    def targets(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Floats with the videos on the first axis. Mixup blends each of them between two videos."""
        raise NotImplementedError

    def smoothed(self, targets: dict[str, Tensor], share: float) -> dict[str, Tensor]:
        """The targets under `train.label_smoothing`."""
        return targets

    def loss(self, raw: Tensor, **targets: Tensor) -> Tensor:
        """The loss of each video, [videos]."""
        raise NotImplementedError

    def taught_loss(self, raw: Tensor, teacher: Tensor, weight: float, /, **targets: Tensor) -> Tensor:
        """The loss where `weight` of it is the squared distance from a teacher's raw outputs (Ba and Caruana, 2014)."""
        distance = ops.sum(ops.square(raw - teacher), axis=-1) / 2
        distance = ops.mean(distance, axis=1) if len(distance.shape) > 1 else distance
        return weight * distance + (1 - weight) * self.loss(raw, **targets)

    def predictions(self, raw: Tensor) -> dict[str, Tensor]:
        """What the export gives, by name."""
        raise NotImplementedError

    def initialize(self, frequencies: np.ndarray) -> None:
        """Sets any weights that should not start at random. `frequencies` [classes] are the train split's."""
