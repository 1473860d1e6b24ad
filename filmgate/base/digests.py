"""Two summaries of a file's bytes, each spelt the same on any storage.

A *checksum* is `SIZE-CRC32C`. It finds damage, and a bucket lists it without a download.
A *digest* is `SIZE-CRC32C-BLAKE3`. It identifies content: two files with one digest have the same bytes.
"""

from collections.abc import Callable
from functools import cache
from typing import BinaryIO

import google_crc32c
from blake3 import blake3

CHUNK_BYTES = 1 << 18
_POLYNOMIAL = 0x82F63B78
"""CRC-32C's. In it, and in a CRC, the highest bit is the constant term."""


def format_checksum(size: int, crc32c: int) -> str:
    """The checksum of `size` bytes whose CRC-32C is `crc32c`."""
    return f"{size}-{crc32c:08x}"


def joined_crc32c(first: int, second: int, second_size: int) -> int:
    """The CRC-32C of two runs of bytes end to end, from that of each and the size of the second.

    As polynomials, that is first * x ** (8 * second_size) + second.
    """
    for bit in range(second_size.bit_length()):
        if second_size >> bit & 1:
            first = _product(first, _shift_by(bit))
    return first ^ second


@cache
def _shift_by(bit: int) -> int:
    """The factor that moves a CRC past 2 ** bit bytes."""
    return _product(_shift_by(bit - 1), _shift_by(bit - 1)) if bit else 1 << (31 - 8)


def _product(left: int, right: int) -> int:
    """The product of two polynomials, modulo `_POLYNOMIAL`."""
    product = 0
    for bit in reversed(range(32)):
        if left >> bit & 1:
            product ^= right
        right = right >> 1 ^ _POLYNOMIAL * (right & 1)
    return product


def read_digest(stream: BinaryIO, on_chunk: Callable[[], None] = lambda: None) -> str:
    """The digest of a stream, read from its start to its end. `on_chunk` is called as a sign of progress."""
    size = 0
    crc32c = 0
    strong_hash = blake3()
    for chunk in iter(lambda: stream.read(CHUNK_BYTES), b""):
        size += len(chunk)
        crc32c = google_crc32c.extend(crc32c, chunk)
        strong_hash.update(chunk)
        on_chunk()
    return f"{format_checksum(size, crc32c)}-{strong_hash.hexdigest()}"


def checksum_in(digest: str) -> str:
    """The checksum that a digest starts with. A checksum comes back as it is."""
    return "-".join(digest.split("-")[:2])


def strong_hash_in(digest: str) -> str:
    """The BLAKE3 hash that a digest ends with. Empty for a checksum."""
    return digest.removeprefix(checksum_in(digest)).removeprefix("-")
