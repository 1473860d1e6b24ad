import gzip
import io
import struct

import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from filmgate.data.problems import BadRecord
from filmgate.sources.records.tfrecord import _checksum, frame, read_records

# The first record's length makes the file start as a gzip stream does.
RECORDS = [b"x" * 0x8B1F, b"", b"last"]
SMALL = [b"one", b"two", b"three"]
WHOLE = b"".join(map(frame, SMALL))


def read(data):
    return [each.kind if isinstance(each, BadRecord) else each for each in read_records(io.BytesIO(data))]


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_reads_what_tensorflow_writes(tmp_path, compression):
    with tf.io.TFRecordWriter(str(tmp_path / "shard"), compression) as writer:
        for record in RECORDS:
            writer.write(record)
    assert read((tmp_path / "shard").read_bytes()) == RECORDS


def test_tensorflow_reads_what_it_writes(tmp_path):
    (tmp_path / "shard").write_bytes(b"".join(map(frame, RECORDS)))
    assert list(tf.data.TFRecordDataset(str(tmp_path / "shard")).as_numpy_iterator()) == RECORDS


@settings(derandomize=True, database=None)
@given(st.integers(0, len(WHOLE) - 1), st.integers(0, 7))
def test_no_flipped_bit_goes_unseen(position, bit):
    damaged = bytearray(WHOLE)
    damaged[position] ^= 1 << bit
    found = read(bytes(damaged))
    assert sum(isinstance(each, str) for each in found) == 1
    assert all(each in SMALL for each in found if isinstance(each, bytes))


def test_it_reads_on_past_a_record_whose_frame_is_whole():
    assert read(WHOLE.replace(b"two", b"too")) == [b"one", "bad checksum", b"three"]


@pytest.mark.parametrize("cut", [1, 4, 7, 15])
def test_a_truncated_file(cut):
    assert read(WHOLE[:-cut]) == [b"one", b"two", "truncated"]


def test_a_truncated_gzip_file():
    assert read(gzip.compress(WHOLE)[:-6])[-1] == "damaged gzip"


def test_a_huge_length_is_refused_before_it_is_read():
    length = struct.pack("<Q", 1 << 60)
    assert read(frame(b"one") + length + struct.pack("<I", _checksum(length))) == [b"one", "record too large"]
