"""From videos to record files in YouTube-8M's layout."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from filmgate.data import Video, dequantize, quantize
from filmgate.sources.records import tfrecord
from filmgate.sources.records.decode import RATING_KEYS
from filmgate.sources.records.protos import SequenceExample


def encode(video: Video) -> bytes:
    record = SequenceExample()
    context = record.context.feature
    context["id"].bytes_list.value.append(video.id.encode())
    if video.labels:
        context["labels"].int64_list.value.extend(video.labels)
    for key, value in video.fields.items():
        kind = {float: "float_list", int: "int64_list"}.get(type(value), "bytes_list")
        getattr(context[key], kind).value.append(value.encode() if isinstance(value, str) else value)
    for rating in video.ratings:
        starts, ends, labels, scores = (context[key] for key in RATING_KEYS)
        starts.int64_list.value.append(rating.start)
        ends.int64_list.value.append(rating.start + rating.length)
        labels.int64_list.value.append(rating.label)
        scores.float_list.value.append(rating.score)
    columns = np.split(video.frames, np.cumsum(video.layout.widths, dtype=int), axis=1)[:-1]
    for feature, values in zip(video.layout.features, columns, strict=True):
        for row in values:
            per_frame = video.layout.kind == "frame"
            entry = (
                record.feature_lists.feature_list[feature.name].feature.add() if per_frame else context[feature.name]
            )
            if feature.quantized and not per_frame:  # a context holds no bytes as features
                entry.float_list.value.extend(dequantize(row).tolist())
            elif feature.quantized:
                entry.bytes_list.value.append((row if row.dtype == np.uint8 else quantize(row)).tobytes())
            else:
                entry.float_list.value.extend(row.tolist())
    return record.SerializeToString(deterministic=True)


def write_shard(path: Path, videos: Iterable[Video]) -> None:
    with path.open("wb") as file:
        file.writelines(tfrecord.frame(encode(video)) for video in videos)
