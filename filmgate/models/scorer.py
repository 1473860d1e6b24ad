"""Keras models as a `Scorer`, on any back end."""

from collections.abc import Callable
from dataclasses import dataclass

import keras
import numpy as np
from scipy.special import expit

from filmgate.models.model import VideoModel
from filmgate.models.segments import SegmentModel


@dataclass(frozen=True)
class KerasScorer:
    video: VideoModel
    segment: SegmentModel | None = None
    """Without one, a segment is scored as a short video."""
    on_batch: Callable[[], None] = lambda: None

    def scores(self, frames: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        return expit(self._logits(self.video, frames, lengths))

    def segment_scores(self, frames: np.ndarray, lengths: np.ndarray, segments: np.ndarray) -> np.ndarray:
        videos, starts, sizes = segments.T
        windows = frames[videos[:, None], np.minimum(starts[:, None] + np.arange(sizes.max()), frames.shape[1] - 1)]
        if self.segment is None:
            return self.scores(windows, sizes)
        context = self._logits(self.video, frames, lengths)[videos]
        return expit(self._logits(self.segment, windows, sizes, context=context))

    def _logits(self, model: keras.Model, frames: np.ndarray, lengths: np.ndarray, **others: np.ndarray) -> np.ndarray:
        # Shapes are rounded up, since each new one is compiled afresh.
        rows, times = (np.minimum(np.arange(_rounded(size)), size - 1) for size in frames.shape[:2])
        inputs = {name: values[rows] for name, values in {"lengths": lengths.astype(np.int32), **others}.items()}
        logits = model.predict_on_batch({"frames": frames[rows[:, None], times], **inputs})
        self.on_batch()
        return logits[: len(frames)]


def _rounded(size: int) -> int:
    """The next power of two, or from 64 on the next multiple of 64."""
    return 1 << (size - 1).bit_length() if size < 64 else -(-size // 64) * 64
