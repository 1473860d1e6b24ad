"""From a serialized record to a checked video with its labels."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from filmgate.config import RecordFormat
from filmgate.data import NO_FEATURES, SEGMENT_FRAMES, BadRecord, Extent, Rating, Value, Video
from filmgate.data.layout import joined_features
from filmgate.sources.records.feature_lists import EvenFrames, read_frames
from filmgate.sources.records.protos import ShallowExample

ID_KEYS = ("id", "video_id")
MADE_ID = re.compile(r"record-[0-9a-f]{24}")
"""The id of a record that has none of its own."""
MEDIAPIPE_LABELS = "clip/label/index"
MAX_FIELD_BYTES = 1 << 16
RATING_KEYS = ("segment_start_times", "segment_end_times", "segment_labels", "segment_scores")
_NOT_FIELDS = frozenset(ID_KEYS + RATING_KEYS)
_IS_USUAL_EXPONENT = np.isin(np.arange(256) % 128, [0, *range(0x2B, 0x4A)])
"""For each value of a byte, whether a float32 of any usual size could have it as its highest."""

Context = dict[str, Sequence[Any]]
"""A record's lists of strings, floats or whole numbers, by key."""


@dataclass(frozen=True)
class Record(Video):
    """A video with the labels that its record holds."""

    labels: tuple[int, ...] = ()
    """Distinct, and in rising order."""
    ratings: tuple[Rating, ...] = ()


def decode(data: bytes, form: RecordFormat, position: int | None = None) -> Record:
    """Reads a `tf.train.Example` or `SequenceExample`. Raises a `BadRecord` that says what is wrong with it.

    Given the `position` at which a local file has these bytes, a frame-level record also gets its `extent`.
    """
    try:
        return _decode(data, form, position)
    except DecodeError:
        raise BadRecord("not an example", "expected a tf.train.Example or SequenceExample") from None


def _decode(data: bytes, form: RecordFormat, position: int | None) -> Record:
    message = ShallowExample.FromString(data)
    context = _context(message.context.feature)
    video_id = _id(context, form, data)
    try:
        return _record(video_id, context, message, form, data, position)
    except BadRecord as fault:
        fault.video_id = video_id
        if fault.kind == "missing feature" and form.kind:
            with suppress(BadRecord):
                held = decode(data, form.model_copy(update={"kind": None, "features": {}})).layout
                wanted = " and ".join(form.features) or f"{form.kind}-level features"
                fault.detail = f"expected {wanted}, but found {held}"
        raise


def id_key_of(data: bytes) -> str | None:
    """Which of the usual keys a record's id is under."""
    context = ShallowExample.FromString(data).context.feature
    return next((key for key in ID_KEYS if key in context), None)


def _context(features: Mapping[str, Any]) -> Context:
    """Each look-up in a message makes new objects, so each key is looked up once."""
    context: Context = {}
    for key in features:
        feature = features[key]
        kind = feature.WhichOneof("kind")
        context[key] = getattr(feature, kind).value if kind else ()
    return context


def _record(
    video_id: str, context: Context, message: Any, form: RecordFormat, data: bytes, position: int | None
) -> Record:
    wires = message.feature_lists.feature_list
    labels = _labels(context, form.label_key)
    fields = _fields(context, form)
    kind = form.kind or ("frame" if wires else "video")
    if kind == "fields":
        no_frames = np.zeros((1, 0), np.uint8)
        return Record(video_id, NO_FEATURES, no_frames, fields, labels=labels, ratings=_ratings(context))
    if kind == "video":
        features = _video_features(context, message.context.feature, form)
        _check(features, form, held=context)
        layout, frames, _ = joined_features(kind, features)
        return Record(video_id, layout, frames, fields, labels=labels, ratings=_ratings(context))

    lists = _feature_lists(wires, form)
    features = {name: even.values for name, even in lists.items()}
    _check(features, form, held=wires)
    layout, frames, trimmed = joined_features(kind, features)
    extent = _extent([lists[feature.name] for feature in layout.features], data, position)
    ratings = _ratings(context)
    return Record(video_id, layout, frames, fields, trimmed=trimmed, extent=extent, labels=labels, ratings=ratings)


def _id(context: Context, form: RecordFormat, data: bytes) -> str:
    keys = (form.id_key,) if form.id_key else ID_KEYS
    for key in keys:
        values = context.get(key, ())
        if len(values) == 1 and isinstance(values[0], bytes) and values[0]:
            return values[0].decode(errors="backslashreplace")
    if not (form.id_key or any(key in context for key in keys)):
        return f"record-{hashlib.blake2b(data, digest_size=12).hexdigest()}"
    detail = f"expected one string under {' or '.join(keys)} (see data.records.id_key)"
    raise BadRecord("no id", f"{detail}; the record has {', '.join(sorted(context)) or 'no keys'}")


def _labels(context: Context, key: str) -> tuple[int, ...]:
    labels = context.get(key if key in context else MEDIAPIPE_LABELS, ())[:]
    if labels and not isinstance(labels[0], int):
        raise BadRecord("bad label", f"expected whole numbers under {key}, found {labels[0]!r:.40}")
    return tuple(sorted(set(labels)))


def _fields(context: Context, form: RecordFormat) -> dict[str, Value]:
    """Every lone value is kept, so that declaring a field later packs nothing again."""
    fields = {}
    for key, values in context.items():
        if len(values) == 1 and key not in _NOT_FIELDS and key != form.label_key:
            value = values[0]
            if not isinstance(value, bytes) or len(value) <= MAX_FIELD_BYTES:
                fields[key] = value
    return fields


def _ratings(context: Context) -> tuple[Rating, ...]:
    if context.keys().isdisjoint(RATING_KEYS):
        return ()
    lists = {key: context.get(key, ()) for key in RATING_KEYS}
    starts, ends, labels, scores = lists.values()
    if not len(starts) == len(ends or starts) == len(labels) == len(scores):
        counts = ", ".join(f"{key} {len(values)}" for key, values in lists.items())
        raise BadRecord("uneven segment lists", f"expected segment lists of one length, found {counts}")
    return tuple(map(_rating, starts, ends or [None] * len(starts), labels, scores))


def _rating(start: Any, end: Any, label: Any, score: Any) -> Rating:
    if isinstance(start, int) and end is None:
        end = start + SEGMENT_FRAMES
    are_whole = all(isinstance(number, int) for number in (start, end, label))
    is_score = not isinstance(score, bytes) and 0 <= score <= 1
    if not (are_whole and is_score and 0 <= start < end < 2**31):
        given = f"start {start!r}, end {end!r}, label {label!r}, score {score!r}"
        raise BadRecord("bad segment", f"expected whole 0 <= start < end and a score in [0, 1], found {given}")
    return Rating(start, end - start, label, float(score))


def _video_features(context: Context, messages: Mapping[str, Any], form: RecordFormat) -> dict[str, np.ndarray]:
    """Each float list, as [1, width]. `messages` has the context's `tf.train.Feature`s."""
    # A lone number is a fact about the video, and no feature unless the config says so.
    narrowest = 1 if form.features else 2
    features = {}
    for name in form.features or context:
        values = context.get(name, ())
        width = len(values)
        if width >= narrowest and isinstance(values[0], float) and name not in RATING_KEYS and name != form.label_key:
            wire = messages[name].float_list.SerializeToString()
            features[name] = np.ndarray((1, width), "<f4", wire, len(wire) - 4 * width)
    return features


def _feature_lists(wires: Mapping[str, bytes], form: RecordFormat) -> dict[str, EvenFrames]:
    """Lists of whole numbers, such as timestamps, are no features."""
    lists = {}
    for name in form.features or wires:
        even = read_frames(name, wires[name]) if name in wires else None
        if even is not None:
            lists[name] = even
    return lists


def _extent(lists: Sequence[EvenFrames], data: bytes, position: int | None) -> Extent | None:
    """Where the lists lie in the file; None unless they all do. Bytes beside floats are not stored as they are."""
    if position is None or len({even.values.dtype for even in lists}) > 1:
        return None
    strips = tuple(filter(None, [even.strip_in(data) for even in lists]))
    return Extent(position, len(data), strips) if len(strips) == len(lists) else None


def _check(features: dict[str, np.ndarray], form: RecordFormat, held: Mapping[str, Any]) -> None:
    missing = [name for name in form.features if name not in features]
    if missing or not features:
        wanted = " and ".join(missing) or "float lists or feature lists (for fields alone, set data.records.kind)"
        raise BadRecord("missing feature", f"expected {wanted}, but found {', '.join(sorted(held)) or 'no frames'}")
    for name, values in features.items():
        width = form.features.get(name)
        if width not in (None, values.shape[1]):
            raise BadRecord("other width", f"expected {name} to be {width} wide, found {values.shape[1]}")
        if values.dtype == np.uint8 and _are_floats(values):
            detail = f"expected a quantized byte for each value of {name}, but its bytes are those of float32 numbers"
            raise BadRecord("float32 as bytes", f"{detail}. Write them as a float list.")


def _are_floats(frames: np.ndarray) -> bool:
    """In float32 of any usual size, every fourth byte is a sign with one of a few exponents, and the third is not."""
    if frames.shape[1] % 4 or frames.size < 128:
        return False
    if not all(_IS_USUAL_EXPONENT[byte] for byte in frames[0, 3:32:4].tolist()):  # nearly every record ends here
        return False
    words = frames[: max(1, 4096 // frames.shape[1])].reshape(-1, 4)
    words = words[words.any(axis=1)]
    if len(words) < 32:
        return False
    return bool(_IS_USUAL_EXPONENT[words[:, 3]].all() and _IS_USUAL_EXPONENT[words[:, 2]].mean() < 0.6)
