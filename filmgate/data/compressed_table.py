"""An Arrow table that is compressed while it waits in memory."""

from functools import lru_cache

import pyarrow as pa

OPEN_TABLES = 4
"""How many of the tables that were last used stay expanded. Shards are worked on one at a time."""


class CompressedTable:
    """A shard's rows repeat their paths, digests and classes, and so shrink several times over."""

    def __init__(self, table: pa.Table) -> None:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_file(sink, table.schema) as writer:
            writer.write_table(table)
        file = sink.getvalue()
        self.rows = len(table)
        self._size = file.size
        self._data = pa.compress(file, "zstd").to_pybytes()  # a copy, or the room for the worst case stays a hole

    def as_file(self) -> bytes:
        """The bytes of an uncompressed Arrow file of the table."""
        return pa.decompress(self._data, self._size, "zstd", asbytes=True)

    @lru_cache(OPEN_TABLES)  # noqa: B019 (it keeps no more than these few alive)
    def table(self) -> pa.Table:
        """The table itself."""
        return pa.ipc.open_file(self.as_file()).read_all()
