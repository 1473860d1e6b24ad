"""The TFRecord container: length, its checksum, data, its checksum.

TensorFlow's reader is slow to import, allocates whatever a length claims, and stops at the first bad
checksum. This one says where the damage is, and reads past a record whose frame is whole.
"""

import gzip
import os
import struct
import zlib
from collections.abc import Iterator
from functools import partial
from typing import BinaryIO, cast

import google_crc32c

from filmgate.data import BadRecord

MAX_RECORD_BYTES = 256 << 20
_HEADER = struct.Struct("<QI")
_CHECKSUM = struct.Struct("<I")


class Unreadable(BadRecord):
    """Damage after which the next record cannot be found."""

    def __init__(self, kind: str, detail: str, position: int) -> None:
        super().__init__(kind, detail)
        self.position = position
        """Bytes of the file that were read well."""


def frame(data: bytes) -> bytes:
    """One record as it stands in a file."""
    length = struct.pack("<Q", len(data))
    return b"".join([length, _CHECKSUM.pack(_checksum(length)), data, _CHECKSUM.pack(_checksum(data))])


def is_zipped(file: BinaryIO) -> bool:
    """Whether a file of records is gzipped. The file must be at its start, and is left there."""
    start = file.read(_HEADER.size)
    file.seek(0)
    # A plain file also starts with gzip's mark if its first record has the right length.
    return start.startswith(b"\x1f\x8b") and not _is_header(start)


def position_of(record: bytes, file: BinaryIO) -> int:
    """Where a plain file has the bytes of the record that has just been read from it."""
    return file.tell() - _CHECKSUM.size - len(record)


def read_again(descriptor: int, position: int, size: int) -> bytes | None:
    """The record that an open plain file had at `position`. None if it no longer matches its checksum."""
    data = os.pread(descriptor, size, position)
    checksum = os.pread(descriptor, _CHECKSUM.size, position + size)
    return data if checksum == _CHECKSUM.pack(_checksum(data)) else None


def read_records(file: BinaryIO) -> Iterator[bytes | BadRecord]:
    """Each record of a plain or gzipped file, or what is wrong with it. `Unreadable` comes last."""
    stream = cast(BinaryIO, gzip.GzipFile(fileobj=file)) if is_zipped(file) else file
    position = 0
    try:
        for header in iter(partial(stream.read, _HEADER.size), b""):
            yield _record(header, stream, position)
            position = file.tell()
    except Unreadable as damage:
        yield damage
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        yield Unreadable("damaged gzip", f"expected a whole gzip stream: {error}", position)


def _record(header: bytes, stream: BinaryIO, position: int) -> bytes | BadRecord:
    if not _is_header(header):
        if position == 0:
            detail = f"expected a TFRecord file, but it starts with {header + stream.read(28)!r}"
            raise Unreadable("not a TFRecord file", detail, position)
        if len(header) < _HEADER.size:
            raise Unreadable("truncated", "expected a whole record, but the file ends in its header", position)
        raise Unreadable("bad checksum", "expected the record's length to match its checksum", position)
    length, _ = _HEADER.unpack(header)
    if length > MAX_RECORD_BYTES:
        detail = f"expected a record of at most {MAX_RECORD_BYTES >> 20} MB, but it claims {length:,} bytes"
        raise Unreadable("record too large", detail, position)
    data = stream.read(length)
    checksum = stream.read(_CHECKSUM.size)
    if len(checksum) < _CHECKSUM.size:
        detail = f"expected {length:,} bytes and a checksum, but the file is truncated after {len(data):,}"
        raise Unreadable("truncated", detail, position)
    if _CHECKSUM.unpack(checksum)[0] != _checksum(data):
        return BadRecord("bad checksum", "expected the record to match its checksum; it is corrupt")
    return data


def _is_header(header: bytes) -> bool:
    return len(header) == _HEADER.size and _HEADER.unpack(header)[1] == _checksum(header[:8])


def _checksum(data: bytes) -> int:
    crc = google_crc32c.value(data)
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF
