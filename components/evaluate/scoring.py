"""Runs exports over the test videos, a batch at a time."""

from dataclasses import dataclass

import keras
import numpy as np

from filmgate import storage
from filmgate.metrics import Ranking, top_classes
from filmgate.records.encode import encode
from filmgate.records.layout import Layout
from filmgate.records.video import Video
from filmgate.serving import Served
from filmgate.store.index import Videos
from filmgate.store.reader import Store, in_batches
from filmgate.stored_model import WEIGHTS, StoredModel

PROBE_VIDEOS = 32


@dataclass(frozen=True)
class Scored:
    ranking: Ranking
    finite: bool


class Contestant:
    """A stored model, ready to score frames of the given layout."""

    def __init__(self, model: StoredModel, layout: Layout) -> None:
        self.model, self.served = model, Served(model)
        self._columns = slice(None) if layout == model.card.layout else layout.columns_of(model.card.layout)

    def scores(self, frames: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        return self.served.scores(frames[..., self._columns], lengths)


def score(contestants: list[Contestant], store: Store, videos: Videos) -> list[Scored]:
    """Every contestant on every video. The frames are read once."""
    rankings = [[_no_videos(len(each.model.card.vocabulary))] for each in contestants]
    finite = [True] * len(contestants)
    for batch in store.batches(videos):
        frames, labels = store.whole(batch), batch.label_ids()
        for at, contestant in enumerate(contestants):
            scores = contestant.scores(frames, batch.frames)
            finite[at] &= bool(np.isfinite(scores).all())
            rankings[at].append(Ranking.of(scores, labels))
    return [Scored(Ranking.concatenate(parts), ok) for parts, ok in zip(rankings, finite, strict=True)]


def export_difference(candidate: Contestant, store: Store, videos: Videos) -> float:
    """How far the export's signatures stray from the trained Keras model, on some real videos."""
    batch, card = next(in_batches(videos, PROBE_VIDEOS)), candidate.model.card
    frames = store.whole(batch)
    with storage.fetched(candidate.model.path(WEIGHTS)) as path:
        model = keras.models.load_model(path)
    expected = np.asarray(model.head.scores(model({"frames": frames, "lengths": batch.frames})))

    records = [encode(Video("probe", card.layout, each[:n])) for each, n in zip(frames, batch.frames, strict=True)]
    top = candidate.served.top(records)
    differences = [
        candidate.scores(frames, batch.frames) - expected,
        top["predictions"] - np.take_along_axis(expected, top["class_indexes"], axis=1),
        top["predictions"] - top_classes(expected, top["predictions"].shape[1])[1],
    ]
    return float(np.max([np.abs(each).max() for each in differences]))


def _no_videos(classes: int) -> Ranking:
    return Ranking.of(np.zeros((0, classes), np.float32), np.zeros((0, 0), np.int32))
