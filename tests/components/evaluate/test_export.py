import numpy as np
import pytest
import tensorflow as tf

from filmgate.components.evaluate.export.signatures import export
from filmgate.config.data import RecordFormat
from filmgate.config.model import Architecture
from filmgate.models import VideoModel
from filmgate.sources.records.decode import decode
from tests.kit import example

RNG = np.random.default_rng(0)


def frames(count, width):
    return [RNG.bytes(width) for _ in range(count)]


@pytest.mark.parametrize(
    "records",
    [
        [example("a", None, mean_rgb=[1.0, 2.0, 0.0]), example("b", id_key="video_id", mean_rgb=[0.0, 1.0, 5.0])],
        [
            example("a", lists={"rgb": frames(4, 6), "audio": frames(3, 2)}),
            example("b", lists={"rgb": frames(1, 6), "audio": frames(1, 2)}),
        ],
        [
            example("a", lists={"floats": RNG.random((2, 3)).tolist(), "audio": frames(2, 2)}),
            example("b", lists={"floats": RNG.random((5, 3)).tolist(), "audio": frames(5, 2)}),
        ],
    ],
    ids=["video", "frame", "mixed"],
)
def test_the_record_signature_reads_as_the_pipeline_does(tmp_path, records):
    videos = [decode(record, RecordFormat()) for record in records]
    model = VideoModel(Architecture(type="logistic"), videos[0].layout.widths, 30)
    export(tmp_path, videos[0].layout, RecordFormat(), model)

    served = tf.saved_model.load(str(tmp_path)).signatures["serving_default"](example_bytes=tf.constant(records))

    expected = np.concatenate([tf.sigmoid(model({"frames": video.frames[None]})["labels"]) for video in videos])
    assert served["video_id"].numpy().tolist() == [b"a", b"b"]
    assert served["class_indexes"].numpy().tolist() == np.argsort(-expected)[:, :20].tolist()
    assert served["predictions"].numpy() == pytest.approx(-np.sort(-expected)[:, :20], abs=1e-6)
