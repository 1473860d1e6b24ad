"""The targets of outputs that are one value for each video, and how closely the export must give them."""

from collections.abc import Callable, Iterator

import numpy as np

from filmgate.data.feed import Batch
from filmgate.data.store import Videos
from filmgate.tasks.training import TaskTraining
from filmgate.tasks.values import ValueTask


class ValueTraining(TaskTraining[ValueTask]):
    def targets(self, train: Videos, classes: int) -> Callable[[Videos], Batch]:
        """A number or NaN, or a category's id or -1."""
        outputs, summaries = self.task.outputs, self.task.fields.summaries
        return lambda videos: {
            name: summaries[name].ids(videos.fields[name]) if each.type == "category" else videos.fields[name]
            for name, each in outputs.items()
        }

    def export_errors(self, expected: Batch, found: Batch) -> Iterator[np.ndarray]:
        """A number may be in any unit, and float32 rounds it in proportion to its size."""
        for name, each in self.task.outputs.items():
            summary = self.task.fields.summaries[name]
            scale = max(summary.spread, abs(summary.mean) / 100) if each.type == "numerical" else 1
            yield (found[name] - expected[name]) / scale
