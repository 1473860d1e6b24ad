"""A part: one source file's videos, in the order of their id hashes. It holds raw values alone."""

import pyarrow as pa

from filmgate.records.layout import Layout
from filmgate.records.problems import Problem
from filmgate.storage.backend import File
from filmgate.versioned import Document

FRAMES = "frames.arrow"
MEANS = "means.arrow"
"""The mean frame of each video, in frame-level parts."""
FACTS = "facts.arrow"

RATING = pa.struct({"start": pa.int32(), "length": pa.int32(), "label": pa.int64(), "score": pa.float32()})
FACTS_SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "hash": pa.uint64(),
        "record": pa.int64(),  # in the source file, from 1
        "frames": pa.int32(),
        "labels": pa.list_(pa.int64()),
        "ratings": pa.list_(RATING),
    }
)


class Part(Document):
    source: File
    layout: Layout | None
    """That of most of the file's records; None if it has no good one."""
    videos: int
    trimmed: int
    problems: list[Problem]
    unreadable_bytes: int
    """The size of the rest of the file, after damage that cannot be read past."""
