"""tensorflow-transform's analysis of the train split: one summary row a video, never a frame."""

import tempfile
from collections.abc import Iterator

import apache_beam as beam
import numpy as np
import pyarrow as pa
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from tensorflow_metadata.proto.v0 import schema_pb2
from tfx_bsl.tfxio.tensor_adapter import TensorAdapterConfig

from components.preprocess.runner import beam_pipeline
from filmgate import storage
from filmgate.store.index import Videos
from filmgate.store.reader import Parts, Store

_SCHEMA = pa.schema({"pooled": pa.large_list(pa.float32())})


def analyse(parts: Parts, videos: Videos, output: str) -> tuple[np.ndarray, np.ndarray]:
    """Writes the transform to `output`, and returns each feature dimension's mean and variance."""
    layout, pooled = parts.layout, schema_pb2.TensorRepresentation()
    pooled.dense_tensor.column_name = "pooled"
    pooled.dense_tensor.shape.dim.add(size=layout.width)
    adapter = TensorAdapterConfig(_SCHEMA, {"pooled": pooled})

    with storage.staged(output) as folder, tempfile.TemporaryDirectory() as scratch:
        with beam_pipeline() as pipeline, tft_beam.Context(temp_dir=scratch):
            rows = pipeline | beam.Create([videos]) | beam.FlatMap(_summaries, parts)
            transform = (rows, adapter) | tft_beam.AnalyzeDataset(_preprocess)
            _ = transform | tft_beam.WriteTransformFn(str(folder))
        result = tft.TFTransformOutput(str(folder)).transform_raw_features({"pooled": tf.zeros((1, layout.width))})
    return result["mean"].numpy()[0], result["variance"].numpy()[0]


def _summaries(videos: Videos, parts: Parts) -> Iterator[pa.RecordBatch]:
    store = Store(parts, means=True)
    for batch in store.batches(store.view(videos)):
        offsets = np.arange(len(batch) + 1) * store.width
        yield pa.record_batch([pa.LargeListArray.from_arrays(offsets, store.whole(batch).ravel())], schema=_SCHEMA)


def _preprocess(inputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    pooled = inputs["pooled"]
    return {
        "mean": tf.zeros_like(pooled) + tft.mean(pooled, reduce_instance_dims=False),
        "variance": tf.zeros_like(pooled) + tft.var(pooled, reduce_instance_dims=False),
    }
