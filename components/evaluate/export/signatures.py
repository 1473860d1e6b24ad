"""The trained model as a float32 SavedModel that takes raw values."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from filmgate.components.evaluate.export.parsing import parse_records
from filmgate.config import RecordFormat
from filmgate.data import Layout
from filmgate.data.fields import FieldSummary
from filmgate.inference.export import RECORDS, TENSORS
from filmgate.models import Linear, VideoModel
from filmgate.tasks import tasks_of
from filmgate.tasks.training import Signature, Tensors, signatures_of


def export(
    folder: Path,
    layout: Layout,
    form: RecordFormat,
    model: VideoModel,
    tuned: keras.Model | None = None,
    *,
    transform: Path | None = None,
) -> None:
    """`transform` is the folder of tensorflow-transform's graph, for a model with declared inputs.

    The models' lookup layers cannot be used afterwards.
    """
    signatures = _Signatures(layout, form, model, tuned, transform)
    specs = {
        name: tf.TensorSpec((None,), tf.string if each.type == "category" else tf.float32, name)
        for name, each in model.fields.inputs.items()
    }
    if layout.features:
        specs["frames"] = tf.TensorSpec((None, None, layout.width), layout.dtype, "frames")
        specs["lengths"] = tf.TensorSpec((None,), tf.int32, "lengths")
    endpoints: list[tuple[str, Callable[[Tensors], Tensors], Any]] = [
        (RECORDS, signatures.records, {"example_bytes": tf.TensorSpec((None,), tf.string, "example_bytes")}),
        (TENSORS, signatures.tensors, specs),
    ]
    for name, added in signatures_of(model.fields).items():
        if added.suits(layout):
            own = {key: tf.TensorSpec(spec.shape, spec.dtype, key) for key, spec in added.inputs.items()}
            endpoints.append((name, partial(signatures.added, added), specs | own))

    # The archive keeps the variables that the endpoints read, which a lookup layer's dense kernel is not among.
    archive = keras.export.ExportArchive()
    if signatures.transform:
        archive.track(signatures.transform)
    for name, function, inputs in endpoints:
        archive.add_endpoint(name, signatures.with_sparse_kernels(function), [inputs])
    # Loading a custom gradient registers it for good, and the model's weights could then never be freed.
    archive.write_out(str(folder), tf.saved_model.SaveOptions(experimental_custom_gradients=False), verbose=False)
    _forget_custom_gradients(folder / "saved_model.pb")


def _forget_custom_gradients(path: Path) -> None:
    """Ops still name the gradients that were left out, and TensorFlow would warn of those at every load."""
    saved = SavedModel.FromString(path.read_bytes())
    for function in saved.meta_graphs[0].graph_def.library.function:
        for node in function.node_def:
            if node.op == "IdentityN" and "_gradient_op_type" in node.attr:
                del node.attr["_gradient_op_type"]
    path.write_bytes(saved.SerializeToString(deterministic=True))


class _Signatures:
    def __init__(
        self, layout: Layout, form: RecordFormat, model: VideoModel, tuned: keras.Model | None, transform: Path | None
    ) -> None:
        self._layout, self._form, self._model, self._tuned = layout, form, model, tuned
        self.transform = (
            tf.saved_model.load(str(transform / "transform_fn")) if transform and model.fields.inputs else None
        )
        self._sparse = [_Sparse(layer) for each in (model, tuned) if each is not None for layer in each.lookups]

    def with_sparse_kernels(self, function: Callable[[Tensors], Tensors]) -> Callable[[Tensors], Tensors]:
        @tf.autograph.experimental.do_not_convert  # nothing branches on a tensor, and converting is slow
        def endpoint(inputs: Tensors) -> Tensors:
            with keras.StatelessScope([(each.kernel, each.dense()) for each in self._sparse]):
                return function(inputs)

        return endpoint

    def tensors(self, raw: Tensors) -> Tensors:
        return self._model.predictions(self._model(self._inputs(raw)))

    def records(self, inputs: Tensors) -> Tensors:
        ids, raw = parse_records(inputs["example_bytes"], self._layout, self._form, self._model.fields)
        outputs = self.tensors(raw) | {"video_id": ids}
        for task in tasks_of(self._model.fields):
            outputs = task.training().for_records(outputs)
        return outputs

    def added(self, signature: Signature, raw: Tensors) -> Tensors:
        return signature.graph(self._model, self._tuned, self._inputs(raw), raw)

    def _inputs(self, raw: Tensors) -> Tensors:
        inputs: Tensors = {name: raw[name] for name in ("frames", "lengths") if name in raw}
        if self.transform is None:
            return inputs
        fields = self._model.fields
        encoded = self.transform.transform_fn({name: raw[name][:, None] for name in fields.inputs})
        columns = [
            _one_hot(encoded[name][:, 0], raw[name], fields.summaries[name])
            if declared.type == "category"
            else encoded[name]
            for name, declared in sorted(fields.inputs.items())
        ]
        return inputs | {"fields": tf.concat(columns, axis=1)}


def _one_hot(ids: tf.Tensor, values: tf.Tensor, summary: FieldSummary) -> tf.Tensor:
    """`ids` are the transform's, which does not know the categories that a warm start has appended."""
    if summary.appended:
        matches = values[:, None] == tf.constant(summary.categories[-summary.appended :])
        later = len(summary.categories) - summary.appended + tf.argmax(matches, axis=1)
        ids = tf.where(tf.reduce_any(matches, axis=1), later, ids)
    return tf.one_hot(ids + 1, len(summary.categories) + 1)


class _Sparse:
    """A lookup layer's coefficients that are not zero, each with its distance from the one before.

    Only those are stored. The first call spreads them out, into a variable that is saved empty.
    """

    def __init__(self, layer: Linear) -> None:
        self.kernel, flat = layer.kernel, np.asarray(layer.coefficients()).ravel()
        gaps = np.diff(np.flatnonzero(flat), prepend=0)
        self._gaps = tf.Variable(gaps.astype(np.min_scalar_type(gaps.max(initial=0))), trainable=False)
        self._values = tf.Variable(flat[flat != 0], trainable=False)
        self._dense = tf.Variable(tf.zeros(0), trainable=False, shape=tf.TensorShape(None))
        self._ready = tf.Variable(False, trainable=False)
        layer.epsilon = 0  # what it is given from here on needs no threshold

    def dense(self) -> tf.Tensor:
        return tf.ensure_shape(tf.cond(self._ready, self._dense.read_value, self._spread), self.kernel.shape)

    def _spread(self) -> tf.Tensor:
        places = tf.cumsum(tf.cast(self._gaps, tf.int64))
        flat = tf.scatter_nd(places[:, None], self._values, [np.prod(self.kernel.shape)])
        with tf.control_dependencies([self._dense.assign(dense := tf.reshape(flat, self.kernel.shape))]):
            self._ready.assign(True)
        return dense
