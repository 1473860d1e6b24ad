"""Keras models as a `Scorer`, on any back end."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
from scipy.special import expit

from filmgate.config.fields import LABELS
from filmgate.data.fields import Fields, VideoBatch
from filmgate.models.model import VideoModel
from filmgate.tasks.segments.model import SegmentModel


@dataclass(frozen=True)
class KerasScorer:
    video: VideoModel
    segment: SegmentModel | None = None
    """Without one, a segment is scored as a short video."""
    on_batch: Callable[[], None] = lambda: None

    @property
    def fields(self) -> Fields:
        return self.video.fields

    def outputs(self, clips: VideoBatch) -> dict[str, np.ndarray]:
        predictions = self.video.predictions(self._raw(self.video, clips))
        asked = tuple(map(slice, clips.frames.shape[: 2 if self.video.architecture.keeps_time else 1]))
        return {name: np.asarray(values)[asked] for name, values in predictions.items()}

    def segment_scores(self, clips: VideoBatch, segments: np.ndarray) -> np.ndarray:
        videos, starts, sizes = segments.T
        times = np.minimum(starts[:, None] + np.arange(sizes.max()), clips.frames.shape[1] - 1)
        fields = {name: values[videos] for name, values in clips.fields.items()}
        windows = VideoBatch(clips.frames[videos[:, None], times], sizes, fields)
        if self.segment is None:
            return self.outputs(windows)["scores"]
        context = self._raw(self.video, clips)[LABELS][videos]
        return expit(self._raw(self.segment, windows, context=context)[: len(segments)])

    def _raw(self, model: keras.Model, clips: VideoBatch, **others: np.ndarray) -> Any:
        """Shapes are rounded up, since each new one is compiled afresh, so the result has rows to spare."""
        rows, times = (np.minimum(np.arange(_rounded(size)), size - 1) for size in clips.frames.shape[:2])
        inputs = {"lengths": clips.lengths.astype(np.int32), **self.fields.encode(clips.fields), **others}
        padded = {name: values[rows] for name, values in inputs.items()}
        raw = model.predict_on_batch({"frames": clips.frames[rows[:, None], times], **padded})
        self.on_batch()
        return raw


def _rounded(size: int) -> int:
    """The next power of two, or from 64 on the next multiple of 64."""
    return 1 << (size - 1).bit_length() if size < 64 else -(-size // 64) * 64
