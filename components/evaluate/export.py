"""The trained model as a float32 SavedModel that takes raw values."""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from filmgate import storage
from filmgate.config.data import RecordFormat
from filmgate.errors import Refusal
from filmgate.manifests import Dataset, Snapshot, Training
from filmgate.models import SegmentModel, VideoModel
from filmgate.models.inputs import dequantized
from filmgate.records.decode import ID_KEYS
from filmgate.records.layout import Layout
from filmgate.registry import Registry
from filmgate.serving import RECORDS, SEGMENTS, TENSORS
from filmgate.store.index import Videos
from filmgate.stored_model import CONFIG, EXPORT, SEEN, SEGMENT_WEIGHTS, WEIGHTS, ModelCard, StoredModel
from filmgate.versioned import MANIFEST

TOP_K = 20


def store_model(model: StoredModel, name: str, snapshot: Snapshot, dataset: Dataset, training: Training) -> None:
    card = ModelCard(
        fingerprint=name,
        architecture=training.architecture,
        parameters=training.parameters,
        records=snapshot.config.data.records,
        vocabulary=snapshot.vocabulary,
        **{key: value for key, value in dataset if key in ModelCard.model_fields.keys() - {"fingerprint", "format"}},
    )
    index = snapshot.folder("datasets", dataset.fingerprint)
    seen = [Videos.read(index, "train").hash, Videos.read(index, "validate").hash]
    if training.parent:
        seen.append(Registry(snapshot.registry).model(training.parent).seen())
    with storage.staged(model.folder) as folder:
        folder.mkdir()
        models = []
        for phase, file in ((training.labels, WEIGHTS), (training.segments, SEGMENT_WEIGHTS)):
            if phase:
                trained = snapshot.folder("training", training.fingerprint, phase.weights)
                if not storage.exists(trained):
                    raise Refusal(f"No checkpoint to evaluate: expected {trained}. Remove its folder to train again.")
                storage.copy(trained, str(folder / file))
                models.append(keras.models.load_model(folder / file))
        export(folder / EXPORT, dataset.layout, card.records, *models)
        np.save(folder / SEEN, np.unique(np.concatenate(seen)))
        (folder / CONFIG).write_text(snapshot.config.model_dump_json(indent=2), encoding="utf-8")
        (folder / MANIFEST).write_bytes(card.encode())


def export(
    folder: Path, layout: Layout, form: RecordFormat, model: VideoModel, tuned: SegmentModel | None = None
) -> None:
    def from_tensors(frames: tf.Tensor, lengths: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"scores": model.head.scores(model({"frames": frames, "lengths": lengths}))}

    def from_records(example_bytes: tf.Tensor) -> dict[str, tf.Tensor]:
        ids, frames, lengths = _parse(example_bytes, layout, form)
        best = tf.math.top_k(from_tensors(frames, lengths)["scores"], min(TOP_K, model.classes))
        return {"video_id": ids, "class_indexes": best.indices, "predictions": best.values}

    def from_segments(frames: tf.Tensor, lengths: tf.Tensor, segments: tf.Tensor) -> dict[str, tf.Tensor]:
        videos, starts, sizes = tf.unstack(segments, axis=1)
        times = tf.minimum(starts[:, None] + tf.range(tf.reduce_max(sizes)), tf.shape(frames)[1] - 1)
        rows = tf.gather(tf.reshape(frames, (-1, layout.width)), videos[:, None] * tf.shape(frames)[1] + times)
        inputs = {"frames": rows, "lengths": sizes}
        if tuned is None:
            return from_tensors(**inputs)
        context = tf.gather(model({"frames": frames, "lengths": lengths}), videos)
        return {"scores": model.head.scores(tuned(inputs | {"context": context}))}

    archive = keras.export.ExportArchive()
    for each in filter(None, (model, tuned)):
        archive.track(each)
    archive.add_endpoint(RECORDS, from_records, [tf.TensorSpec((None,), tf.string, "example_bytes")])
    padded = [
        tf.TensorSpec((None, None, layout.width), layout.dtype, "frames"),
        tf.TensorSpec((None,), tf.int32, "lengths"),
    ]
    archive.add_endpoint(TENSORS, from_tensors, padded)
    if layout.kind == "frame":
        archive.add_endpoint(SEGMENTS, from_segments, [*padded, tf.TensorSpec((None, 3), tf.int32, "segments")])
    archive.write_out(str(folder), verbose=False)


def _parse(records: tf.Tensor, layout: Layout, form: RecordFormat) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Ids, frames and lengths, as `filmgate.records.decode` reads them."""
    id_keys = (form.id_key,) if form.id_key else ID_KEYS
    in_context = {key: tf.io.FixedLenFeature((), tf.string, "") for key in id_keys}
    if layout.kind == "video":
        in_context |= {each.name: tf.io.FixedLenFeature((1, each.width), tf.float32) for each in layout.features}
        context = tf.io.parse_example(records, in_context)
        frames = tf.concat([context[each.name] for each in layout.features], axis=-1)
        lengths = tf.ones_like(records, tf.int32)
    else:
        in_lists = {
            each.name: tf.io.FixedLenSequenceFeature(
                *(((), tf.string) if each.quantized else ((each.width,), tf.float32))
            )
            for each in layout.features
        }
        context, lists, counts = tf.io.parse_sequence_example(records, in_context, in_lists)
        lengths = tf.cast(tf.reduce_min(list(counts.values()), axis=0), tf.int32)
        columns = []
        for each in layout.features:
            values = lists[each.name][:, : tf.reduce_max(lengths)]
            if each.quantized:
                values = tf.io.decode_raw(values, tf.uint8, fixed_length=each.width)
            columns.append(values if layout.dtype == "uint8" else dequantized(values))
        frames = tf.concat(columns, axis=-1)
    first, last = context[id_keys[0]], context[id_keys[-1]]
    return tf.where(first != "", first, last), frames, lengths
