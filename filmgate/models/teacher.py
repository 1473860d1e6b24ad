"""Distillation (Hinton, Vinyals and Dean, 2015): a trained model answers about each batch that a student sees."""

from collections.abc import Mapping, Sequence

import numpy as np
from keras import ops

from filmgate.data import Fields
from filmgate.models.model import Lesson, VideoModel, inputs_of
from filmgate.models.padding import Tensor


class Teacher:
    """A frozen model that teaches some `outputs`. It may have been fitted to other data than the student is."""

    def __init__(self, model: VideoModel, student: Fields, outputs: Sequence[str], weight: float) -> None:
        self._model, self._student, self._outputs, self._weight = model, student, outputs, weight
        self._recoding = recoding(student, model.fields) if model.fields.inputs else None

    def __call__(self, batch: Mapping[str, Tensor]) -> Lesson:
        inputs = inputs_of(batch)
        if self._recoding is not None:
            inputs["fields"] = ops.matmul(inputs["fields"], self._recoding[:-1]) + self._recoding[-1]
        raw = self._model(inputs, training=False)
        return Lesson(
            {name: ops.stop_gradient(self._rescaled(name, raw[name])) for name in self._outputs}, self._weight
        )

    def _rescaled(self, name: str, raw: Tensor) -> Tensor:
        """A number is a z-score on its own model's train split."""
        if self._student.outputs[name].type != "numerical":
            return raw
        theirs, ours = self._model.fields.summaries[name], self._student.summaries[name]
        return (raw * theirs.spread + (theirs.mean - ours.mean)) / ours.spread


def recoding(source: Fields, target: Fields) -> np.ndarray:
    """The affine map from one `Fields.encode` to another, [source.width + 1, target.width], with its offset last."""
    names, blocks = sorted(source.inputs), []
    starts = dict(zip(names, np.cumsum([0, *map(source.width_of, names)]), strict=False))
    for name in sorted(target.inputs):
        before, after, start = source.summaries[name], target.summaries[name], starts[name]
        block = np.zeros((source.width + 1, target.width_of(name)), np.float32)
        if target.inputs[name].type == "category":
            places = np.r_[0, after.ids(np.array(before.categories, object)) + 1]
            block[start + np.arange(len(places)), places] = 1
        else:
            shift = (before.mean - after.mean) / after.spread
            block[[start, start + 1, -1]] = [before.spread / after.spread, 0], [-shift, 1], [shift, 0]
        blocks.append(block)
    return np.concatenate(blocks, axis=1)
