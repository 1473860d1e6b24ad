"""The export's signature for segments that a server may batch."""

from typing import Any, ClassVar

import keras
import numpy as np
from keras import ops

from filmgate.data import SEGMENT_FRAMES, VideoBatch
from filmgate.data.feed import Batch
from filmgate.models import KerasScorer, VideoModel
from filmgate.tasks.segments.model import SegmentSignature
from filmgate.tasks.training import Tensors


class BatchedSegmentSignature(SegmentSignature):
    """`scores` [videos, n, classes] for `segments` [videos, n, 2], each of which is (start, length).

    TensorFlow Serving joins callers' tensors on the first axis, so that axis is the videos in all of these, and nothing
    indexes into it. A length of 0 is padding, whose scores mean nothing.
    """

    inputs: ClassVar = {"segments": keras.InputSpec("int32", (None, None, 2))}

    def graph(self, model: VideoModel, tuned: Any, video: Tensors, own: Tensors) -> Tensors:
        videos, count, _ = ops.shape(own["segments"])
        starts, sizes = ops.unstack(ops.reshape(own["segments"], (-1, 2)), 2, axis=1)
        owners = ops.arange(videos * count, dtype="int32") // count
        flat = ops.stack([owners, ops.maximum(starts, 0), ops.maximum(sizes, 1)], axis=1)
        scores = super().graph(model, tuned, video, {"segments": flat})["scores"]
        return {"scores": ops.reshape(scores, (videos, count, model.classes))}

    def run(self, scorer: KerasScorer, clips: VideoBatch, own: Batch) -> Batch:
        videos, count, _ = own["segments"].shape
        flat = np.column_stack([np.arange(videos).repeat(count), np.maximum(own["segments"].reshape(-1, 2), [0, 1])])
        return {"scores": super().run(scorer, clips, {"segments": flat})["scores"].reshape(videos, count, -1)}

    def probe(self, clips: VideoBatch) -> Batch:
        """Each video's first frames, and its last."""
        sizes = np.minimum(clips.lengths, SEGMENT_FRAMES)
        return {"segments": np.stack([0 * sizes, sizes, clips.lengths - sizes, sizes], axis=1).reshape(-1, 2, 2)}
