"""Packs one shard's frames into a part."""

import tempfile
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import IO

import numpy as np
import pyarrow as pa

from filmgate import storage
from filmgate.base.errors import Replaced, system_faults
from filmgate.config import RecordFormat
from filmgate.data import Layout, Video, dequantize
from filmgate.data.store import FACTS, FRAMES, MEANS, Part, write_matrix, write_table
from filmgate.data.store.blocks import STRIPES
from filmgate.encoders.cards import Extraction
from filmgate.media.limits import is_video
from filmgate.runs.manifests import LISTINGS, StoredShard
from filmgate.runs.stored_shards import load_shard
from filmgate.sources.scanning import Scan, scan
from filmgate.sources.shards import Shard

# The feed makes one call for each block that a batch touches, so blocks are large. Evaluation downloads whole
# blocks, so the lowest and the highest hashes, from which the held-out splits are carved, get blocks of their own.
BLOCK_BYTES = 64 << 20
HASH_EDGES = np.array([2**60, 2**64 - 2**60], np.uint64)
STRIPED_FRAMES = 32
"""A part whose videos are this long on average is striped."""


def pack(
    stored: StoredShard,
    workdir: str,
    form: RecordFormat,
    extraction: Extraction | None = None,
    forgotten: Sequence[int] = (),
) -> None:
    """Writes a shard's part, unless it is there. The ids and labels inside records go into a listing of their own."""
    folder = storage.join(workdir, "parts", stored.part)

    def write() -> Part:
        scanned = _write_part(load_shard(stored, workdir, extraction, forgotten), form, folder)
        if not stored.is_listed:
            storage.write_bytes(storage.join(workdir, LISTINGS, stored.listing), scanned.listing.encode())
        return scanned.part

    with system_faults():
        Part.once(folder, write)


def _write_part(shard: Shard, form: RecordFormat, folder: str) -> Scan:
    require_unchanged(shard)
    # Frames wait on a disk until their order is known, so a file of any size takes the same memory.
    with tempfile.TemporaryFile(dir=storage.scratch(folder)) as spool:
        offsets: dict[str, int] = {}

        def keep(key: str, video: Video) -> None:
            offsets[key] = spool.tell()
            spool.write(video.frames.ravel().data)
            if video.layout.kind == "frame":
                spool.write(_mean(video.frames).data)

        scanned = scan(shard, form, keep)
        require_unchanged(shard)
        write_table(storage.join(folder, FACTS), scanned.facts)
        layout = scanned.part.layout
        if layout and layout.features:
            starts = np.array([offsets[key] for key in scanned.facts["key"].to_pylist()])
            _write_matrices(spool, starts, scanned.facts, layout, folder)
    return scanned


def _write_matrices(spool: IO[bytes], starts: np.ndarray, facts: pa.Table, layout: Layout, folder: str) -> None:
    """In the spool, each video has its frames from its place in `starts` on, and then its mean frame."""
    lengths = facts["frames"].to_numpy().astype(np.int64)
    sides = np.searchsorted(HASH_EDGES, facts["hash"].to_numpy(), "right")

    def write(name: str, offsets: np.ndarray, rows: np.ndarray, dtype: str) -> None:
        blocks = _blocks(spool, offsets, rows, sides, layout.width, dtype)
        stripes = STRIPES if rows.mean() >= STRIPED_FRAMES else 1
        write_matrix(storage.join(folder, name), blocks, layout.width, dtype, stripes)

    write(FRAMES, starts, lengths, layout.dtype)
    if layout.kind == "frame":
        ends = starts + lengths * layout.width * np.dtype(layout.dtype).itemsize
        write(MEANS, ends, np.ones_like(lengths), "float32")


def _mean(frames: np.ndarray) -> np.ndarray:
    if frames.dtype != np.uint8:
        return frames.mean(axis=0, dtype=np.float64).astype(np.float32)
    # 16 bits hold the sum of 256 bytes, and add twice as fast as 32.
    sums = [frames[start : start + 256].sum(axis=0, dtype=np.uint16) for start in range(0, len(frames), 256)]
    return dequantize(np.sum(sums, axis=0) / len(frames))


def _blocks(
    spool: IO[bytes], offsets: np.ndarray, rows: np.ndarray, sides: np.ndarray, width: int, dtype: str
) -> Iterator[np.ndarray]:
    """Whole videos read back from the spool, about `BLOCK_BYTES` at a time. A block holds videos of one side."""
    first_rows = np.concatenate([[0], np.cumsum(rows)])
    block_numbers = first_rows[:-1] * width * np.dtype(dtype).itemsize // BLOCK_BYTES + sides
    edges = np.flatnonzero(np.diff(block_numbers, prepend=-1, append=-1))
    buffer = np.empty((np.diff(first_rows[edges]).max(), width), dtype)
    for first, end in pairwise(edges):
        places = first_rows[first : end + 1] - first_rows[first]
        for offset, (start, stop) in zip(offsets[first:end], pairwise(places), strict=True):
            spool.seek(offset)
            spool.readinto(buffer[start:stop].data)  # type: ignore[attr-defined]
        yield buffer[: places[-1]]


def require_unchanged(shard: Shard) -> None:
    """A part is named by what its files held when they were listed. Video files are read from their features."""
    for file in shard.files():
        if not is_video(file.uri) and storage.stat(file.uri) != file:
            raise Replaced(f"{file.uri} has changed since this run listed it. Run again once it is written.")
