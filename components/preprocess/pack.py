"""Scans one source file for its videos and its faults, and packs it into a part."""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import IO, Any

import numpy as np
import pyarrow as pa

from filmgate import storage
from filmgate.base.errors import Replaced, system_faults
from filmgate.config import RecordFormat
from filmgate.data import BadRecord, Layout, Problem, Video, dequantize
from filmgate.data.store import (
    FACTS,
    FACTS_SCHEMA,
    FRAMES,
    MEANS,
    Part,
    pack_fields,
    write_matrix,
    write_table,
)
from filmgate.data.store.blocks import STRIPES
from filmgate.sources.files import read_videos
from filmgate.sources.records.tfrecord import Unreadable
from filmgate.sources.rows import RowGroup, files_behind, rows_of, without_rows
from filmgate.storage import File

# The feed makes one call for each block that a batch touches, so blocks are large. Evaluation downloads whole
# blocks, so the lowest and the highest hashes, from which the held-out splits are carved, get blocks of their own.
BLOCK_BYTES = 64 << 20
HASH_EDGES = np.array([2**60, 2**64 - 2**60], np.uint64)
STRIPED_FRAMES = 32
"""A part whose videos are this long on average is striped."""


def scan(
    file: File, form: RecordFormat, keep: Callable[[int, Video], None] = lambda number, video: None
) -> tuple[Part, pa.Table]:
    """The file's manifest and facts. `keep` gets each good video with its record number."""
    by_layout: dict[Layout, list[dict[str, Any]]] = defaultdict(list)
    problems = []
    trimmed = unreadable = 0
    for number, found in read_videos(file, form):
        if isinstance(found, BadRecord):
            problems.append(Problem(found.kind, file.uri, number, found.video_id, found.detail, 1, found.is_clip))
            # The size of a compressed object is less than its bytes.
            unreadable = max(1, file.size - found.position) if isinstance(found, Unreadable) else 0
        else:
            by_layout[found.layout].append(_facts(number, found))
            trimmed += found.trimmed
            keep(number, found)

    layout = max(by_layout, key=lambda each: len(by_layout[each]), default=None)
    everything = [row for rows in by_layout.values() for row in rows]
    transposed = len(by_layout) > 2 and len({row["frames"] for row in everything}) == 1 < everything[0]["frames"]
    hint = ". Their widths vary and their lengths do not, so the arrays look transposed: save them as [frames, width]"
    rows = by_layout.pop(layout) if layout else []
    for other, strays in by_layout.items():
        detail = f"expected {layout}, as in the rest of the file, found {other}{hint * transposed}"
        problems += [Problem("other features", file.uri, row["record"], row["id"], detail) for row in strays]
    problems.sort(key=lambda problem: problem.record)
    part = Part(
        source=without_rows(file),
        layout=layout,
        videos=len(rows),
        trimmed=trimmed,
        problems=problems,
        unreadable_bytes=unreadable,
        first_row=file.first_number if isinstance(file, RowGroup) else 0,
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
        "peak": 0 if video.frames.dtype == np.uint8 else max(video.frames.max(initial=0), -video.frames.min(initial=0)),
        "strong_hash": int(video.strong_hash[:16] or "0", 16),
    }


def pack(named: tuple[str, File], form: RecordFormat, root: str) -> None:
    """`named` is a source with the name of its part."""
    name, file = named
    folder = storage.join(root, name)
    with system_faults():
        Part.once(folder, lambda: _write_part(file, form, folder))


def _write_part(file: File, form: RecordFormat, folder: str) -> Part:
    _expect_unchanged(file)
    # Frames wait on a disk until their order is known, so a file of any size takes the same memory.
    with tempfile.TemporaryFile(dir=storage.scratch(folder)) as spool:
        offsets: dict[int, int] = {}

        def keep(number: int, video: Video) -> None:
            offsets[number] = spool.tell()
            spool.write(video.frames.ravel().data)
            if video.layout.kind == "frame":
                spool.write(_mean(video.frames).data)

        part, facts = scan(file, form, keep)
        _expect_unchanged(file)
        write_table(storage.join(folder, FACTS), facts)
        if (layout := part.layout) and layout.features:
            starts = np.array([offsets[number] for number in facts["record"].to_pylist()])
            lengths = facts["frames"].to_numpy().astype(np.int64)
            sides = np.searchsorted(HASH_EDGES, facts["hash"].to_numpy(), "right")
            files = {FRAMES: (starts, lengths, layout.dtype)}
            if layout.kind == "frame":
                ends = starts + lengths * layout.width * np.dtype(layout.dtype).itemsize
                files[MEANS] = (ends, np.ones_like(lengths), "float32")
            for name, (positions, rows, dtype) in files.items():
                blocks = _blocks(spool, positions, rows, sides, layout.width, dtype)
                stripes = STRIPES if rows.mean() >= STRIPED_FRAMES else 1
                write_matrix(storage.join(folder, name), blocks, layout.width, dtype, stripes)
    return part


def _mean(frames: np.ndarray) -> np.ndarray:
    if frames.dtype != np.uint8:
        return frames.mean(axis=0, dtype=np.float64).astype(np.float32)
    # 16 bits hold the sum of 256 bytes, and add twice as fast as 32.
    runs = [frames[at : at + 256].sum(axis=0, dtype=np.uint16) for at in range(0, len(frames), 256)]
    return dequantize(np.sum(runs, axis=0) / len(frames))


def _blocks(
    spool: IO[bytes], positions: np.ndarray, rows: np.ndarray, sides: np.ndarray, width: int, dtype: str
) -> Iterator[np.ndarray]:
    """Whole videos read back from the spool, about `BLOCK_BYTES` at a time."""
    firsts = np.concatenate([[0], np.cumsum(rows)])
    block_of = firsts[:-1] * width * np.dtype(dtype).itemsize // BLOCK_BYTES + sides
    edges = np.flatnonzero(np.diff(block_of, prepend=-1, append=-1))
    buffer = np.empty((np.diff(firsts[edges]).max(), width), dtype)
    for first, end in pairwise(edges):
        places = firsts[first : end + 1] - firsts[first]
        for position, (start, stop) in zip(positions[first:end], pairwise(places), strict=True):
            spool.seek(position)
            spool.readinto(buffer[start:stop].data)  # type: ignore[attr-defined]
        yield buffer[: places[-1]]


def _expect_unchanged(file: File) -> None:
    """A part is named by what its files held when they were listed. Video files are read from their features."""
    encoded = {row.video_file for row in rows_of(file)}
    for each in files_behind(file) - encoded:
        if storage.stat(each.uri) != each:
            raise Replaced(f"{each.uri} has changed since this run listed it. Run again once it is written.")
