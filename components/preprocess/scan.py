"""One pass over a source file, which finds its videos and its faults."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from filmgate.config.data import RecordFormat
from filmgate.data.layout import Layout
from filmgate.data.problems import BadRecord, Problem
from filmgate.data.sources.files import read_videos
from filmgate.data.sources.records.tfrecord import Unreadable
from filmgate.data.sources.row_groups import without_rows
from filmgate.data.store.part import FACTS_SCHEMA, Part, pack_fields
from filmgate.data.video import Video
from filmgate.storage.backend import File


def scan(
    file: File, form: RecordFormat, keep: Callable[[int, Video], None] = lambda number, video: None
) -> tuple[Part, pa.Table]:
    """The file's manifest and facts. `keep` gets each good video with its record number."""
    by_layout: dict[Layout, list[dict[str, Any]]] = defaultdict(list)
    problems = []
    trimmed = unreadable = 0
    for number, found in read_videos(file, form):
        if isinstance(found, BadRecord):
            problems.append(Problem(found.kind, file.uri, number, found.video_id, found.detail))
            unreadable = file.size - found.position if isinstance(found, Unreadable) else 0
        else:
            by_layout[found.layout].append(_facts(number, found))
            trimmed += found.trimmed
            keep(number, found)

    layout = max(by_layout, key=lambda each: len(by_layout[each]), default=None)
    rows = by_layout.pop(layout) if layout else []
    for other, strays in by_layout.items():
        detail = f"expected {layout}, as in the rest of the file, found {other}"
        problems += [Problem("other features", file.uri, row["record"], row["id"], detail) for row in strays]
    problems.sort(key=lambda problem: problem.record)
    part = Part(
        source=without_rows(file),
        layout=layout,
        videos=len(rows),
        trimmed=trimmed,
        problems=problems,
        unreadable_bytes=unreadable,
    )
    return part, pa.Table.from_pylist(rows, FACTS_SCHEMA).sort_by("hash")


def _facts(number: int, video: Video) -> dict[str, Any]:
    return {
        "id": video.id,
        "hash": video.hash,
        "record": number,
        "frames": len(video.frames),
        "labels": video.labels,
        "ratings": video.ratings if video.layout.kind == "frame" else (),
        "fields": pack_fields(video.fields),
    }
