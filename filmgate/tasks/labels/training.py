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
    def targets(self, train: Videos, classes: int) -> Callable[[Videos], Batch]:
        width = max(1, train.most_labels)  # one shape for every batch, so that the step is compiled once
        if train.all_known:
            return lambda videos: {LABELS: videos.label_ids(width)}
        return lambda videos: {LABELS: videos.label_ids(width), KNOWN: videos.known(classes)}

    def for_records(self, outputs: Tensors) -> Tensors:
        scores = outputs.pop("scores")
        best, classes = ops.top_k(scores, min(TOP_K, scores.shape[1]))
        return outputs | {"class_indexes": classes, "predictions": best}

    def export_errors(self, expected: Batch, found: Batch) -> Iterator[np.ndarray]:
        scores = expected["scores"]
        if "scores" in found:
            yield found["scores"] - scores
        else:
            yield found["predictions"] - np.take_along_axis(scores, found["class_indexes"], axis=1)
            yield found["predictions"] - top_classes(scores, TOP_K)[1]
