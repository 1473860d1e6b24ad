"""Packs one shard's frames into a part."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa

from filmgate import storage
from filmgate.base.errors import Replaced, system_faults
from filmgate.components.preprocess.spool import Spool, Waiting
from filmgate.config import RecordFormat
from filmgate.data import Layout, Video, dequantize
from filmgate.data.store import FACTS, FRAMES, MEANS, write_matrix, write_table
from filmgate.data.store.arrow import striped_places
from filmgate.data.store.blocks import STRIPES
from filmgate.encoders.cards import Extraction
from filmgate.media.limits import is_video
from filmgate.runs.manifests import LISTINGS, StoredShard
from filmgate.runs.stored_shards import load_shard
from filmgate.sources.scanning import Scan, scan
from filmgate.sources.shards import Shard
from filmgate.storage.documents import MANIFEST
from filmgate.storage.integrity import write_checksums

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
    manifest = storage.join(folder, MANIFEST)
    with system_faults():
        if storage.exists(manifest):
            return
        scanned, checksums = _write_part(load_shard(stored, workdir, extraction, forgotten), form, folder)
        if not stored.is_listed:
            storage.write_bytes(storage.join(workdir, LISTINGS, stored.listing), scanned.listing.encode())
        scanned.part.create(manifest)
        write_checksums(folder, known=checksums)


def _write_part(shard: Shard, form: RecordFormat, folder: str) -> tuple[Scan, dict[str, str]]:
    """Returns the shard's scan, and the checksum of each matrix by its name."""
    require_unchanged(shard)
    waiting: dict[str, dict[str, Waiting]] = {FRAMES: {}, MEANS: {}}
    with Spool(shard.file.uri, folder) as spool:

        def keep(key: str, video: Video) -> None:
            waiting[FRAMES][key] = spool.keep(video.frames, video.extent)
            if video.layout.kind == "frame":
                waiting[MEANS][key] = spool.keep(_mean(video.frames)[None])

        scanned = scan(shard, form, keep)
        spool.flush()
        require_unchanged(shard)
        write_table(storage.join(folder, FACTS), scanned.facts)
        layout = scanned.part.layout
        if not (layout and layout.features):
            return scanned, {}
        return scanned, _write_matrices(shard, waiting, scanned.facts, layout, folder)


def _write_matrices(
    shard: Shard, waiting: Mapping[str, Mapping[str, Waiting]], facts: pa.Table, layout: Layout, folder: str
) -> dict[str, str]:
    """`waiting` has each video's rows by its key, for each matrix. Returns the matrices' checksums."""
    keys = facts["key"].to_pylist()
    lengths = facts["frames"].to_numpy().astype(np.int64)
    sides = np.searchsorted(HASH_EDGES, facts["hash"].to_numpy(), "right")

    def write(name: str, rows: np.ndarray, dtype: str) -> str:
        stripes = STRIPES if rows.mean() >= STRIPED_FRAMES else 1
        row_bytes = layout.width * np.dtype(dtype).itemsize
        blocks = _blocks([waiting[name][key] for key in keys], rows, sides, row_bytes, stripes)
        checked = (block.view(dtype) for block in _while_unchanged(blocks, shard))
        return write_matrix(storage.join(folder, name), checked, layout.width, dtype, stripes)

    checksums = {FRAMES: write(FRAMES, lengths, layout.dtype)}
    if layout.kind == "frame":
        checksums[MEANS] = write(MEANS, np.ones_like(lengths), "float32")
    return checksums


def _mean(frames: np.ndarray) -> np.ndarray:
    if frames.dtype != np.uint8:
        return frames.mean(axis=0, dtype=np.float64).astype(np.float32)
    # 16 bits hold the sum of 256 bytes, and add twice as fast as 32.
    sums = np.zeros(frames.shape[1])
    for start in range(0, len(frames), 256):
        sums += np.add.reduce(frames[start : start + 256], dtype=np.uint16)
    return dequantize(sums / len(frames))


def _blocks(
    waiting: Sequence[Waiting], rows: np.ndarray, sides: np.ndarray, row_bytes: int, stripes: int
) -> Iterator[np.ndarray]:
    """The waiting videos, of so many `rows` each, as striped blocks [rows, row_bytes] of about `BLOCK_BYTES`.

    A block holds whole videos that have the same value of `sides`. Each block overwrites the one before it.
    """
    first_rows = np.concatenate([[0], np.cumsum(rows)])
    block_numbers = first_rows[:-1] * row_bytes // BLOCK_BYTES + sides
    edges = np.flatnonzero(np.diff(block_numbers, prepend=-1, append=-1))
    buffer = np.empty((np.diff(first_rows[edges]).max(), row_bytes), np.uint8)
    for first, end in pairwise(edges.tolist()):
        targets = striped_places(range(first_rows[first], first_rows[end]), stripes)
        bounds = (first_rows[first : end + 1] - first_rows[first]).tolist()
        for frames, (start, stop) in zip(waiting[first:end], pairwise(bounds), strict=True):
            frames.copy_to(buffer, targets[start:stop])
        yield buffer[: len(targets)]


def _while_unchanged(blocks: Iterator[np.ndarray], shard: Shard) -> Iterator[np.ndarray]:
    """Records are read again for their frames, so a matrix is dropped if their file changes before it is whole."""
    yield from blocks
    if shard.listing is None:
        require_unchanged(shard)


def require_unchanged(shard: Shard) -> None:
    """A part is named by what its files held when they were listed. Video files are read from their features."""
    for file in shard.files():
        if not is_video(file.uri) and storage.stat(file.uri) != file:
            raise Replaced.file(file.uri)
