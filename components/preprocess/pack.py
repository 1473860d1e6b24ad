"""Packs one source file into a part."""

import tempfile
from collections.abc import Iterator
from itertools import pairwise
from typing import IO

import numpy as np

from filmgate import storage
from filmgate.components.preprocess.scan import scan
from filmgate.config.data import RecordFormat
from filmgate.data.layout import dequantize
from filmgate.data.sources.files import changed_file
from filmgate.data.store.arrow import write_matrix, write_table
from filmgate.data.store.part import FACTS, FRAMES, MEANS, Part, part_name
from filmgate.data.video import Video
from filmgate.runtime.errors import Failure, system_faults
from filmgate.storage.backend import File

# The feed makes one call for each block that a batch touches, so blocks are large. Evaluation downloads whole
# blocks, so the lowest hashes, from which the test split is carved, get blocks of their own.
BLOCK_BYTES = 64 << 20
LOW_HASHES = 2**60


def pack(file: File, form: RecordFormat, root: str) -> None:
    folder = storage.join(root, part_name(file, form))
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
            low = facts["hash"].to_numpy() < LOW_HASHES
            files = {FRAMES: (starts, lengths, layout.dtype)}
            if layout.kind == "frame":
                ends = starts + lengths * layout.width * np.dtype(layout.dtype).itemsize
                files[MEANS] = (ends, np.ones_like(lengths), "float32")
            for name, (positions, rows, dtype) in files.items():
                blocks = _blocks(spool, positions, rows, low, layout.width, dtype)
                write_matrix(storage.join(folder, name), blocks, layout.width, dtype)
    return part


def _mean(frames: np.ndarray) -> np.ndarray:
    if frames.dtype != np.uint8:
        return frames.mean(axis=0, dtype=np.float64).astype(np.float32)
    # 16 bits hold the sum of 256 bytes, and add twice as fast as 32.
    runs = [frames[at : at + 256].sum(axis=0, dtype=np.uint16) for at in range(0, len(frames), 256)]
    return dequantize(np.sum(runs, axis=0) / len(frames))


def _blocks(
    spool: IO[bytes], positions: np.ndarray, rows: np.ndarray, low: np.ndarray, width: int, dtype: str
) -> Iterator[np.ndarray]:
    """Whole videos read back from the spool, about `BLOCK_BYTES` at a time."""
    firsts = np.concatenate([[0], np.cumsum(rows)])
    block_of = firsts[:-1] * width * np.dtype(dtype).itemsize // BLOCK_BYTES + ~low
    edges = np.flatnonzero(np.diff(block_of, prepend=-1, append=-1))
    buffer = np.empty((np.diff(firsts[edges]).max(), width), dtype)
    for first, end in pairwise(edges):
        places = firsts[first : end + 1] - firsts[first]
        for position, (start, stop) in zip(positions[first:end], pairwise(places), strict=True):
            spool.seek(position)
            spool.readinto(buffer[start:stop].data)  # type: ignore[attr-defined]
        yield buffer[: places[-1]]


def _expect_unchanged(file: File) -> None:
    if changed := changed_file(file):
        raise Failure(f"{changed} has changed since this run listed it. Run again once it is written.")
