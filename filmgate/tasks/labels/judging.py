"""Scores the label head: GAP, mAP, Hit@1 and PERR as the gate resamples them, and the slices that it protects."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from markupsafe import Markup

from filmgate.config import LABELS
from filmgate.data import BUCKETS, VideoBatch, bucket_of
from filmgate.data.sources import Vocabulary
from filmgate.data.store import Videos
from filmgate.metrics import Ranking
from filmgate.metrics.bucketed import CLASS_BINS, POOLED_BINS, AveragePrecision, Mean
from filmgate.metrics.precision import by_group, log_loss
from filmgate.metrics.resampling import Metric, Scores, SliceScore
from filmgate.registry import ModelCard
from filmgate.tasks.judging import Evaluator, Scorer
from filmgate.tasks.labels import TOP_K

_BANDS = ("Head classes", "Middle classes", "Tail classes")


@dataclass(frozen=True)
class Slice:
    name: str
    classes: tuple[int, ...]


def class_slices(train_class_counts: Sequence[int] | np.ndarray, vocabulary: Vocabulary) -> list[Slice]:
    """Head, middle and tail, which each hold about a third of the training labels, then the verticals."""
    counts = np.asarray(train_class_counts, np.int64)
    order = np.argsort(-counts, kind="stable")
    before = np.cumsum(counts[order]) - counts[order]
    band = np.minimum(len(_BANDS) * before // max(counts.sum(), 1), len(_BANDS) - 1)
    slices = [Slice(name, tuple(np.sort(order[band == at]).tolist())) for at, name in enumerate(_BANDS)]
    return [each for each in slices if each.classes] + _verticals(vocabulary)


def _verticals(vocabulary: Vocabulary) -> list[Slice]:
    spellings: dict[str, str] = {}
    members: dict[str, list[int]] = {}
    for index, entity in enumerate(vocabulary.classes):
        for vertical in entity.verticals:
            members.setdefault(spellings.setdefault(vertical.casefold(), vertical), []).append(index)
    return [Slice(name, tuple(members[name])) for name in sorted(members, key=str.casefold)]


def label_scores(ranking: Ranking, hashes: np.ndarray, slices: Sequence[Slice] = ()) -> Scores:
    """The four video metrics, and GAP on each slice. `hashes` has the id hash of each of the videos."""
    if len(hashes) != len(ranking):
        raise ValueError(f"got {len(hashes)} hashes for {len(ranking)} videos")
    buckets = bucket_of(hashes)
    pairs = _Pairs(ranking, buckets)
    metrics: dict[str, Metric] = {
        "gap": pairs.pooled(np.ones(ranking.num_classes, bool)),
        "map": pairs.by_class(),
        "hit_at_one": Mean(ranking.hits[:, 0], buckets),
        "perr": Mean(ranking.perr, buckets),
    }
    return Scores(len(ranking), metrics, [pairs.of_slice(each) for each in slices])


class _Pairs:
    """Every predicted (video, class) pair, sorted once for all the metrics."""

    def __init__(self, ranking: Ranking, buckets: np.ndarray) -> None:
        order = ranking.pair_order()
        self._classes = ranking.classes.ravel()[order]
        self._scores = ranking.scores.ravel()[order]
        self._hits = ranking.hits.ravel()[order]
        self._buckets = np.repeat(buckets, ranking.classes.shape[1])[order]
        self._labels = ranking.labels
        self._label_videos = np.repeat(np.arange(len(ranking)), ranking.label_counts)
        cells = ranking.labels.astype(np.int64) * BUCKETS + buckets[self._label_videos]
        self._positives = np.bincount(cells, minlength=ranking.num_classes * BUCKETS).reshape(-1, BUCKETS)

    def pooled(self, members: np.ndarray) -> Metric:
        positives = self._positives[members].sum(axis=0, keepdims=True)
        return self._metric(members[self._classes], np.zeros(1, np.intp), positives, POOLED_BINS)

    def by_class(self) -> Metric:
        order, starts = by_group(self._classes, len(self._positives))
        return self._metric(order, starts, self._positives, CLASS_BINS)

    def of_slice(self, group: Slice) -> SliceScore:
        members = np.isin(np.arange(len(self._positives)), group.classes)
        videos = np.count_nonzero(np.bincount(self._label_videos[members[self._labels]]))
        return SliceScore(group.name, int(videos), self.pooled(members))

    def _metric(self, take: np.ndarray, starts: np.ndarray, positives: np.ndarray, bins: int) -> Metric:
        return AveragePrecision(self._scores[take], self._hits[take], self._buckets[take], starts, positives, bins)


@dataclass(frozen=True)
class LabelResults:
    ranking: Ranking
    loss: float
    """Summed over videos and classes."""
    hashes: np.ndarray

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        ranking = Ranking.concatenate([part.ranking for part in parts])
        return cls(ranking, sum(part.loss for part in parts), np.concatenate([part.hashes for part in parts]))

    def metrics(self) -> dict[str, float]:
        return {"loss": self.loss / len(self.ranking), **self.ranking.metrics()}


@dataclass(frozen=True)
class LabelEvaluator(Evaluator[LabelResults]):
    top_k: int = TOP_K

    def evaluate_batch(self, scorer: Scorer, batch: Videos, clips: VideoBatch) -> LabelResults:
        scores, labels = scorer.outputs(clips)["scores"], batch.label_ids()
        if only := self.classes.get(LABELS):
            labels = np.where((labels >= only.start) & (labels < only.stop), labels - only.start, -1)
            scores = scores[:, only.start : only.stop]
        right, (videos, places) = 1 - scores, np.nonzero(labels >= 0)
        right[videos, labels[videos, places]] = scores[videos, labels[videos, places]]
        loss = float(log_loss(right).sum(dtype=np.float64))
        return LabelResults(Ranking.of(scores, labels, self.top_k), loss, batch.resampling_hash)

    def scores(self, results: LabelResults, scorer: Scorer, card: ModelCard) -> Scores:
        vocabulary = Vocabulary(classes=self._counted(card.vocabulary.classes))
        return label_scores(results.ranking, results.hashes, class_slices(self._counted(card.class_counts), vocabulary))

    def baseline(self, results: LabelResults, card: ModelCard) -> Scores:
        return label_scores(results.ranking.with_constant(self._counted(card.class_counts)), results.hashes)

    def _counted(self, by_class: Sequence[Any]) -> Any:
        only = self.classes.get(LABELS, range(len(by_class)))
        return by_class[only.start : only.stop]

    def report(self, results: Sequence[LabelResults], candidate: Scorer, card: ModelCard) -> Markup:
        from filmgate.tasks.labels.report import class_sections

        return class_sections(card.vocabulary, *(each.ranking for each in results))
