"""Serialized records as raw tensors, inside the export. It reads them as `filmgate.records.decode` does."""

import math

import tensorflow as tf

from filmgate.config import RecordFormat
from filmgate.data import Fields, Layout
from filmgate.models.inputs import dequantized
from filmgate.sources.records.decode import ID_KEYS

_DTYPES = {"float": tf.float32, "int64": tf.int64, "bytes": tf.string}


def parse_records(
    records: tf.Tensor, layout: Layout, form: RecordFormat, fields: Fields
) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
    """The ids, and the inputs of the signature for tensors."""
    id_keys = (form.id_key,) if form.id_key else ID_KEYS
    keys = {name: each.key or name for name, each in fields.inputs.items()}
    wanted = {key: tf.io.FixedLenFeature((), tf.string, "") for key in id_keys}
    wanted |= {key: tf.io.RaggedFeature(_DTYPES[fields.summaries[name].stored]) for name, key in keys.items()}
    context, raw = (_frame_level if layout.kind == "frame" else _video_level)(records, wanted, layout)
    for name, key in keys.items():
        values = context[key]
        if fields.inputs[name].type == "category":
            values, gap = values if values.dtype == tf.string else tf.strings.as_string(values), ""
        else:
            values, gap = tf.cast(values, tf.float32), math.nan  # type: ignore[assignment]
        raw[name] = values.to_tensor(gap, shape=(None, 1))[:, 0]
    first, last = context[id_keys[0]], context[id_keys[-1]]
    return tf.where(first != "", first, last), raw


def _video_level(records: tf.Tensor, wanted: dict, layout: Layout) -> tuple[dict, dict[str, tf.Tensor]]:
    features = {each.name: tf.io.FixedLenFeature((1, each.width), tf.float32) for each in layout.features}
    context = tf.io.parse_example(records, wanted | features)
    return context, {"frames": tf.concat([context[name] for name in features], axis=-1)} if features else {}


def _frame_level(records: tf.Tensor, wanted: dict, layout: Layout) -> tuple[dict, dict[str, tf.Tensor]]:
    features = {
        each.name: tf.io.FixedLenSequenceFeature(*(((), tf.string) if each.quantized else ((each.width,), tf.float32)))
        for each in layout.features
    }
    context, lists, counts = tf.io.parse_sequence_example(records, wanted, features)
    lengths = tf.cast(tf.reduce_min(list(counts.values()), axis=0), tf.int32)
    columns = []
    for each in layout.features:
        values = lists[each.name][:, : tf.reduce_max(lengths)]
        if each.quantized:
            values = tf.io.decode_raw(values, tf.uint8, fixed_length=each.width)
        columns.append(values if layout.dtype == "uint8" else dequantized(values))
    return context, {"frames": tf.concat(columns, axis=-1), "lengths": lengths}
