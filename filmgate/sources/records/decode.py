"""From a serialized record to a checked video."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from filmgate.config import RecordFormat
from filmgate.data import NO_FEATURES, SEGMENT_FRAMES, BadRecord, Rating, Value, Video
from filmgate.data.layout import joined_features
from filmgate.sources.records.protos import SequenceExample

ID_KEYS = ("id", "video_id")
MADE_ID = "record-"
"""Starts the id of a record that has none of its own."""
MEDIAPIPE_LABELS = "clip/label/index"
_EXPONENTS = np.isin(np.arange(256) % 128, [0, *range(0x2B, 0x4A)])
MAX_FIELD_BYTES = 1 << 16
RATING_KEYS = ("segment_start_times", "segment_end_times", "segment_labels", "segment_scores")


def decode(data: bytes, form: RecordFormat) -> Video:
    try:
        record = SequenceExample.FromString(data)
    except DecodeError:
        raise BadRecord("not an example", "expected a tf.train.Example or SequenceExample") from None
    context, lists = record.context.feature, record.feature_lists.feature_list
    video_id = _id(context, form, data)
    try:
        labels, fields = _labels(context, form.label_key), _fields(context, form)
        kind = form.kind or ("frame" if lists else "video")
        if kind == "fields":
            return Video(video_id, NO_FEATURES, np.zeros((1, 0), np.uint8), labels, _ratings(context), fields=fields)
        columns = _frame_columns(lists, form) if kind == "frame" else _video_columns(context, form)
        _check(columns, form, held=sorted(lists if kind == "frame" else context))
        layout, frames, trimmed = joined_features(kind, columns)
        ratings = _ratings(context)
        return Video(video_id, layout, frames, labels, ratings, trimmed, fields)
    except BadRecord as fault:
        fault.video_id = video_id
        if fault.kind == "missing feature" and form.kind:
            with suppress(BadRecord):
                other = decode(data, form.model_copy(update={"kind": None, "features": {}})).layout
                fault.detail = (
                    f"expected {' and '.join(form.features) or form.kind + '-level features'}, but found {other}"
                )
        raise


def id_key_of(data: bytes) -> str | None:
    """Which of the usual keys a record's id is under."""
    return next((key for key in ID_KEYS if key in SequenceExample.FromString(data).context.feature), None)


def _values(context: Mapping[str, Any], key: str) -> list[Any]:
    kind = context[key].WhichOneof("kind") if key in context else None
    return list(getattr(context[key], kind).value) if kind else []


def _id(context: Mapping[str, Any], form: RecordFormat, data: bytes) -> str:
    keys = (form.id_key,) if form.id_key else ID_KEYS
    for key in keys:
        match _values(context, key):
            case [bytes(value)] if value:
                return value.decode(errors="backslashreplace")
    if not (form.id_key or any(key in context for key in keys)):
        return MADE_ID + hashlib.blake2b(data, digest_size=12).hexdigest()
    detail = f"expected one string under {' or '.join(keys)} (see data.records.id_key)"
    raise BadRecord("no id", f"{detail}; the record has {', '.join(sorted(context)) or 'no keys'}")


def _labels(context: Mapping[str, Any], key: str) -> tuple[int, ...]:
    labels = _values(context, key if key in context else MEDIAPIPE_LABELS)
    if labels and not isinstance(labels[0], int):
        raise BadRecord("bad label", f"expected whole numbers under {key}, found {labels[0]!r:.40}")
    return tuple(sorted(set(labels)))


def _fields(context: Mapping[str, Any], form: RecordFormat) -> dict[str, Value]:
    """Every lone value is kept, so that declaring a field later packs nothing again."""
    fields = {}
    for key in context.keys() - {*ID_KEYS, *RATING_KEYS, form.label_key}:
        kind = context[key].WhichOneof("kind")
        values = getattr(context[key], kind).value if kind else []
        if len(values) == 1 and (kind != "bytes_list" or len(values[0]) <= MAX_FIELD_BYTES):
            fields[key] = values[0]
    return fields


def _ratings(context: Mapping[str, Any]) -> tuple[Rating, ...]:
    lists = starts, ends, labels, scores = [_values(context, key) for key in RATING_KEYS]
    if not len(starts) == len(ends or starts) == len(labels) == len(scores):
        found = ", ".join(f"{key} {len(values)}" for key, values in zip(RATING_KEYS, lists, strict=True))
        raise BadRecord("uneven segment lists", f"expected segment lists of one length, found {found}")
    ratings = []
    for start, end, label, score in zip(starts, ends or [None] * len(starts), labels, scores, strict=True):
        if isinstance(start, int) and end is None:
            end = start + SEGMENT_FRAMES
        whole = all(isinstance(number, int) for number in (start, end, label))
        if not (whole and 0 <= start < end < 2**31 and not isinstance(score, bytes) and 0 <= score <= 1):
            found = f"start {start!r}, end {end!r}, label {label!r}, score {score!r}"
            raise BadRecord("bad segment", f"expected whole 0 <= start < end and a score in [0, 1], found {found}")
        ratings.append(Rating(start, end - start, label, float(score)))
    return tuple(ratings)


def _video_columns(context: Mapping[str, Any], form: RecordFormat) -> dict[str, np.ndarray]:
    columns = {}
    for name in form.features or context:
        floats = context[name].float_list if name in context else None
        width = len(floats.value) if floats else 0
        # A lone number is a fact about the video, and no feature unless the config says so.
        if floats and width > (0 if form.features else 1) and name not in (*RATING_KEYS, form.label_key):
            columns[name] = np.frombuffer(floats.SerializeToString()[-4 * width :], "<f4")[None]
    return columns


def _frame_columns(lists: Mapping[str, Any], form: RecordFormat) -> dict[str, np.ndarray]:
    return {
        name: _matrix(name, lists[name])
        for name in form.features or lists
        if name in lists and not (lists[name].feature and lists[name].feature[0].HasField("int64_list"))
    }


def _matrix(name: str, frames: Any) -> np.ndarray:
    """A feature list as [frames, width], with no Python loop over its frames.

    Serialized again, equal frames are equal runs of bytes: a few of framing, then the values.
    """
    count = len(frames.feature)
    if count == 0:
        raise BadRecord("no frames", f"expected at least one frame, but {name} has none")
    first = frames.feature[0]
    size, quantized = _size(first), first.HasField("bytes_list")
    wire = np.frombuffer(frames.SerializeToString(), np.uint8)
    if size and len(wire) % count == 0:
        rows = wire.reshape(count, -1)
        if rows.shape[1] > size and (rows[:, :-size] == rows[0, :-size]).all():
            return rows[:, -size:] if quantized else rows[:, -size:].view("<f4")
    sizes = sorted({_size(frame) for frame in frames.feature})
    detail = f"expected each frame of {name} to be one string or float list of one size, found {sizes} bytes"
    raise BadRecord("uneven frames", detail)


def _size(frame: Any) -> int:
    strings = frame.bytes_list.value
    return len(strings[0]) if len(strings) == 1 else 4 * len(frame.float_list.value)


def _check(columns: dict[str, np.ndarray], form: RecordFormat, held: list[str]) -> None:
    missing = [name for name in form.features if name not in columns]
    if missing or not columns:
        wanted = " and ".join(missing) or "float lists or feature lists (for fields alone, set data.records.kind)"
        raise BadRecord("missing feature", f"expected {wanted}, but found {', '.join(held) or 'no frames'}")
    for name, values in columns.items():
        if (width := form.features.get(name)) not in (None, values.shape[1]):
            raise BadRecord("other width", f"expected {name} to be {width} wide, found {values.shape[1]}")
        if values.dtype == np.uint8 and _are_floats(values):
            detail = f"expected a quantized byte for each value of {name}, but its bytes are those of float32 numbers"
            raise BadRecord("float32 as bytes", f"{detail}. Write them as a float list.")


def _are_floats(frames: np.ndarray) -> bool:
    """In float32 of any usual size, every fourth byte is a sign with one of a few exponents, and the third is not."""
    if frames.shape[1] % 4 or frames.size < 128 or not all(_EXPONENTS[x] for x in frames[0, 3:32:4].tolist()):
        return False
    words = frames[: max(1, 4096 // frames.shape[1])].reshape(-1, 4)
    words = words[words.any(axis=1)]
    return len(words) >= 32 and bool(_EXPONENTS[words[:, 3]].all()) and _EXPONENTS[words[:, 2]].mean() < 0.6
