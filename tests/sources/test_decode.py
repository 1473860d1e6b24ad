import numpy as np
import pytest
import tensorflow as tf

from filmgate.config.data import RecordFormat
from filmgate.data.layout import dequantize, quantize
from filmgate.data.problems import BadRecord
from filmgate.data.video import Rating, id_hash
from filmgate.sources.records.decode import decode
from filmgate.sources.records.encode import encode
from filmgate.sources.records.protos import ShallowExample
from tests.kit import FRAMES, example

RGB, AUDIO = [b"\1\2\3", b"\4\5\6"], [b"\7", b"\10"]


def read(record, **form):
    return decode(record, RecordFormat(**form))


def test_a_video_level_record():
    video = read(
        example("a,é b", [5, 2, 5], id_key="video_id", mean_audio=[3.0, 4.0], mean_rgb=[0.0, 1.0, 2.0], age=[9.0])
    )
    assert (video.id, video.labels) == ("a,é b", (2, 5))
    assert str(video.layout) == "video-level records with mean_rgb (3 floats), mean_audio (2 floats)"
    assert video.frames.tolist() == [[0, 1, 2, 3, 4]]


@pytest.mark.parametrize(
    ("lists", "frames"),
    [
        ({"rgb": RGB, "audio": AUDIO}, [[1, 2, 3, 7], [4, 5, 6, 8]]),
        ({"rgb": RGB}, [[1, 2, 3], [4, 5, 6]]),
        ({"audio_embedding": [bytes(range(128))] * 400}, [list(range(128))] * 400),
        ({"floats": [[0.5, 1.5], [2.5, 3.5]], "timestamp": [[1], [2]]}, [[0.5, 1.5], [2.5, 3.5]]),
        ({"floats": [[0.5, 1.5]], "audio": [b"\0"]}, [[0.5, 1.5, -1.9921875]]),
        ({"rgb": RGB, "audio": AUDIO[:1]}, [[1, 2, 3, 7]]),
    ],
    ids=["both", "rgb", "long", "floats", "mixed", "one-short"],
)
def test_frame_level_records(lists, frames):
    video = read(example(lists=lists, mean_rgb=[0.0, 1.0]))
    assert video.layout.kind == "frame"
    assert video.frames.tolist() == frames


def test_stated_keys_are_used():
    record = example(lists={"rgb": RGB}, id_key="name", tags=[7], mean_rgb=[0.5, 1.0], other=[2.0, 2.0])
    video = read(record, kind="video", id_key="name", label_key="tags", features=["mean_rgb"])
    assert (video.id, video.labels, video.frames.tolist()) == ("v", (7,), [[0.5, 1.0]])


def test_ratings_need_no_end_times():
    record = example(lists={"rgb": RGB}, segment_start_times=[0, 5], segment_labels=[3, 4], segment_scores=[1.0, 0.0])
    assert read(record).ratings == (Rating(0, 5, 3, 1.0), Rating(5, 5, 4, 0.0))


@pytest.mark.parametrize(
    ("fields", "form", "kind"),
    [
        ({"lists": {"rgb": [], "audio": []}}, {}, "no frames"),
        ({"lists": {"rgb": RGB * 2, "audio": AUDIO}}, {}, "uneven lengths"),
        ({"lists": {"rgb": [b"\1\2\3", b"\1", b"\1\2\3\4\5"]}}, {}, "uneven frames"),
        ({"lists": {"rgb": [b"\1\2\3\4", [1.0]]}}, {}, "uneven frames"),
        ({"lists": {"rgb": [[1.0, float("inf")]]}}, {}, "not finite"),
        ({"mean_rgb": [1.0, float("nan")]}, {}, "not finite"),
        ({}, {}, "missing feature"),
        ({"mean_rgb": [1.0, 2.0]}, {"features": ["mean_audio"]}, "missing feature"),
        ({"mean_rgb": [1.0, 2.0]}, {"features": {"mean_rgb": 3}}, "other width"),
        ({"mean_rgb": [1.0, 2.0], "labels": [b"cat"]}, {}, "bad label"),
        (
            {"lists": {"rgb": RGB}, "segment_labels": [1, 2], "segment_start_times": [0], "segment_scores": [1.0]},
            {},
            "uneven segment lists",
        ),
        (
            {"lists": {"rgb": RGB}, "segment_labels": [1], "segment_start_times": [-5], "segment_scores": [1.0]},
            {},
            "bad segment",
        ),
    ],
)
def test_a_fault_is_named_with_its_video(fields, form, kind):
    with pytest.raises(BadRecord) as fault:
        read(example("clip", **fields), **form)
    assert (fault.value.kind, fault.value.video_id) == (kind, "clip")
    assert "expected" in fault.value.detail


@pytest.mark.parametrize(("record", "kind"), [(b"\xff\xff", "not an example"), (b"", "missing feature")])
def test_a_record_that_is_no_video(record, kind):
    with pytest.raises(BadRecord) as fault:
        read(record)
    assert fault.value.kind == kind


def test_tensorflow_reads_what_is_encoded():
    video = next(FRAMES.videos("v", 1, rated=True))
    record = tf.train.SequenceExample.FromString(encode(video))
    assert tuple(record.context.feature["labels"].int64_list.value) == video.labels
    assert record.feature_lists.feature_list["audio"].feature[3].bytes_list.value[0] == video.frames[3, 32:].tobytes()
    assert read(record.SerializeToString()).ratings == video.ratings


def test_quantization():
    every = np.arange(256, dtype=np.uint8)
    assert dequantize(every)[[0, 255]].tolist() == [-1.9921875, 2.0078125]
    assert (quantize(dequantize(every)) == every).all()


def test_the_id_hash_never_changes():
    # BLAKE2b with an 8-byte digest, as `printf abcd | b2sum -l 64` prints it.
    assert f"{id_hash('abcd'):016x}" == "f021be6e492f0427"


def test_a_record_of_another_kind_says_which_it_is():
    with pytest.raises(BadRecord) as fault:
        decode(example(mean_rgb=[1.0, 2.0]), RecordFormat(kind="frame", features=["rgb"]))
    assert fault.value.detail == "expected rgb, but found video-level records with mean_rgb (2 floats)"


def test_floats_that_were_written_one_by_one_are_read_as_packed_ones():
    def frame(values):
        floats = b"".join(b"\x0d" + np.float32(value).tobytes() for value in values)
        return bytes([0x0A, len(floats) + 2, 0x12, len(floats)]) + floats

    message = ShallowExample.FromString(example(lists={"rgb": [[0.0, 0.0]]}))
    message.feature_lists.feature_list["rgb"] = frame([1, 2]) + frame([3, 4])
    assert decode(message.SerializeToString(), RecordFormat()).frames.tolist() == [[1, 2], [3, 4]]
    assert decode(message.SerializeToString(), RecordFormat(), position=0).extent is None

    message.feature_lists.feature_list["rgb"] = frame([1, 2])[:-1]
    with pytest.raises(BadRecord, match="SequenceExample"):
        decode(message.SerializeToString(), RecordFormat())
