"""Marks, targets, chunks, the network and decoding, against values worked out by hand or the plain algorithm."""

import math

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from filmgate.base.errors import InputError
from filmgate.config.model import Architecture
from filmgate.config.outputs import SegmentationConfig, SpottingConfig
from filmgate.data.fields import Fields, FieldSummary
from filmgate.data.store.index import Videos
from filmgate.data.timed_labels import TimedLabel, parse_timed_labels
from filmgate.hardware.cluster import Cluster
from filmgate.models import VideoModel
from filmgate.models.heads.events import SpottingHead
from filmgate.models.norm import LayerOptions
from filmgate.tasks.events import EventTask
from filmgate.tasks.events.chunks import Chunks, OutputChunks, start_weights
from filmgate.tasks.events.decoding import displaced, slide, suppressed
from filmgate.tasks.events.targets import Events, frame_classes, offsets

SUMMARY = FieldSummary(videos=1, stored="bytes", categories=("a", "b"))
SHORT = {"frame_rate": 1, "chunk_seconds": 10}
FIELDS = Fields(
    outputs={
        "spots": SpottingConfig(type="spotting", radius_seconds=1, **SHORT),
        "shots": SegmentationConfig(type="segmentation", **SHORT),
    },
    summaries={"spots": SUMMARY, "shots": SUMMARY},
)


def events(text):
    return Events.of(parse_timed_labels(text), SUMMARY.categories, 1)


def test_marks_are_read_in_time_order():
    marks = [TimedLabel(12.5, "Yellow->red card"), TimedLabel(80, "Foul"), TimedLabel(3601, "Goal")]
    assert parse_timed_labels("1:20 Foul; 1:00:01 Goal | 12.5  Yellow->red card;") == marks
    assert parse_timed_labels("-") == []
    assert Events.of([TimedLabel(1.16, "a")], ["a"], 25).frames.tolist() == [29]
    with pytest.raises(ValueError, match="expected times and labels"):
        parse_timed_labels("Goal 12")


def test_targets():
    assert offsets(events("1 a; 5 a; 3 other"), np.arange(7), 2).T.tolist() == [[1, 0, -1, -2, 1, 0, -1], [np.inf] * 7]
    assert frame_classes(events("2 a; 4 b"), np.arange(6), "ends").tolist() == [0, 0, 1, 1, -1, -1]
    assert frame_classes(events("2 a; 4 b"), np.arange(6), "starts").tolist() == [-1, -1, 0, 0, 1, 1]


def test_weighted_starts_give_each_event_the_same_chance():
    config = SpottingConfig(type="spotting", frame_rate=1, chunk_seconds=3, starts="weighted")
    assert start_weights(events("0 a; 5 b"), 9, config) == pytest.approx([0.45, 1 / 30, 1 / 30, *[0.15] * 3, 1 / 30])
    assert start_weights(events("-"), 6, config) == pytest.approx([0.25] * 4)


class Clock:
    """A store whose frames say which video and which time they are."""

    def view(self, videos):
        return videos

    def expect(self, parts, rows):
        pass

    def gather(self, videos, positions):
        return np.stack(np.broadcast_arrays(videos.row[:, None], positions), axis=2)


def index(frames, **texts):
    rows, marks = np.arange(len(frames)), {name: np.empty(len(frames), object) for name in texts}
    for name in texts:
        for row, text in enumerate(texts[name]):
            marks[name][row] = tuple(parse_timed_labels(text)) if text else None
    return Videos(rows, rows, rows, rows, np.array(frames), pa.array([[0]] * len(rows)), events=marks)


def test_tasks_take_turns_on_the_videos_labelled_for_them():
    videos = index([60, 6, 60], spots=["30 a", "2 b", ""], shots=["", "", "20 a; 60 b"])

    def feed():
        return Chunks(Clock(), EventTask(FIELDS), videos).feed(22, 0, Cluster(), 0)

    spots, shots, resumed = feed()(4), feed()(5), feed()
    resumed(0)
    assert np.array_equal(resumed(4)["frames"], spots["frames"])
    assert np.bincount(spots["frames"][:, 0, 0]).tolist() == [20, 2]
    assert not spots["shots/truth"].any()
    assert np.array_equal(spots["spots/positive"][:20, :, 0] > 0, abs(spots["frames"][:20, :, 1] - 30) <= 1)
    assert spots["spots/offset"][-1, :, 1].tolist() == [1, 0.5, 0, -0.5, -1, 0, 0, 0, 0, 0]
    assert (spots["lengths"][-1], spots["spots/negative"][-1, 6:].any()) == (6, False)
    assert not shots["spots/negative"].any()
    assert np.array_equal(shots["shots/truth"][..., 1], shots["frames"][..., 1] >= 20)


def test_true_frames_have_their_share_of_the_weight():
    task = OutputChunks("spots", EventTask(FIELDS), index([1000], spots=["100 a; 500 a; 900 b"]))
    targets = task.targets(events("100 a; 500 a; 900 b"), np.arange(1000))
    assert targets["positive"].mean(axis=0) == pytest.approx([0.03] * 2, rel=0.01)
    assert targets["negative"].mean(axis=0) == pytest.approx([0.97] * 2, rel=0.01)
    with pytest.raises(InputError, match="Times are in seconds"):
        OutputChunks("spots", EventTask(FIELDS), index([1000], spots=["100000 a"]))


def test_the_spotting_loss():
    head = SpottingHead("spots", FIELDS.outputs["spots"], SUMMARY, LayerOptions())
    targets = {"positive": [2, 0], "negative": [0, 1], "offset": [0.5, 0.05], "near": [1, 2]}
    loss = head.loss(np.zeros((1, 1, 4), np.float32), **{key: np.float32([[x]]) for key, x in targets.items()})
    assert np.asarray(loss) == pytest.approx([3 * math.log(2) + 0.45 + 2 * 0.05**2 / 0.2])


def test_padding_changes_no_prediction():
    model = VideoModel(Architecture(type="unet", channels=(4, 5, 6), hidden=(4,)), [3], 1, fields=FIELDS)
    rng = np.random.default_rng(0)
    model.set_weights([rng.uniform(0.1 if x.ndim == 1 else -1, 1, x.shape) for x in model.get_weights()])
    frames, lengths = rng.normal(size=(4, 16, 3)).astype(np.float32), np.int32([1, 6, 11, 13])
    padded = np.asarray(model({"frames": frames, "lengths": lengths})["spots"])
    for row, length in enumerate(lengths):
        alone = np.asarray(model({"frames": frames[row : row + 1, :length]})["spots"])
        assert alone[0] == pytest.approx(padded[row, :length], rel=1e-4, abs=1e-4)
    assert padded[3, :13].std(axis=0).min() > 0


@given(st.integers(1, 400))
def test_windows_cover_a_video_and_drop_their_borders(length):
    def model(clips):
        places = np.arange(clips.frames.shape[1])[:, None]
        return {"time": clips.frames, "margin": np.minimum(places, places[::-1]) + 0 * clips.frames}

    times = np.arange(length)[:, None]
    found = slide(model, times, {}, SpottingConfig(type="spotting", border=0.2, **SHORT))
    assert np.array_equal(found["time"], times)
    assert (found["margin"][2:-2] >= 2).all()


def test_displacement_keeps_the_larger_where_two_collide():
    moved = displaced(np.array([[0.2], [0.7], [0.4], [0.1]]), np.array([[1.6], [0.9], [-0.2], [5]]))
    assert moved[:, 0].tolist() == [0, 0, 0.7, 0.1]


@given(
    st.lists(st.sampled_from([0, 0.25, 0.5, 1]) | st.floats(0, 1), min_size=1, max_size=40),
    st.sampled_from(["hard", "soft"]),
    st.sampled_from([0, 1, 2, 4, 8]),
)
def test_suppression_equals_taking_one_peak_at_a_time(confidences, kind, window):
    # Windows are powers of two and confidences are short, so that no tie depends on the order of multiplying.
    confidences = np.round(np.array(confidences) * 256) / 256
    left, expected = confidences.copy(), np.full(len(confidences), -1.0)
    while left[best := left.argmax()] >= 0.01:
        expected[best], left[best] = left[best], 0
        away = abs(np.arange(len(left)) - best)
        left *= away > window / 2 if kind == "hard" else np.minimum(1, away / max(1, window))
    both = np.stack([confidences, np.zeros(len(left))], axis=1)
    assert suppressed(both, kind, window, 0.01).T.tolist() == [expected.tolist(), [-1] * len(left)]
