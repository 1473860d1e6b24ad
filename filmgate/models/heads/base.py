"""What the model asks of a head."""

from collections.abc import Mapping

import keras
import numpy as np
from keras import ops

from filmgate.models.padding import Tensor


class Head(keras.layers.Layer):
    """The last layer of one output. Its `call` gives float32 raw outputs, such as logits, from an embedding.

    The head makes both its loss and its predictions from those.
    """

    classes: int = 1
    """Where a weight has an entry for each class, the classes are the last part of that axis."""

    def targets(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """What `loss` takes, by name, from a training batch.

        They are floats with the videos on the first axis, since mixup blends each of them between two videos.
        """
        raise NotImplementedError

    def smoothed(self, targets: dict[str, Tensor], share: float) -> dict[str, Tensor]:
        """The targets after label smoothing by `share`. Most heads leave them as they are."""
        return targets

    def loss(self, raw: Tensor, **targets: Tensor) -> Tensor:
        """The loss of each video, [videos], from the head's raw outputs and its `targets`."""
        raise NotImplementedError

    def taught_loss(self, raw: Tensor, teacher: Tensor, weight: float, /, **targets: Tensor) -> Tensor:
        """The loss where `weight` of it is the squared distance from a teacher's raw outputs (Ba and Caruana, 2014)."""
        distance = ops.sum(ops.square(raw - teacher), axis=-1) / 2
        if len(distance.shape) > 1:  # a head that keeps time
            distance = ops.mean(distance, axis=1)
        return weight * distance + (1 - weight) * self.loss(raw, **targets)

    def predictions(self, raw: Tensor) -> dict[str, Tensor]:
        """What the export gives, by name, from the head's raw outputs."""
        raise NotImplementedError

    def initialize(self, frequencies: np.ndarray) -> None:
        """Sets any weights that should not start at random. `frequencies` [classes] are the train split's."""
