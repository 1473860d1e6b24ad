"""Scores the label head: its metrics as the gate resamples them, and the slices that it protects."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from markupsafe import Markup

from filmgate.config import LABELS
from filmgate.data import BUCKETS, VideoBatch, bucket_of
from filmgate.data.store import Videos, in_batches
from filmgate.data.vocabulary import Vocabulary
from filmgate.metrics import Ranking
from filmgate.metrics.bucketed import CLASS_BINS, POOLED_BINS, AveragePrecision, Mean
from filmgate.metrics.full_ranking import Block, FullRankingPrecision
from filmgate.metrics.precision import by_group, log_loss
from filmgate.metrics.resampling import Metric, Scores, SliceScore
from filmgate.registry import ModelCard, StoredModel
from filmgate.registry.thresholds import OutputThresholds
from filmgate.tasks.judging import Evaluator, Review, Scorer, Thumbnails
from filmgate.tasks.labels import TOP_K

KEPT_SCORES = 1 << 25
"""The most scores that a model's results hold for `map_all`. Past that, it takes a second pass over the videos."""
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
    true_scores: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))
    """The score of each of `ranking.labels`."""
    blocks: Sequence[Block] = ()
    """Every other score, batch by batch, if there was room for them all."""

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(
            Ranking.concatenate([part.ranking for part in parts]),
            sum(part.loss for part in parts),
            np.concatenate([part.hashes for part in parts]),
            np.concatenate([part.true_scores for part in parts]),
            [block for part in parts for block in part.blocks],
        )

    def metrics(self) -> dict[str, float]:
        metrics = {"loss": self.loss / len(self.ranking), **self.ranking.metrics()}
        return metrics | ({"map_all": self.full_ranking(self.blocks).value} if self.blocks else {})

    def full_ranking(self, blocks: Iterable[Block]) -> Metric:
        ranking = self.ranking
        buckets = np.repeat(bucket_of(self.hashes), ranking.label_counts)
        return FullRankingPrecision(ranking.labels, self.true_scores, buckets, ranking.num_classes, blocks)


@dataclass(frozen=True)
class LabelEvaluator(Evaluator[LabelResults]):
    top_k: int = TOP_K
    all_videos: int | None = None
    """How many videos all the workers score together. Without it, no scores are kept."""

    def evaluate_batch(self, scorer: Scorer, batch: Videos, clips: VideoBatch) -> LabelResults:
        all_scores = scorer.outputs(clips)["scores"]
        counted = self.classes.get(LABELS, range(all_scores.shape[1]))
        scores = all_scores[:, counted.start : counted.stop]
        labels, known = self._truth(batch, counted)
        ranking = Ranking.of(scores, labels, self.top_k, known)
        true_pairs = (np.repeat(np.arange(len(ranking)), ranking.label_counts), ranking.labels)

        chance_of_truth = 1 - scores
        chance_of_truth[true_pairs] = scores[true_pairs]
        losses = log_loss(chance_of_truth)
        if known is not None:
            losses *= known  # not an assignment, so that a score of NaN still shows in the loss

        hashes = batch.resampling_hash
        blocks = []
        if self.all_videos is not None and self.all_videos * ranking.num_classes <= KEPT_SCORES:
            false_scores = scores.copy() if known is None else np.where(known, scores, np.float32(-1))
            false_scores[true_pairs] = -1
            blocks.append((false_scores, bucket_of(hashes)))
        return LabelResults(ranking, float(losses.sum(dtype=np.float64)), hashes, scores[true_pairs], blocks)

    def _truth(self, videos: Videos, counted: range) -> tuple[np.ndarray, np.ndarray | None]:
        """Among the counted classes: the videos' padded class ids, and the mask of known pairs unless all are."""
        labels = videos.label_ids()
        if LABELS in self.classes:
            labels = np.where((labels >= counted.start) & (labels < counted.stop), labels - counted.start, -1)
        if videos.all_known:
            return labels, None
        return labels, videos.known(counted.stop)[:, counted.start :]

    def scores(self, results: LabelResults, scorer: Scorer, card: ModelCard) -> Scores:
        vocabulary = Vocabulary(classes=self._counted(card.vocabulary.classes))
        slices = class_slices(self._counted(card.class_counts), vocabulary)
        scores, keeping = label_scores(results.ranking, results.hashes, slices), replace(self, all_videos=0)
        again = (block for batch in self.batches() for block in keeping.evaluate_batch(scorer, *batch).blocks)
        return replace(scores, metrics=scores.metrics | {"map_all": results.full_ranking(results.blocks or again)})

    def baseline(self, results: LabelResults, card: ModelCard) -> Scores:
        frequencies = np.array(self._counted(card.class_counts), np.float64)
        if self.videos.all_known:
            ranking = results.ranking.with_constant(frequencies)
            known_videos = np.full(len(frequencies), len(ranking))
        else:
            counted = self.classes.get(LABELS, range(len(frequencies)))
            ranking, known_videos = self._ranked_where_known(frequencies, counted)

        # Where every video ties, a class's AP is its share of the videos for which it is known.
        owners = np.repeat(np.arange(len(ranking)), ranking.label_counts)
        shares = np.bincount(owners, len(ranking) / known_videos[ranking.labels], len(ranking))
        tied = Mean(shares / max(1, np.count_nonzero(ranking.class_positives())), bucket_of(results.hashes))
        scores = label_scores(ranking, results.hashes)
        return replace(scores, metrics=scores.metrics | {"map_all": tied})

    def _ranked_where_known(self, scores: np.ndarray, counted: range) -> tuple[Ranking, np.ndarray]:
        """The ranking of a model that gives every video these [classes] scores, and each class's known videos."""
        rankings = []
        known_videos = np.zeros(len(scores), np.int64)
        for batch in in_batches(self.videos):
            labels, known = self._truth(batch, counted)
            rankings.append(Ranking.of(np.tile(scores, (len(batch), 1)), labels, self.top_k, known))
            known_videos += len(batch) if known is None else known.sum(axis=0)
        return Ranking.concatenate(rankings), known_videos

    def _counted(self, by_class: Sequence[Any]) -> Any:
        only = self.classes.get(LABELS, range(len(by_class)))
        return by_class[only.start : only.stop]

    def report(self, results: Sequence[LabelResults], candidate: Scorer, card: ModelCard) -> Markup:
        from filmgate.tasks.labels.report import class_sections

        return class_sections(card.vocabulary, *(each.ranking for each in results))

    def review(
        self, results: Sequence[LabelResults], candidate: Scorer, model: StoredModel, thumbnails: Thumbnails
    ) -> Review:
        from filmgate.tasks.labels.review import label_review

        return label_review(self, results, candidate, model, thumbnails)

    def thresholds(self, scorer: Scorer, precision: float | None) -> dict[str, OutputThresholds]:
        from filmgate.tasks.labels.tagging import label_thresholds

        return label_thresholds(replace(self, all_videos=None).evaluate([scorer])[0].ranking, precision)
