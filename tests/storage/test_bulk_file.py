"""Files that are written past the page cache, and the checksums that are derived without reading them."""

import errno
import fcntl
import os

import google_crc32c
import numpy as np
import pytest

from filmgate.base.digests import joined_crc32c
from filmgate.storage.bulk_file import CHUNK_BYTES, BulkFile

DATA = np.random.default_rng(0).bytes(2 * CHUNK_BYTES + 1001)


def write(path, size):
    with BulkFile(path) as file:
        for piece in np.split(np.frombuffer(DATA, np.uint8, size), [7, 7, CHUNK_BYTES - 1]):
            assert file.write(piece) == len(piece)
        assert file.tell() == size


@pytest.mark.parametrize("size", [0, 5, CHUNK_BYTES, len(DATA)])
def test_it_holds_what_was_written(tmp_path, size):
    write(tmp_path / "file", size)
    assert (tmp_path / "file").read_bytes() == DATA[:size]


def test_a_file_system_may_refuse_direct_writes(tmp_path, monkeypatch):
    real = fcntl.fcntl

    def refusing(file, command, flags=0):
        if flags & os.O_DIRECT:
            raise OSError(errno.EINVAL, "Invalid argument")
        return real(file, command, flags)

    monkeypatch.setattr(fcntl, "fcntl", refusing)
    write(tmp_path / "file", len(DATA))
    assert (tmp_path / "file").read_bytes() == DATA


@pytest.mark.parametrize("cut", [0, 1, 12345, len(DATA) - 1, len(DATA)])
def test_two_checksums_join(cut):
    first = google_crc32c.value(DATA[:cut])
    second = google_crc32c.value(DATA[cut:])
    assert joined_crc32c(first, second, len(DATA) - cut) == google_crc32c.value(DATA)
