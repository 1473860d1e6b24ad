"""Stored models as contestants, and the check that an export is what was trained."""

from dataclasses import replace

import numpy as np

from filmgate import storage
from filmgate.config.fields import LABELS
from filmgate.data.field_types import present
from filmgate.data.fields import Fields, VideoBatch
from filmgate.data.layout import Layout
from filmgate.data.sources.records.encode import encode
from filmgate.data.store.index import Videos
from filmgate.data.store.reader import Store, in_batches
from filmgate.data.video import Value, Video, windows
from filmgate.inference.export import LoadedExport
from filmgate.metrics import top_classes
from filmgate.models import load_model
from filmgate.models.scorer import KerasScorer
from filmgate.registry.stored_model import SEGMENT_WEIGHTS, WEIGHTS, ModelCard, StoredModel

PROBE_VIDEOS = 16
PROBE_FRAMES = 512


class ExportScorer:
    """A stored model's export as a `Scorer` of frames in the given layout, which holds at least its features."""

    def __init__(self, model: StoredModel, layout: Layout) -> None:
        self.model, self.served, self.fields = model, LoadedExport(model), model.card.fields
        self._columns = slice(None) if layout == model.card.layout else layout.columns_of(model.card.layout)

    def outputs(self, clips: VideoBatch) -> dict[str, np.ndarray]:
        return self.served.outputs(replace(clips, frames=clips.frames[..., self._columns]))

    def segment_scores(self, clips: VideoBatch, segments: np.ndarray) -> np.ndarray:
        return self.served.segment_scores(replace(clips, frames=clips.frames[..., self._columns]), segments)


def export_difference(candidate: ExportScorer, store: Store, videos: Videos) -> float:
    """How far the export's signatures stray from the trained Keras models, on some real videos."""
    batch = next(in_batches(replace(videos, frames=np.minimum(videos.frames, PROBE_FRAMES)), PROBE_VIDEOS))
    clips, stored = VideoBatch(store.whole(batch), batch.frames, batch.fields), candidate.model
    tuned = stored.path(SEGMENT_WEIGHTS)
    trained = KerasScorer(load_model(stored.path(WEIGHTS)), load_model(tuned) if storage.exists(tuned) else None)
    expected = trained.outputs(clips)

    from_tensors, from_records = candidate.outputs(clips), candidate.served.top(_records(clips, stored.card))
    differences = [
        _in_spreads(name, found[name] - expected[name], stored.card.fields)
        for found in (from_tensors, from_records)
        for name in expected.keys() & found.keys()
    ]
    if LABELS in stored.card.fields.outputs:
        best, scores = from_records["predictions"], expected["scores"]
        differences.append(best - np.take_along_axis(scores, from_records["class_indexes"], axis=1))
        differences.append(best - top_classes(scores, best.shape[1])[1])
        if stored.card.layout.kind == "frame":
            segments = windows(clips.lengths)
            differences.append(candidate.segment_scores(clips, segments) - trained.segment_scores(clips, segments))
    return float(np.max([np.abs(each).max() for each in differences]))


def _in_spreads(name: str, difference: np.ndarray, fields: Fields) -> np.ndarray:
    """A number may be in any unit, and float32 rounds it in proportion to its size."""
    if name not in fields.values or fields.outputs[name].type != "numerical":
        return difference
    return difference / max(fields.summaries[name].spread, abs(fields.summaries[name].mean) / 100)


def _records(clips: VideoBatch, card: ModelCard) -> list[bytes]:
    records = []
    for at, (frames, length) in enumerate(zip(clips.frames, clips.lengths, strict=True)):
        fields: dict[str, Value] = {}
        for name, declared in card.fields.inputs.items():
            if present(clips.fields[name])[at]:
                stored = {"float": float, "int64": int, "bytes": str}[card.fields.summaries[name].stored]
                fields[declared.key or name] = stored(clips.fields[name][at])
        records.append(encode(Video("probe", card.layout, frames[:length], fields=fields)))
    return records
