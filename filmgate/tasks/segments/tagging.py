"""The label head's scores for each five frames of a video."""

from collections.abc import Mapping

import numpy as np

from filmgate.base.errors import InputError
from filmgate.data.store import BATCH_FRAMES, BATCH_VIDEOS
from filmgate.registry import StoredModel
from filmgate.tasks.batches import InputBatch
from filmgate.tasks.judging import Scorer
from filmgate.tasks.prediction import Predictor, Stretches
from filmgate.tasks.segments import SegmentTask
from filmgate.tasks.segments.judging import segment_scores, windows

MOST_SEGMENTS = 4096
"""In one request to a server."""


class SegmentPredictor(Predictor[SegmentTask]):
    def __init__(self, task: SegmentTask, model: StoredModel) -> None:
        super().__init__(task, model)
        self.names = []  # the label task has the classes

    def stretches(self, scorer: Scorer, batch: InputBatch) -> Stretches | None:
        if self.model.card.layout.kind != "frame":
            return None
        videos, starts, lengths = (segments := windows(batch.clips.lengths)).T
        # The head takes as much memory for a segment as for a video.
        pieces = np.array_split(segments, -(-len(segments) // (4 * BATCH_VIDEOS)))
        scores = np.concatenate([segment_scores(scorer, batch.clips, piece) for piece in pieces])
        rates = batch.frame_rates[videos]
        return Stretches(videos, starts / rates, np.minimum((starts + lengths) / rates, batch.seconds[videos]), scores)

    def check_request(self, tensors: Mapping[str, np.ndarray]) -> None:
        if (segments := tensors.get("segments")) is None:
            return
        lengths = tensors["lengths"]
        starts = segments[..., 0]
        sizes = segments[..., 1].astype(np.int64)
        if len(segments) != len(lengths):
            raise InputError(f"segments: expected a row for each of the {len(lengths)} videos, got {len(segments)}")
        if sizes.size > MOST_SEGMENTS or sizes.size * sizes.max() > 4 * BATCH_FRAMES:
            raise InputError(f"segments: at most {MOST_SEGMENTS:,}, of {4 * BATCH_FRAMES:,} frames in all")
        if segments.min() < 0 or (starts + sizes > lengths[:, None]).any():
            raise InputError("segments: each must lie within the frames of its video")
