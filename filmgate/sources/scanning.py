"""Reads a whole shard, for what its part will hold and for its faults."""

from collections import defaultdict
from collections.abc import Callable
from posixpath import basename
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from filmgate.config.data import RecordFormat
from filmgate.data.catalogue import WHOLE, Entry
from filmgate.data.layout import Layout
from filmgate.data.listing import Listing
from filmgate.data.problems import BadRecord, Problem
from filmgate.data.sketch import sketch_of
from filmgate.data.store.part import FACTS_SCHEMA, Part, Unpacked
from filmgate.data.video import Video
from filmgate.sources.records.tfrecord import Unreadable
from filmgate.sources.shards import Shard

_TRANSPOSED = (
    ". Their widths vary and their lengths do not, so the arrays look transposed: save them as [frames, width]"
)


class Scan(NamedTuple):
    """All that is known of a shard once it has been read, but its frames."""

    listing: Listing
    part: Part
    facts: pa.Table
    """A row for each video of the part, in the part's order."""


class _Facts(NamedTuple):
    """A row of `FACTS_SCHEMA`."""

    key: str
    hash: int
    frames: int
    frame_rate: float
    peak: float
    no_sound: bool
    sketch: np.ndarray | None


def scan(shard: Shard, form: RecordFormat, keep: Callable[[str, Video], None] = lambda key, video: None) -> Scan:
    """Reads every video of a shard. `keep` gets each good one once, with its key."""
    entries = []
    by_layout: dict[Layout, list[_Facts]] = defaultdict(list)
    unpacked = {}
    notices = {}
    keys = set()
    trimmed = 0
    unreadable_bytes = 0
    for entry, video in shard.read(form):
        entries.append(entry)
        key = entry.key
        if key in keys:
            continue
        keys.add(key)
        if isinstance(video, BadRecord):
            unpacked[key] = Unpacked(video.kind, video.detail, video.is_clip)
        else:
            rate = video.frame_rate or form.frame_rate
            sketch = sketch_of(video.thumbnail, video.frames, video.seconds or 0) if video.thumbnail else None
            facts = _Facts(key, entry.hash, len(video.frames), rate, _peak(video.frames), video.no_sound, sketch)
            by_layout[video.layout].append(facts)
            trimmed += video.trimmed
            if video.notices:
                notices[key] = video.notices
            keep(key, video)
        if isinstance(video, Unreadable):
            # The size of a compressed object is less than its bytes.
            unreadable_bytes = max(1, shard.file.size - video.position)

    layout = max(by_layout, key=lambda layout: len(by_layout[layout]), default=None)
    rows = sorted(by_layout[layout], key=lambda row: (row.hash, row.key)) if layout else []
    unpacked |= _of_other_layouts(by_layout, layout)
    part = Part(
        layout=layout,
        videos=len(rows),
        trimmed=trimmed,
        unpacked=unpacked,
        notices=notices,
        unreadable_bytes=unreadable_bytes,
    )
    table = pa.table(list(zip(*rows, strict=True)), schema=FACTS_SCHEMA) if rows else FACTS_SCHEMA.empty_table()
    return Scan(Listing.of(entries) if shard.listing is None else shard.listing, part, table)


def _peak(frames: np.ndarray) -> float:
    """The largest size of any float. Bytes cannot be wild."""
    if frames.dtype == np.uint8 or not frames.size:
        return 0
    # On one video's values, `max` takes several times as long as `argmax`.
    return max(frames.item(frames.argmax()), -frames.item(frames.argmin()))


def _of_other_layouts(by_layout: dict[Layout, list[_Facts]], usual: Layout | None) -> dict[str, Unpacked]:
    lengths = {row.frames for rows in by_layout.values() for row in rows}
    look_transposed = len(by_layout) > 2 and len(lengths) == 1 and lengths != {1}
    unpacked: dict[str, Unpacked] = {}
    for layout, rows in by_layout.items():
        if layout != usual:
            detail = f"expected {usual}, as in the rest of the file, found {layout}"
            fault = Unpacked("other features", detail + _TRANSPOSED if look_transposed else detail)
            unpacked |= {row.key: fault for row in rows}
    return unpacked


def problem_of(shard: Shard, entry: Entry, kind: str, detail: str, is_clip: bool = False) -> Problem:
    """A fault of one video, with the place where it is listed today."""
    if is_clip:
        detail = f"{basename(entry.files[WHOLE].uri)}: {detail}"
    return Problem(kind, shard.file.uri, entry.number, entry.id or None, detail, is_clip=is_clip)
