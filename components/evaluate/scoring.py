"""Stored models as contestants, and the check that an export is what was trained."""

import numpy as np

from filmgate import storage
from filmgate.metrics import top_classes
from filmgate.models import load_model
from filmgate.models.scorer import KerasScorer
from filmgate.records.encode import encode
from filmgate.records.layout import Layout
from filmgate.records.video import Video, windows
from filmgate.serving import Served
from filmgate.store.index import Videos
from filmgate.store.reader import Store, in_batches
from filmgate.stored_model import SEGMENT_WEIGHTS, WEIGHTS, StoredModel

PROBE_VIDEOS = 16


class Contestant:
    """A stored model's export as a `Scorer` of frames in the given layout, which holds at least its features."""

    def __init__(self, model: StoredModel, layout: Layout) -> None:
        self.model, self.served = model, Served(model)
        self._columns = slice(None) if layout == model.card.layout else layout.columns_of(model.card.layout)

    def scores(self, frames: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        return self.served.scores(frames[..., self._columns], lengths)

    def segment_scores(self, frames: np.ndarray, lengths: np.ndarray, segments: np.ndarray) -> np.ndarray:
        return self.served.segment_scores(frames[..., self._columns], lengths, segments)


def export_difference(candidate: Contestant, store: Store, videos: Videos) -> float:
    """How far the export's signatures stray from the trained Keras models, on some real videos."""
    batch, stored = next(in_batches(videos, PROBE_VIDEOS)), candidate.model
    frames, lengths, layout = store.whole(batch), batch.frames, stored.card.layout
    tuned = stored.path(SEGMENT_WEIGHTS)
    trained = KerasScorer(load_model(stored.path(WEIGHTS)), load_model(tuned) if storage.exists(tuned) else None)
    expected = trained.scores(frames, lengths)

    top = candidate.served.top([encode(Video("probe", layout, x[:n])) for x, n in zip(frames, lengths, strict=True)])
    differences = [
        candidate.scores(frames, lengths) - expected,
        top["predictions"] - np.take_along_axis(expected, top["class_indexes"], axis=1),
        top["predictions"] - top_classes(expected, top["predictions"].shape[1])[1],
    ]
    if layout.kind == "frame":
        arguments = frames, lengths, windows(lengths)
        differences.append(candidate.segment_scores(*arguments) - trained.segment_scores(*arguments))
    return float(np.max([np.abs(each).max() for each in differences]))
