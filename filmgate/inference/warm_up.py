"""A request for each signature of an export, since TensorFlow optimizes a graph at its first call."""

from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from filmgate.data import SEGMENT_FRAMES, Video
from filmgate.inference.export import RECORDS, LoadedExport
from filmgate.sources.records import tfrecord
from filmgate.sources.records.encode import encode
from filmgate.tasks.batches import InputBatch

WARM_UP = "assets.extra/tf_serving_warmup_requests"


def warm_up_requests(export: LoadedExport) -> Iterator[tuple[str, dict[str, np.ndarray]]]:
    """They are of a blank video, so that no user's data goes into the export."""
    from filmgate.tasks.training import signatures_of

    card = export.model.card
    frames = np.zeros((SEGMENT_FRAMES if card.layout.kind == "frame" else 1, card.layout.width), card.layout.dtype)
    video, added = Video("warm-up", card.layout, frames), signatures_of(card.fields)
    clips = InputBatch.of([video], card).clips
    for name in export.signatures:
        given = {**clips.fields, "frames": clips.frames, "lengths": clips.lengths}
        given |= {"example_bytes": np.array([encode(video)], object)} if name == RECORDS else {}
        given |= added[name].probe(clips) if name in added else {}
        yield name, {key: given[key].astype(spec.dtype.as_numpy_dtype) for key, spec in export.inputs(name).items()}


def warm_up_file(export: LoadedExport) -> bytes:
    """The same requests, as TensorFlow Serving reads them before it takes a version."""
    from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

    records = []
    for name, tensors in warm_up_requests(export):
        request = (log := PredictionLog()).predict_log.request
        request.model_spec.name, request.model_spec.signature_name = "filmgate", name
        for key, values in tensors.items():
            request.inputs[key].CopyFrom(tf.make_tensor_proto(values))
        records.append(tfrecord.frame(log.SerializeToString(deterministic=True)))
    return b"".join(records)
