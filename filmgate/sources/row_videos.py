"""From the rows of a group to videos."""

import io
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import repeat
from posixpath import basename
from typing import BinaryIO, Literal

import numpy as np
from blake3 import blake3

from filmgate import storage
from filmgate.base.digests import checksum_in, strong_hash_in
from filmgate.base.errors import InputError
from filmgate.config.data import RecordFormat
from filmgate.data import Value
from filmgate.data.layout import NO_FEATURES, joined_features
from filmgate.data.problems import BadRecord
from filmgate.data.timed_labels import Span
from filmgate.data.video import SEGMENT_FRAMES, Rating, Video
from filmgate.encoders.assembly import Features
from filmgate.sources.arrays import FEATURE, ArrayFiles, array_faults, video_array
from filmgate.sources.clips import CONTENT, FRAME_RATE, NO_SOUND, SECONDS, frames_of
from filmgate.sources.rows import Row, RowGroup, is_video


def read_row_group(group: RowGroup, form: RecordFormat) -> Iterator[tuple[int, Video | BadRecord]]:
    rows = group.rows()

    def is_clip(row: Row) -> bool:
        return bool(
            row.array
            and not row.fault
            and form.kind != "fields"
            and (is_video(row.array.uri) or (group.clips and not group.has_clips))
        )

    clips = [row for row in rows if is_clip(row)]
    if clips and not group.clips:
        raise InputError(
            f"{clips[0].files[0].uri} is a video file, and this was made for features, with no encoder to read one."
        )
    with ArrayFiles() as arrays, storage.open_file(group.values.uri) if group.values else io.BytesIO() as inline:
        encoded = group.clips.read(clips) if group.clips and clips else iter(())
        for row in rows:
            try:
                video: Video = (
                    _of_clip(row, next(encoded), group) if is_clip(row) else _of_arrays(row, form, arrays, inline)
                )
                rate = float(video.fields.get(FRAME_RATE, form.frame_rate))
                yield (
                    row.number,
                    replace(video, ratings=rated_segments(row.spans, len(video.frames), rate)) if row.spans else video,
                )
            except BadRecord as fault:
                fault.video_id = row.id or None
                yield row.number, fault


def _labels(row: Row) -> tuple[int, ...]:
    return tuple(sorted({label for label in row.labels if isinstance(label, int)}))


def _of_clip(row: Row, found: Features | BadRecord, group: RowGroup) -> Video:
    assert row.array
    assert group.clips
    if isinstance(found, BadRecord):
        # The name alone, since a part outlasts a move of its folder.
        fault = BadRecord(found.kind, f"{basename(row.array.uri)}: {found.detail}")
        fault.is_clip = True
        raise fault
    digest = group.clips.digest(row)
    facts: dict[str, Value] = {
        CONTENT: digest,
        SECONDS: found.seconds,
        FRAME_RATE: found.frames_per_second,
    }
    if found.no_sound:
        facts[NO_SOUND] = 1
    fields = {**row.fields, **facts}
    return Video(
        row.id,
        group.clips.layout,
        frames_of(found),
        _labels(row),
        fields=fields,
        checksum=checksum_in(digest),
        strong_hash=strong_hash_in(digest),
    )


def _of_arrays(row: Row, form: RecordFormat, arrays: ArrayFiles, inline: BinaryIO) -> Video:
    features = {}
    if row.inline:  # first, since the next row's values follow
        dtype, shape, _ = row.inline
        values = np.frombuffer(inline.read(np.dtype(dtype).itemsize * math.prod(shape)), dtype).reshape(shape)
        with array_faults("its row"):
            features = {FEATURE: video_array(values)}
    if row.fault:
        raise BadRecord("bad row", row.fault)
    if form.kind != "fields":
        features |= arrays.read(row.array, row.dataset, form.features) if row.array else {}
        features |= {name: arrays.read(file, "", ())[FEATURE] for name, file in row.features.items()}
    layout, frames, trimmed = NO_FEATURES, np.zeros((1, 0), np.uint8), False
    if features:
        kind: Literal["frame", "video"] = "frame" if any(each.ndim == 2 for each in features.values()) else "video"
        layout, frames, trimmed = joined_features(kind, {name: np.atleast_2d(each) for name, each in features.items()})
    return Video(
        row.id,
        layout,
        frames,
        _labels(row),
        trimmed=trimmed,
        fields=dict(row.fields),
        group=row.group,
        strong_hash=blake3(frames.tobytes()).hexdigest() if row.named_by_path else "",
    )


def rated_segments(spans: Sequence[Span], frames: int, frame_rate: float) -> tuple[Rating, ...]:
    """Rates each segment of a video for each class that has times.

    A class is present where it covers half the segment, or the segment has half of its span. It is absent where they do
    not meet, and in between it is not rated.
    """
    starts = np.arange(0, frames, SEGMENT_FRAMES)
    lengths = np.minimum(frames - starts, SEGMENT_FRAMES)
    ratings: list[Rating] = []
    for label in sorted({span.label for span in spans if isinstance(span.label, int)}):
        first, last = (
            frame_rate
            * np.array([(x.start, max(x.end, x.start + 1e-3)) for x in spans if x.label == label]).T[..., None]
        )
        overlap = np.minimum(last, starts + lengths) - np.maximum(first, starts)
        present = (overlap >= np.minimum(lengths, last - first) / 2).any(axis=0)
        rated = present | (overlap <= 0).all(axis=0)
        ratings += map(
            Rating,
            starts[rated].tolist(),
            lengths[rated].tolist(),
            repeat(label),
            present[rated].astype(float).tolist(),
        )
    return tuple(ratings)
