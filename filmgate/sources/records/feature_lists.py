"""A serialized `tf.train.FeatureList` as a matrix, without parsing its frames one by one."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from filmgate.data import BadRecord, Strip
from filmgate.sources.records.protos import FeatureList

_LENGTH = rb"([\x80-\xff]{0,4}[\x00-\x7f])"
"""Seven bits to a byte, the lowest first."""
_FRAMING = re.compile(rb"\x0a%b(?:\x0a|(?P<floats>\x12))%b\x0a%b" % (_LENGTH, _LENGTH, _LENGTH))
"""What comes before a frame's values: a tag and a length each for the frame, its list, and the list's one item."""
_TELLING_BYTES = 64
"""So many of a list's first bytes are seldom found anywhere else in its record."""


class EvenFrames(NamedTuple):
    """A feature list whose frames are equal runs of bytes: a few of framing, and then the values."""

    wire: bytes
    framing_bytes: int
    values: np.ndarray
    """[frames, width], as a view of `wire`."""

    def strip_in(self, record: bytes) -> Strip | None:
        """Where the values lie in the serialized `record`. None if that spells them otherwise."""
        start = record.find(self.wire[:_TELLING_BYTES])
        if start < 0 or not record.startswith(self.wire, start):
            return None
        run = len(self.wire) // len(self.values)
        return Strip(start + self.framing_bytes, run, run - self.framing_bytes)


def read_frames(name: str, wire: bytes) -> EvenFrames | None:
    """The frames of the feature list with this name; None if it is of whole numbers. Raises a `BadRecord`."""
    even = _even_frames(wire)
    if even is not None:
        return even
    frames = FeatureList.FromString(wire)
    if not frames.feature:
        raise BadRecord("no frames", f"expected at least one frame, but {name} has none")
    if frames.feature[0].HasField("int64_list"):
        return None
    even = _even_frames(frames.SerializeToString())  # its writer may have spelt it in another way
    if even is None:
        sizes = sorted({_size(frame) for frame in frames.feature})
        detail = f"expected each frame of {name} to be one string or float list of one size, found {sizes} bytes"
        raise BadRecord("uneven frames", detail)
    return even


def _even_frames(wire: bytes) -> EvenFrames | None:
    match = _FRAMING.match(wire)
    if match is None:
        return None
    framing = match[0]
    run = _run_bytes(framing)
    if run is None or len(wire) % run:
        return None
    runs = np.ndarray((len(wire) // run, run), np.uint8, wire)
    if runs[:, : len(framing)].tobytes() != framing * len(runs):
        return None
    values = runs[:, len(framing) :]
    return EvenFrames(wire, len(framing), values.view("<f4") if match["floats"] else values)


@lru_cache(16)
def _run_bytes(framing: bytes) -> int | None:
    """The size of a frame with this framing. None unless it holds one string or one run of floats, and nothing else."""
    match = _FRAMING.match(framing)
    assert match
    run, *inner_ends = (match.end(group) + _number(match[group]) for group in (1, 3, 4))
    size = run - len(framing)
    is_whole = size > 0 and not (match["floats"] and size % 4)
    return run if is_whole and inner_ends == [run, run] else None


def _number(length: bytes) -> int:
    return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(length))


def _size(frame: Any) -> int:
    strings = frame.bytes_list.value
    return len(strings[0]) if len(strings) == 1 else 4 * len(frame.float_list.value)
