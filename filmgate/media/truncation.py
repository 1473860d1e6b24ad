"""Tells a file that was cut short by its container's own sizes. FFmpeg plays what is there, and says nothing."""

import os
from typing import BinaryIO

MP4_BOXES = (b"ftyp", b"moov", b"mdat", b"moof", b"styp")
MATROSKA = b"\x1a\x45\xdf\xa3"
MATROSKA_SEGMENT = b"\x18\x53\x80\x67"
TS_SYNC = b"\x47"


def is_cut_short(file: BinaryIO) -> bool:
    """Whether an MP4, MOV, Matroska, AVI, FLV or MPEG-TS file ends before its structure does."""
    size = file.seek(0, os.SEEK_END)
    head = _read(file, 0, 1024)
    if head[4:8] in (*MP4_BOXES, b"free", b"wide"):
        return _mp4_is_cut(file, size)
    if head.startswith(MATROSKA):
        return _matroska_is_cut(head, size)
    if head.startswith(b"RIFF") and head[8:12] == b"AVI ":
        stated = int.from_bytes(head[4:8], "little")
        return stated != 0xFFFFFFFF and 8 + stated > size  # all ones in a file that was written to a pipe
    if head.startswith(b"FLV\x01"):
        return _flv_is_cut(file, size)
    for packet_size, sync_offset in ((188, 0), (192, 4)):  # MPEG-TS, and M2TS
        if head[sync_offset::packet_size].startswith(TS_SYNC * 4):
            return size % packet_size != 0
    return False


def _mp4_is_cut(file: BinaryIO, size: int) -> bool:
    """Whether the last box passes the file's end, or there is data (`mdat`) with no index (`moov`)."""
    position = 0
    kinds = set()
    while position + 8 <= size:
        header = _read(file, position, 16)
        length = int.from_bytes(header[:4])
        kind = header[4:8]
        if length == 1:  # a 64-bit length follows
            length = int.from_bytes(header[8:])
        kinds.add(kind)
        if position + length > size:
            return kind in MP4_BOXES  # phones append trailers that are not boxes
        if length < 8:  # 0 stands for the rest of the file
            break
        position += length
    return b"mdat" in kinds and b"moov" not in kinds


def _matroska_is_cut(head: bytes, size: int) -> bool:
    """Whether the segment's stated length passes the file's end."""
    _, marker, rest = head.partition(MATROSKA_SEGMENT)
    if not (marker and rest):
        return size <= len(head)
    # An EBML number has as many bytes as its leading zeros and their closing one. All ones means "not known".
    width = 9 - rest[0].bit_length()
    unknown = (1 << 7 * width) - 1
    stated = int.from_bytes(rest[:width]) & unknown
    content_start = len(head) - len(rest) + width
    return stated != unknown and content_start + stated > size


def _flv_is_cut(file: BinaryIO, size: int) -> bool:
    """Whether the file fails to end with a whole tag.

    Every tag is followed by its length, which is its header's 11 bytes and the length that the header gives.
    """
    tag_length = int.from_bytes(_read(file, size - 4, 4))
    tag_start = size - 4 - tag_length
    if tag_start < 0:
        return True
    data_length = int.from_bytes(_read(file, tag_start + 1, 3))
    return data_length + 11 != tag_length


def _read(file: BinaryIO, position: int, count: int) -> bytes:
    file.seek(position)
    return file.read(count)
