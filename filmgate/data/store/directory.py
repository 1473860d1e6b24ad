"""The matrix files of a dataset, wherever they are, and the plain case: on a local disk."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from filmgate.data.store.arrow import Matrix

T = TypeVar("T")
# A mapping that is kept costs page tables; one that is made again costs page faults.
MAPPED_PARTS = 1024


class Prefetcher(Generic[T]):
    """Fetches items in background threads. Unlike an executor, its queue can be replaced or abandoned."""

    def __init__(self, fetch: Callable[[T], object], threads: int) -> None:
        self._fetch = fetch
        self._idle = threads
        self._queue: deque[T] = deque()
        self._lock = threading.Lock()

    def replace(self, items: Iterable[T]) -> None:
        """Drops whatever still waits, and starts to fetch these items in their order."""
        with self._lock:
            self._queue = deque(items)
            for _ in range(min(self._idle, len(self._queue))):
                self._idle -= 1
                threading.Thread(target=self._work, name="prefetch", daemon=False).start()

    def _work(self) -> None:
        while True:
            with self._lock:
                if not (self._queue and threading.main_thread().is_alive()):
                    self._idle += 1
                    return
                item = self._queue.popleft()
            # The reader who needs the item will meet the same fault, and can report it.
            with suppress(Exception):
                self._fetch(item)


EVERY_ROW = range(sys.maxsize)


class PartRows(NamedTuple):
    """Some rows of one part's matrix."""

    part: int
    rows: range = EVERY_ROW


class PartDirectory(Protocol):
    """The matrices of a dataset's parts, by the parts' numbers."""

    def take(self, part: int, rows: np.ndarray, out: np.ndarray) -> None:
        """Copies `rows` [videos, frames] of one part to `out`. The videos must be in the part's order."""

    def expect(self, needed: Sequence[PartRows]) -> None:
        """Starts to fetch what will be read next, in this order. One thread calls it at a time."""


class LocalPartDirectory(PartDirectory):
    """Maps files into memory, and reads ahead into the page cache."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._matrix = lru_cache(MAPPED_PARTS)(lambda part: Matrix(Path(paths[part])))
        self._size = cache(lambda part: Path(paths[part]).stat().st_size)
        self._paged: dict[int, range] = {}
        self._ahead = Prefetcher(self._page_in, threads=1)

    def take(self, part: int, rows: np.ndarray, out: np.ndarray) -> None:
        self._matrix(part).take(rows, out)

    def expect(self, needed: Sequence[PartRows]) -> None:
        # Reading further ahead than the memory holds would push out what is being read now.
        room = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
        totals = accumulate(self._size(need.part) // need.rows.step for need in needed)
        near = [need for need, total in zip(needed, totals, strict=True) if total <= room]
        self._paged = {part: self._paged[part] for part, rows in near if _covers(self._paged.get(part), rows)}
        self._ahead.replace(need for need in near if need.part not in self._paged)

    def _page_in(self, need: PartRows) -> None:
        self._paged[need.part] = need.rows
        self._matrix(need.part).page_in(need.rows)


def _covers(outer: range | None, inner: range) -> bool:
    if outer is None or outer.step > 1:
        return outer == inner
    return outer.start <= inner.start and inner.stop <= outer.stop
