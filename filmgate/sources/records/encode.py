"""From videos to record files in YouTube-8M's layout."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from filmgate.data import Video, dequantize, quantize
from filmgate.sources.records import tfrecord
from filmgate.sources.records.decode import RATING_KEYS, Record
from filmgate.sources.records.protos import SequenceExample


def encode(video: Video) -> bytes:
    """A serialized record of a video, with its labels if it is a `Record`."""
    message = SequenceExample()
    context = message.context.feature
    context["id"].bytes_list.value.append(video.id.encode())
    for key, value in video.fields.items():
        kind = {float: "float_list", int: "int64_list"}.get(type(value), "bytes_list")
        getattr(context[key], kind).value.append(value.encode() if isinstance(value, str) else value)
    if isinstance(video, Record):
        _add_labels(context, video)
    _add_features(message, video)
    return message.SerializeToString(deterministic=True)


def _add_labels(context: Any, record: Record) -> None:
    if record.labels:
        context["labels"].int64_list.value.extend(record.labels)
    for rating in record.ratings:
        starts, ends, labels, scores = (context[key] for key in RATING_KEYS)
        starts.int64_list.value.append(rating.start)
        ends.int64_list.value.append(rating.start + rating.length)
        labels.int64_list.value.append(rating.label)
        scores.float_list.value.append(rating.score)


def _add_features(message: Any, video: Video) -> None:
    columns = np.split(video.frames, np.cumsum(video.layout.widths, dtype=int), axis=1)[:-1]
    for feature, values in zip(video.layout.features, columns, strict=True):
        if video.layout.kind != "frame":
            # A context holds no bytes as features.
            floats = dequantize(values) if feature.quantized else values
            message.context.feature[feature.name].float_list.value.extend(floats.ravel().tolist())
            continue
        if feature.quantized and values.dtype != np.uint8:
            values = quantize(values)
        for row in values:
            frame = message.feature_lists.feature_list[feature.name].feature.add()
            if feature.quantized:
                frame.bytes_list.value.append(row.tobytes())
            else:
                frame.float_list.value.extend(row.tolist())


def write_shard(path: Path, videos: Iterable[Video]) -> None:
    """Writes a TFRecord file with a record for each video."""
    with path.open("wb") as file:
        file.writelines(tfrecord.frame(encode(video)) for video in videos)
