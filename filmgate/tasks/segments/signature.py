"""The export's signature for segments."""

from typing import Any, ClassVar

import keras
import numpy as np
from keras import ops
from scipy.special import expit

from filmgate.data import SEGMENT_FRAMES, Layout, VideoBatch
from filmgate.data.feed import Batch
from filmgate.models import VideoModel
from filmgate.tasks.scorer import KerasScorer
from filmgate.tasks.training import Signature, Tensors


class SegmentSignature(Signature):
    """`scores` [videos, n, classes] for `segments` [videos, n, 2], each of which is (start, length).

    TensorFlow Serving joins callers' tensors on the first axis, so that axis is the videos in all of these, and nothing
    indexes into it. A length of 0 is padding, whose scores mean nothing. Without a fine-tuned model, a segment is
    scored as a short video.
    """

    inputs: ClassVar = {"segments": keras.InputSpec("int32", (None, None, 2))}

    def suits(self, layout: Layout) -> bool:
        return layout.kind == "frame"

    def graph(self, model: VideoModel, tuned: Any, video: Tensors, own: Tensors) -> Tensors:
        videos, count, _ = ops.shape(own["segments"])
        _, length, width = ops.shape(video["frames"])
        segments = ops.reshape(own["segments"], (-1, 2))
        owners = ops.arange(videos * count, dtype="int32") // count  # each segment's video
        starts = ops.maximum(segments[:, 0], 0)
        sizes = ops.maximum(segments[:, 1], 1)

        times = ops.minimum(starts[:, None] + ops.arange(ops.max(sizes), dtype="int32"), length - 1)
        all_frames = ops.reshape(video["frames"], (-1, width))
        inputs = {"frames": ops.take(all_frames, owners[:, None] * length + times, axis=0), "lengths": sizes}
        if "fields" in video:
            inputs["fields"] = ops.take(video["fields"], owners, axis=0)

        if tuned is None:
            logits = model.label_logits(model(inputs))
        else:
            context = ops.take(model.label_logits(model(video)), owners, axis=0)
            logits = tuned(inputs | {"context": context})
        return {"scores": ops.reshape(ops.sigmoid(logits), (videos, count, model.classes))}

    def run(self, scorer: KerasScorer, clips: VideoBatch, own: Batch) -> Batch:
        videos, count, _ = own["segments"].shape
        segments = own["segments"].reshape(-1, 2)
        owners = np.arange(videos).repeat(count)  # each segment's video
        starts = np.maximum(segments[:, 0], 0)
        sizes = np.maximum(segments[:, 1], 1)

        times = np.minimum(starts[:, None] + np.arange(sizes.max()), clips.frames.shape[1] - 1)
        fields = {name: values[owners] for name, values in clips.fields.items()}
        short_videos = VideoBatch(clips.frames[owners[:, None], times], sizes, fields)

        if scorer.tuned is None:
            scores = scorer.outputs(short_videos)["scores"]
        else:
            context = np.asarray(scorer.video.label_logits(scorer.raw(scorer.video, clips)))[owners]
            scores = expit(scorer.raw(scorer.tuned, short_videos, context=context)[: len(owners)])
        return {"scores": scores.reshape(videos, count, -1)}

    def probe(self, clips: VideoBatch) -> Batch:
        """Two segments of each video: its first frames, and its last."""
        sizes = np.minimum(clips.lengths, SEGMENT_FRAMES)
        first = np.stack([np.zeros_like(sizes), sizes], axis=1)
        last = np.stack([clips.lengths - sizes, sizes], axis=1)
        return {"segments": np.stack([first, last], axis=1)}
