"""Keras models as a `Scorer`, on any back end."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from filmgate.data import Fields, VideoBatch
from filmgate.models.model import VideoModel
from filmgate.tasks.training import signatures_of


@dataclass(frozen=True)
class KerasScorer:
    video: VideoModel
    tuned: keras.Model | None = None
    """The model that fine-tuning made, if any."""
    on_batch: Callable[[], None] = lambda: None

    @property
    def fields(self) -> Fields:
        return self.video.fields

    def outputs(self, clips: VideoBatch) -> dict[str, np.ndarray]:
        predictions = self.video.predictions(self.raw(self.video, clips))
        asked = tuple(map(slice, clips.frames.shape[: 2 if self.video.architecture.keeps_time else 1]))
        return {name: np.asarray(values)[asked] for name, values in predictions.items()}

    def call(self, signature: str, clips: VideoBatch, **own: np.ndarray) -> dict[str, np.ndarray]:
        return signatures_of(self.fields)[signature].run(self, clips, own)

    def raw(self, model: keras.Model, clips: VideoBatch, **others: np.ndarray) -> Any:
        """A model's raw outputs, with spare rows: shapes are rounded up, since each new one is compiled afresh."""
        rows, times = (np.minimum(np.arange(_rounded(size)), size - 1) for size in clips.frames.shape[:2])
        inputs = {"lengths": clips.lengths.astype(np.int32), **self.fields.encode(clips.fields), **others}
        padded = {name: values[rows] for name, values in inputs.items()}
        raw = model.predict_on_batch({"frames": clips.frames[rows[:, None], times], **padded})
        self.on_batch()
        return raw


def _rounded(size: int) -> int:
    """The next power of two, or from 64 on the next multiple of 64."""
    return 1 << (size - 1).bit_length() if size < 64 else -(-size // 64) * 64
