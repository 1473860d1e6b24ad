"""The label head's scores for each five frames of a video."""

import math
from collections.abc import Mapping

import numpy as np

from filmgate.base.errors import InputError
from filmgate.data.store import BATCH_FRAMES, BATCH_VIDEOS
from filmgate.registry import StoredModel
from filmgate.tasks.batches import InputBatch
from filmgate.tasks.judging import Scorer
from filmgate.tasks.prediction import Predictor, Stretches
from filmgate.tasks.segments import SegmentTask
from filmgate.tasks.segments.judging import segment_scores, windows_of

MOST_SEGMENTS = 4096
MOST_SEGMENT_FRAMES = 4 * BATCH_FRAMES
"""The most segments in one request to a server, and the most frames in them once they are padded."""
_SEGMENTS_AT_ONCE = 4 * BATCH_VIDEOS
"""The head takes as much memory for a segment as for a video."""


class SegmentPredictor(Predictor[SegmentTask]):
    """Scores the label head's classes over time. It has no columns or tags of its own."""

    def __init__(self, task: SegmentTask, model: StoredModel) -> None:
        super().__init__(task, model)
        self.names = []  # the label task has the classes

    def stretches(self, scorer: Scorer, batch: InputBatch) -> Stretches | None:
        if self.model.card.layout.kind != "frame":
            return None
        windows = windows_of(batch.clips.lengths)
        pieces = np.array_split(windows, math.ceil(len(windows) / _SEGMENTS_AT_ONCE))
        scores = np.concatenate([segment_scores(scorer, batch.clips, piece) for piece in pieces])
        videos, starts, lengths = windows.T
        rates = batch.frame_rates[videos]
        end_seconds = np.minimum((starts + lengths) / rates, batch.seconds[videos])
        return Stretches(videos, starts / rates, end_seconds, scores)

    def check_request(self, tensors: Mapping[str, np.ndarray]) -> None:
        segments = tensors.get("segments")
        if segments is None:
            return
        lengths = tensors["lengths"]
        starts = segments[..., 0]
        sizes = segments[..., 1].astype(np.int64)
        if len(segments) != len(lengths):
            raise InputError(f"segments: expected a row for each of the {len(lengths)} videos, got {len(segments)}")
        if sizes.size > MOST_SEGMENTS or sizes.size * sizes.max() > MOST_SEGMENT_FRAMES:
            raise InputError(f"segments: at most {MOST_SEGMENTS:,}, of {MOST_SEGMENT_FRAMES:,} frames in all")
        if segments.min() < 0 or (starts + sizes > lengths[:, None]).any():
            raise InputError("segments: each must lie within the frames of its video")
