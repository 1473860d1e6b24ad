"""The targets of the label head, and its best classes in the export."""

from collections.abc import Callable, Iterator

import numpy as np
from keras import ops

from filmgate.config import LABELS
from filmgate.data.feed import Batch
from filmgate.data.store import Videos
from filmgate.metrics.top import top_classes
from filmgate.models.heads.labels import KNOWN
from filmgate.tasks.labels import TOP_K, LabelTask
from filmgate.tasks.training import TaskTraining, Tensors


class LabelTraining(TaskTraining[LabelTask]):
    """The label head's part in training and in the export."""

    def targets(self, train: Videos, classes: int) -> Callable[[Videos], Batch]:
        """Gives padded class ids and, only if some pair in `train` is unknown, the mask of known pairs."""
        width = max(1, train.most_labels)  # one shape for every batch, so that the step is compiled once
        if train.all_known:
            return lambda videos: {LABELS: videos.label_ids(width)}
        return lambda videos: {LABELS: videos.label_ids(width), KNOWN: videos.known(classes)}

    def for_records(self, outputs: Tensors) -> Tensors:
        """Each video's best classes and their scores, in place of all the scores."""
        scores = outputs.pop("scores")
        best, classes = ops.top_k(scores, min(TOP_K, scores.shape[1]))
        return outputs | {"class_indexes": classes, "predictions": best}

    def export_errors(self, expected: Batch, exported: Batch) -> Iterator[np.ndarray]:
        scores = expected["scores"]
        if "scores" in exported:
            yield exported["scores"] - scores
            return
        # The signature for records must give its classes their own scores, and those must be the best scores.
        yield exported["predictions"] - np.take_along_axis(scores, exported["class_indexes"], axis=1)
        _, best_scores = top_classes(scores, TOP_K)
        yield exported["predictions"] - best_scores
