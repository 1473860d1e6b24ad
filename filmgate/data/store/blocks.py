"""Where a matrix file keeps each of its rows.

A file is a series of blocks of whole videos. In a striped file, a block holds rows 0, 8, 16, … of the matrix, then rows
1, 9, 17, … and so on. So one stripe is one sequential read, and has every eighth frame of each video.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import gcd

import numpy as np

from filmgate.storage.documents import Document

BLOCKS = ".blocks.json"
"""Added to a matrix file's name, it names the table of its blocks."""
STRIPES = 8


@dataclass(frozen=True)
class Stripe:
    """The rows of one block that are `first` and every `stripes`-th after it, and where their values lie."""

    first: int
    rows: int
    offset: int
    size: int
    checksum: int


class BlockTable(Document):
    """With this, one stripe can be downloaded and checked without the rest of its file."""

    format: int = 2
    stripes: int = 1
    """Of each block. Format 1 has one."""
    blocks: list[Stripe]
    """Each block's stripes in turn."""

    @cached_property
    def _places(self) -> np.ndarray:
        """The place in the file of each stripe's first row, and then the row count."""
        return np.cumsum([0, *(stripe.rows for stripe in self.blocks)])

    def stripes_of(self, block: int) -> list[Stripe]:
        """One block's stripes, in the file's order."""
        return self.blocks[block * self.stripes :][: self.stripes]

    def holding(self, rows: range) -> list[Stripe]:
        """The stripes that hold any of some rows."""
        period = gcd(rows.step, self.stripes)
        return [
            stripe
            for stripe in self.blocks
            if stripe.rows and (stripe.first - rows.start) % period == 0
            if stripe.first < rows.stop and rows.start <= stripe.first + (stripe.rows - 1) * self.stripes
        ]

    def by_block(self, rows: np.ndarray) -> Iterator[tuple[int, slice]]:
        """Each block that holds any of `rows` [videos, frames], with those videos, which are in the file's order."""
        edges = np.searchsorted(rows[:, 0], self._places[:: self.stripes])
        for block in np.flatnonzero(np.diff(edges)).tolist():
            yield block, slice(edges[block], edges[block + 1])

    @cached_property
    def _shifts(self) -> np.ndarray:
        """[blocks, stripes]: what to add to row // stripes, for the row's place within its block."""
        places = self._places[:-1].reshape(-1, self.stripes)
        firsts = np.reshape([stripe.first for stripe in self.blocks], places.shape)
        return places - places[:, :1] - firsts // self.stripes

    def places(self, block: int, rows: np.ndarray) -> np.ndarray:
        """Where some rows of the matrix lie within the block that holds them."""
        if self.stripes == 1:
            return rows + self._shifts[block, 0]
        turn, stripe = np.divmod(rows, self.stripes)
        return turn + self._shifts[block][stripe]
