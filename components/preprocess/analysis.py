"""tensorflow-transform's analysis of the train split: one summary row a video, never a frame."""

import tempfile
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from apache_beam.transforms import userstate
from tensorflow_metadata.proto.v0 import schema_pb2
from tfx_bsl.tfxio.tensor_adapter import TensorAdapterConfig

from filmgate import storage
from filmgate.data import Declared
from filmgate.data.field_types import FIELD_TYPES
from filmgate.data.store import Parts, Store, Videos
from filmgate.hardware.private_apis import stateless_dofns
from filmgate.runs.beam_runner import beam_pipeline
from filmgate.storage.tensorflow_paths import for_tensorflow

Tensors = dict[str, tf.Tensor]

# The analysis runs in this process, so its input waits here. Beam would pickle and compress it several times over.
_inputs: dict[str, Iterable[pa.RecordBatch]] = {}


def analyse_features(parts: Parts, videos: Videos) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the variance of each dimension of the videos' mean frames."""
    store = Store(parts, means=True)
    batches = (_batch({"pooled": store.whole(batch)[:, 0]}) for batch in store.batches(store.view(videos)))
    example = {"pooled": np.zeros((1, parts.layout.width), np.float32)}
    with tempfile.TemporaryDirectory() as scratch, for_tensorflow(Path(scratch)) as folder:
        result, _ = _analyse(batches, example, partial(_feature_moments, videos=len(videos)), folder)
    return result["mean"], result["variance"]


def _feature_moments(inputs: Tensors, videos: int) -> Tensors:
    """Each analyzer adds much to Beam's graph, so one sums both the values and their squares, in float64."""
    values = tf.cast(inputs["pooled"], tf.float64)
    sums = tft.sum(tf.concat([values, tf.square(values)], axis=1), reduce_instance_dims=False)
    mean, mean_square = tf.split(sums / videos, 2)
    moments = {"mean": mean, "variance": tf.nn.relu(mean_square - mean**2)}
    return {name: tf.zeros_like(inputs["pooled"]) + tf.cast(value, tf.float32) for name, value in moments.items()}


def analyse_fields(declared: Declared, videos: Videos, output: str) -> dict[str, dict[str, Any]]:
    """Writes the transform of the fields to `output`, and returns what it found of each.

    The transform takes each raw field as [videos, 1], and gives its encoding as `Fields.encode` does.
    """

    def transform(inputs: Tensors) -> Tensors:
        outputs = {}
        for name, values in inputs.items():
            if values.dtype == tf.string:
                tft_options = {"top_k": declared[name].max_categories, "vocab_filename": name}
                outputs[name] = tft.compute_and_apply_vocabulary(values, default_value=-1, **tft_options)
            else:
                outputs |= _moments(name, values)
                variance = outputs[f"{name}/variance"]
                gap = tf.math.is_nan(values)
                scaled = (values - outputs[f"{name}/mean"]) / tf.where(variance > 0, tf.sqrt(variance), 1.0)
                outputs[name] = tf.concat([tf.where(gap, 0.0, scaled), tf.cast(gap, tf.float32)], axis=1)
        return outputs

    def columns(videos: Videos) -> dict[str, np.ndarray]:
        return {name: videos.fields[name][:, None] for name in declared}

    analysed: dict[str, dict[str, Any]] = {}
    with storage.staged(output) as draft, for_tensorflow(draft) as folder:
        result, written = _analyse([_batch(columns(videos))], columns(videos[:1]), transform, folder)
        for name, field in declared.items():
            if FIELD_TYPES[field.type].dtype is object:
                words = Path(str(written.vocabulary_file_by_name(name))).read_bytes().decode()
                analysed[name] = {"categories": words.split("\n")[:-1]}
            else:
                spread = np.sqrt(result[f"{name}/variance"][0])
                analysed[name] = {"mean": float(result[f"{name}/mean"][0]), "spread": float(spread) or 1}
    return analysed


def _moments(name: str, values: tf.Tensor) -> Tensors:
    """The mean and variance of each dimension, leaving NaN out, repeated for each video as TFT requires."""
    rows = tf.zeros_like(values)
    mean, variance = (analyzer(values, reduce_instance_dims=False) for analyzer in (tft.mean, tft.var))
    return {f"{name}/mean": rows + mean, f"{name}/variance": rows + variance}


def _analyse(
    batches: Iterable[pa.RecordBatch],
    example: Mapping[str, np.ndarray],
    transform: Callable[[Tensors], Tensors],
    folder: str,
) -> tuple[dict[str, np.ndarray], tft.TFTransformOutput]:
    """Writes the analysed transform to a folder, and applies it to a batch of one example."""
    shapes = {}
    for name, values in example.items():
        shapes[name] = schema_pb2.TensorRepresentation()
        shapes[name].dense_tensor.column_name = name
        shapes[name].dense_tensor.shape.dim.add(size=values.shape[1])
    adapter = TensorAdapterConfig(_batch(example).schema, shapes)
    with (
        tempfile.TemporaryDirectory() as scratch,
        stateless_dofns(userstate),
        beam_pipeline() as pipeline,
        tft_beam.Context(temp_dir=scratch),
    ):
        _inputs[scratch] = batches
        rows = pipeline | beam.Create([scratch]) | beam.FlatMap(_take_input)
        _ = (rows, adapter) | tft_beam.AnalyzeDataset(transform) | tft_beam.WriteTransformFn(folder)
    written = tft.TFTransformOutput(folder)
    result = written.transform_raw_features({name: tf.constant(values) for name, values in example.items()})
    return {name: values.numpy()[0] for name, values in result.items()}, written


def _take_input(name: str) -> Iterable[pa.RecordBatch]:
    return _inputs.pop(name)


def _batch(columns: Mapping[str, np.ndarray]) -> pa.RecordBatch:
    """[videos, width] arrays as lists, which is how TFT takes them."""

    def lists(values: np.ndarray) -> pa.Array:
        flat = pa.array(values.ravel(), pa.large_binary() if values.dtype == object else pa.float32())
        return pa.LargeListArray.from_arrays(np.arange(len(values) + 1) * values.shape[1], flat)

    return pa.record_batch({name: lists(values) for name, values in columns.items()})
