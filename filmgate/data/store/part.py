"""A part: one source file's videos, in the order of their id hashes. It holds raw values alone."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Self

import pyarrow as pa

from filmgate import storage
from filmgate.base.errors import Damaged
from filmgate.base.fingerprints import fingerprint
from filmgate.config import RecordFormat
from filmgate.data import Layout, Problem, Value
from filmgate.data.store.arrow import is_whole_matrix, read_table
from filmgate.storage import File
from filmgate.storage.documents import MANIFEST, Document

PART_VERSION = 2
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
        "fields": pa.list_(pa.struct({"key": pa.string(), "type": pa.string(), "value": pa.binary()})),
        "peak": pa.float32(),  # the largest size of any float
        "strong_hash": pa.uint64(),  # 64 bits of the video's own, or 0
    }
)


_TYPES: dict[str, Callable[[bytes], Value]] = {"float": float, "int": int, "bytes": bytes, "str": bytes.decode}


def pack_fields(fields: Mapping[str, Value]) -> list[tuple[str, str, bytes]]:
    return [
        (key, type(x).__name__, x if isinstance(x, bytes) else str(x).encode()) for key, x in sorted(fields.items())
    ]


def unpack_fields(packed: list[dict[str, Any]]) -> dict[str, Value]:
    return {each["key"]: _TYPES[each["type"]](each["value"]) for each in packed}


class Part(Document):
    format: int = 3
    source: File
    layout: Layout | None
    """The layout of most of the file's records; None if it has no good one."""
    videos: int
    trimmed: int
    problems: list[Problem]
    unreadable_bytes: int
    """The size of the rest of the file, after damage that cannot be read past."""
    first_row: int = 0
    """Of a row group, the line at which it began when it was packed."""
    moved: int = 0
    """How many lines later it begins now."""

    def found_at(self, file: File, first_row: int = 0) -> Self:
        """The same part, with messages that name the place where its source is now."""
        moved = first_row - self.first_row if self.first_row else 0
        problems = [replace(problem, file=file.uri, record=problem.record + moved) for problem in self.problems]
        return self.model_copy(
            update={"source": File(file.uri, file.size, file.stamp), "problems": problems, "moved": moved}
        )


def part_name(content: str, form: RecordFormat) -> str:
    """`content` is the fingerprint of a source's bytes."""
    return fingerprint("part", PART_VERSION, content, form.cache_key())


def looks_whole(folder: str) -> bool:
    """Checks a part that has no list of checksums, as far as its matrices' own checksums allow."""
    try:
        part = Part.read(storage.join(folder, MANIFEST))
        read_table(storage.join(folder, FACTS)).validate(full=True)
        names = [FRAMES, MEANS][: 1 + (part.layout.kind == "frame")] if part.layout and part.layout.features else []
        return all(is_whole_matrix(storage.join(folder, name)) for name in names)
    except (Damaged, FileNotFoundError, pa.ArrowException):
        return False
