"""Matrix files in the cloud, read a stripe at a time through a cache of bounded size on the local disk."""

import tempfile
import threading
from collections import OrderedDict
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import NamedTuple

import google_crc32c
import numpy as np
import pyarrow as pa

from filmgate import storage
from filmgate.base.console import warn
from filmgate.base.errors import Damaged
from filmgate.data.store.arrow import take_rows
from filmgate.data.store.blocks import BLOCKS, BlockTable, Stripe
from filmgate.data.store.directory import PartDirectory, PartRows, Prefetcher
from filmgate.storage.documents import MANIFEST

THREADS = 8
ATTEMPTS = 3
# Each block is a mapping, of which Linux allows a process 65,530.
MOST_BLOCKS = 30_000


class _Key(NamedTuple):
    part: int
    block: Stripe


class CachedPartDirectory(PartDirectory):
    """Keeps the blocks that are expected soonest, and after those the ones that were read last.

    A block that could be kept only at the cost of an expected one is used and dropped. So when a shuffle
    window is larger than the cache, a fixed share of it stays, where evicting in turn would keep nothing.
    """

    def __init__(self, uris: Sequence[str], most_bytes: float) -> None:
        self._uris = uris
        self._most_bytes = most_bytes
        self._table = cache(lambda part: BlockTable.read(uris[part] + BLOCKS))
        self._kept: OrderedDict[_Key, Future[pa.Buffer]] = OrderedDict()
        self._bytes = 0
        self._expected: set[_Key] = set()
        self._warned = False
        self._lock = threading.Lock()
        self._ahead = Prefetcher(self._prefetch, THREADS)
        self._tables = ThreadPoolExecutor(THREADS, thread_name_prefix="tables")

    def take(self, part: int, rows: np.ndarray, out: np.ndarray) -> None:
        table = self._table(part)
        for block, videos in table.by_block(rows):
            block_rows = rows[videos]
            stripe_numbers = block_rows % table.stripes
            needed = np.flatnonzero(np.bincount(stripe_numbers.ravel())).tolist()
            for number in needed:
                stripe = table.stripes_of(block)[number]
                values = np.frombuffer(self._get(_Key(part, stripe)), out.dtype).reshape(stripe.rows, -1)
                if len(needed) == 1:
                    take_rows(values, (block_rows - stripe.first) // table.stripes, out[videos])
                else:
                    in_stripe = stripe_numbers == number
                    out[videos][in_stripe] = values[(block_rows[in_stripe] - stripe.first) // table.stripes]

    def expect(self, needed: Sequence[PartRows]) -> None:
        tables = self._tables.map(self._table, [need.part for need in needed])
        keys = []
        for (part, rows), table in zip(needed, tables, strict=True):
            keys += [_Key(part, stripe) for stripe in table.holding(rows)]
        totals = np.cumsum([key.block.size for key in keys[:MOST_BLOCKS]])
        near = keys[: np.count_nonzero(totals <= self._most_bytes)]
        with self._lock:
            self._expected = set(near)
            missing = [key for key in near if key not in self._kept]
        self._ahead.replace(missing)

    def _prefetch(self, key: _Key) -> None:
        if key in self._expected:
            self._get(key)

    def _get(self, key: _Key) -> pa.Buffer:
        arrival: Future[pa.Buffer] = Future()
        with self._lock:
            if key not in self._kept and self._make_room(key.block.size):
                self._kept[key] = arrival
                self._bytes += key.block.size
            kept = self._kept.get(key)
            if kept:
                self._kept.move_to_end(key)
        if kept is None:
            self._warn_once()
            return pa.py_buffer(self._download(key))
        if kept is arrival:
            try:
                arrival.set_result(_on_disk(self._download(key)))
            except BaseException as error:
                with self._lock:
                    self._drop(key)
                arrival.set_exception(error)
        return kept.result()

    def _make_room(self, size: int) -> bool:
        while self._bytes + size > self._most_bytes or len(self._kept) >= MOST_BLOCKS:
            spare = next((key for key in self._kept if key not in self._expected), None)
            if spare is None:
                return False
            self._drop(spare)
        return True

    def _drop(self, key: _Key) -> None:
        if self._kept.pop(key, None):
            self._bytes -= key.block.size

    def _download(self, key: _Key) -> bytes:
        uri = self._uris[key.part]
        block = key.block
        for _ in range(ATTEMPTS):
            data = storage.read_bytes(uri, range(block.offset, block.offset + block.size))
            if google_crc32c.value(data) == block.checksum:
                return data
        storage.remove(storage.join(storage.parent(uri), MANIFEST))
        raise Damaged(f"{uri} is damaged at byte {block.offset:,} or after. The next run packs it again.")

    def _warn_once(self) -> None:
        if not self._warned:
            self._warned = True
            warn("the cache cannot hold all that is read together, so some is downloaded again. Raise cache.gigabytes.")


def _on_disk(data: bytes) -> pa.Buffer:
    """The file loses its name at once, so its room is given back when the buffer goes, or the process is killed."""
    with tempfile.NamedTemporaryFile(prefix="filmgate-block-") as file:
        file.write(data)
        file.flush()
        with pa.memory_map(file.name) as mapped:
            return mapped.read_buffer()
