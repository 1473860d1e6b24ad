"""The matrix files of a dataset, wherever they are, and the plain case: on a local disk."""

import os
import sys
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from filmgate.data.store.arrow import Matrix
from filmgate.data.store.prefetch import Prefetcher

# A mapping that is kept costs page tables; one that is made again costs page faults.
MAPPED_PARTS = 1024


class Span(NamedTuple):
    part: int
    rows: range = range(sys.maxsize)


class PartDirectory(Protocol):
    def take(self, part: int, rows: np.ndarray, out: np.ndarray) -> None:
        """`Matrix.take` on one part."""

    def expect(self, spans: Sequence[Span]) -> None:
        """Starts to fetch what will be read next, in this order. One thread calls it at a time."""


class LocalPartDirectory:
    """Maps files into memory, and reads ahead into the page cache."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._matrix = lru_cache(MAPPED_PARTS)(lambda part: Matrix(Path(paths[part])))
        self._size = cache(lambda part: Path(paths[part]).stat().st_size)
        self._paged: dict[int, range] = {}
        self._ahead = Prefetcher(self._page_in, threads=1)

    def take(self, part: int, rows: np.ndarray, out: np.ndarray) -> None:
        self._matrix(part).take(rows, out)

    def expect(self, spans: Sequence[Span]) -> None:
        # Reading further ahead than the memory holds would push out what is being read now.
        room = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
        totals = accumulate(self._size(span.part) for span in spans)
        near = [span for span, total in zip(spans, totals, strict=True) if total <= room]
        self._paged = {part: self._paged[part] for part, rows in near if _covers(self._paged.get(part), rows)}
        self._ahead.replace(span for span in near if span.part not in self._paged)

    def _page_in(self, span: Span) -> None:
        self._paged[span.part] = span.rows
        self._matrix(span.part).page_in(span.rows)


def _covers(outer: range | None, inner: range) -> bool:
    return outer is not None and outer.start <= inner.start and inner.stop <= outer.stop
