"""What the metrics need of each video, kept small enough to hold for millions of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from filmgate.metrics.precision import RankedHits, best_first, by_group
from filmgate.metrics.top import all_finite, top_classes


@dataclass(frozen=True, eq=False)
class Ranking:
    """One model's best classes for N videos, beside the truth. Make one a batch, then concatenate."""

    classes: np.ndarray
    """[N, k], best first; -1 where a video has fewer than k."""
    scores: np.ndarray
    """[N, k]"""
    hits: np.ndarray
    """[N, k], whether the class is true."""
    perr: np.ndarray
    """[N], the true share of a video's m best classes, where it has m labels."""
    labels: np.ndarray
    """Every video's true classes, end to end."""
    label_counts: np.ndarray
    """[N]"""
    num_classes: int

    @classmethod
    def of(cls, scores: np.ndarray, labels: np.ndarray, top_k: int = 20, known: np.ndarray | None = None) -> Self:
        """Ranks [N, C] scores. `labels` is [N, L]: distinct class ids, padded with -1.

        A class whose score is not finite counts as not predicted. With [N, C] booleans `known`, only those pairs
        count: any other is neither right nor wrong, whatever its score and its label.
        """
        if known is not None:
            known = _checked_mask(known, scores)
            scores = np.where(known, scores, -np.inf)
            labels = _known_labels(labels, known)
        flat_labels, label_counts = _unpad(labels)
        return cls._of_scores(scores, flat_labels, label_counts, top_k)

    @classmethod
    def of_lists(
        cls,
        classes: Sequence[ArrayLike] | np.ndarray,
        scores: Sequence[ArrayLike] | np.ndarray,
        labels: np.ndarray,
        top_k: int = 20,
        num_classes: int | None = None,
    ) -> Self:
        """Ranks each video's list of distinct classes and their scores, of any length and in any order.

        `labels` is as for `of`. Without `num_classes`, the classes run up to the highest id that occurs.
        """
        width = max([top_k, *map(np.size, classes)])
        padded_classes = np.full((len(classes), width), -1, np.int32)
        padded_scores = np.full((len(classes), width), -np.inf)
        for video, (video_classes, video_scores) in enumerate(zip(classes, scores, strict=True)):
            count = np.size(video_classes)
            padded_classes[video, :count] = video_classes
            padded_scores[video, :count] = video_scores

        order = np.lexsort((padded_classes, -padded_scores))
        ranked_classes = np.take_along_axis(padded_classes, order, axis=1)
        ranked_scores = np.take_along_axis(padded_scores, order, axis=1)
        if num_classes is None:
            num_classes = int(max(ranked_classes.max(initial=0), labels.max(initial=0))) + 1
        flat_labels, label_counts = _unpad(labels)
        return cls._of_ranked(ranked_classes, ranked_scores, flat_labels, label_counts, top_k, num_classes)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """One ranking of the videos of all the parts, in their order."""
        if not parts:
            raise ValueError("there are no rankings to concatenate")
        return cls(
            classes=np.concatenate([part.classes for part in parts]),
            scores=np.concatenate([part.scores for part in parts]),
            hits=np.concatenate([part.hits for part in parts]),
            perr=np.concatenate([part.perr for part in parts]),
            labels=np.concatenate([part.labels for part in parts]),
            label_counts=np.concatenate([part.label_counts for part in parts]),
            num_classes=max(part.num_classes for part in parts),
        )

    def with_constant(self, scores: ArrayLike) -> Self:
        """The same videos, ranked by a model that gives every one of them these [C] scores."""
        top_k = self.classes.shape[1]
        depth = max(top_k, self.label_counts.max(initial=0))
        best_classes, best_scores = top_classes(np.asarray(scores)[None], depth)
        shape = (len(self), best_classes.size)
        best_classes = np.broadcast_to(best_classes, shape)
        best_scores = np.broadcast_to(best_scores, shape)
        return self._of_ranked(best_classes, best_scores, self.labels, self.label_counts, top_k, self.num_classes)

    def __len__(self) -> int:
        return len(self.classes)

    def label_videos(self) -> np.ndarray:
        """The video of each of `labels`."""
        return np.repeat(np.arange(len(self)), self.label_counts)

    def metrics(self) -> dict[str, float]:
        """GAP, mAP, Hit@1 and PERR. All are 0 where no video has a label."""
        if not len(self.labels):
            return {"gap": 0.0, "map": 0.0, "hit_at_one": 0.0, "perr": 0.0}
        classes, scores, hits = self._pairs()
        return {
            "gap": float(RankedHits.of(scores, hits).precision.sum() / len(self.labels)),
            "map": float(np.nanmean(self._class_ap(classes, scores, hits))),
            "hit_at_one": float(self.hits[:, 0].mean()),
            "perr": float(self.perr.mean()),
        }

    def class_positives(self) -> np.ndarray:
        """[C], the number of videos that each class is true of."""
        return np.bincount(self.labels, minlength=self.num_classes)

    def class_ap(self) -> np.ndarray:
        """[C], each class's AP, or NaN if it has no positives. The Model Garden's mAP counts those as 0."""
        return self._class_ap(*self._pairs())

    def precision_recall(self, points: int = 200) -> tuple[np.ndarray, np.ndarray]:
        """Precision and recall of the pooled pairs, at up to `points` thresholds, by rising recall."""
        _, scores, hits = self._pairs()
        ranked = RankedHits.of(scores, hits)
        _, distinct = np.unique(ranked.hits_so_far, return_index=True)
        evenly_spaced = np.linspace(0, len(distinct) - 1, min(points, len(distinct))).round().astype(int)
        steps = distinct[evenly_spaced]
        return ranked.precision[steps], ranked.hits_so_far[steps] / len(self.labels)

    def pair_order(self) -> np.ndarray:
        """Flat indices into the [N, k] arrays of every predicted (video, class) pair, best first."""
        # Padding scores -inf, so it sorts last.
        return best_first(self.scores.ravel())[: np.count_nonzero(self.classes >= 0)]

    def _pairs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The class, the score and the truth of every predicted pair, best first."""
        order = self.pair_order()
        return self.classes.ravel()[order], self.scores.ravel()[order], self.hits.ravel()[order]

    def _class_ap(self, classes: np.ndarray, scores: np.ndarray, hits: np.ndarray) -> np.ndarray:
        order, starts = by_group(classes, self.num_classes)
        return RankedHits.of(scores[order], hits[order], starts).average_precision(self.class_positives())

    @classmethod
    def _of_scores(cls, scores: np.ndarray, labels: np.ndarray, counts: np.ndarray, top_k: int) -> Self:
        """From [N, C] scores, the videos' labels end to end, and [N] how many each has."""
        if top_k < 1:
            raise ValueError(f"top_k must be at least 1, got {top_k}")
        # PERR looks as deep as a video has labels, which may be past the top k.
        classes, best = top_classes(scores, max(top_k, counts.max(initial=0)))
        classes[np.isinf(best)] = -1
        return cls._of_ranked(classes, best, labels, counts, top_k, scores.shape[1])

    @classmethod
    def _of_ranked(
        cls,
        classes: np.ndarray,
        scores: np.ndarray,
        labels: np.ndarray,
        counts: np.ndarray,
        top_k: int,
        num_classes: int,
    ) -> Self:
        """From each video's classes and scores, best first. They may run past `top_k`, for PERR."""
        if len(counts) != len(classes):
            raise ValueError(f"got scores for {len(classes)} videos, but labels for {len(counts)}")
        highest = max(labels.max(initial=0), classes.max(initial=0))
        if highest >= num_classes:
            raise ValueError(f"class ids must be below {num_classes}, got {highest}")

        # One number for each (video, class) pair, with room for the class -1.
        offsets = np.arange(len(classes)) * (num_classes + 1)
        true_pairs = np.sort(np.repeat(offsets, counts) + labels)
        predicted_pairs = offsets[:, None] + classes
        places = np.searchsorted(true_pairs, predicted_pairs)
        hits = np.append(true_pairs, -2)[places] == predicted_pairs  # a search may end past the last true pair

        within_label_count = np.arange(classes.shape[1]) < counts[:, None]
        perr_hits = hits & (scores > 0) & within_label_count
        return cls(
            classes=np.ascontiguousarray(classes[:, :top_k]),
            scores=np.ascontiguousarray(scores[:, :top_k]),
            hits=np.ascontiguousarray(hits[:, :top_k]),
            perr=perr_hits.sum(axis=1) / np.maximum(counts, 1),
            labels=labels.astype(np.int32),
            label_counts=counts.astype(np.int32),
            num_classes=num_classes,
        )


def video_metrics(
    scores: ArrayLike, labels: ArrayLike, top_k: int = 20, known: ArrayLike | None = None
) -> dict[str, float]:
    """`gap`, `map`, `hit_at_one` and `perr` of N × C scores, against N × C labels that are 0 or 1.

    With N × C booleans `known`, only those pairs count, and a video with none of them is left out.
    """
    scores = np.asarray(scores)
    labels = np.asarray(labels)
    if scores.ndim != 2 or scores.shape != labels.shape or not scores.size:
        raise ValueError(
            f"scores and labels must share one non-empty shape [videos, classes], got {scores.shape} and {labels.shape}"
        )
    if known is None:
        _require_finite_scores(scores)
    else:
        known = _checked_mask(known, scores)
        _require_finite_scores(np.where(known, scores, 0))
        labelled = known.any(axis=1)
        scores = np.where(known, scores, -np.inf)[labelled]
        labels = np.where(known, labels, 0)[labelled]

    videos, classes = np.divmod(np.flatnonzero(labels.astype(bool, copy=False)), labels.shape[1])
    wrong_values = np.setdiff1d(labels[videos, classes], [1])
    if len(wrong_values):
        raise ValueError(f"labels must be 0 or 1, got {wrong_values[0]}")
    label_counts = np.bincount(videos, minlength=len(scores))
    return Ranking._of_scores(scores, classes, label_counts, top_k).metrics()


def _require_finite_scores(scores: np.ndarray) -> None:
    if not all_finite(scores):
        video, column = np.argwhere(~np.isfinite(scores))[0]
        raise ValueError(f"scores must be finite, got {scores[video, column]} at [{video}, {column}]")


def _checked_mask(known: ArrayLike, scores: np.ndarray) -> np.ndarray:
    known = np.asarray(known, bool)
    if known.shape != scores.shape:
        raise ValueError(f"known must have the shape of the scores, {scores.shape}, got {known.shape}")
    return known


def _known_labels(labels: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Padded class ids [N, L], with -1 in place of those that are not `known` [N, C]."""
    if len(labels) != len(known):
        raise ValueError(f"got scores for {len(known)} videos, but labels for {len(labels)}")
    _require_class_ids(labels)
    in_range = (labels >= 0) & (labels < known.shape[1])
    columns = np.where(in_range, labels, 0).astype(np.intp)
    is_unknown = in_range & ~np.take_along_axis(known, columns, axis=1)
    return np.where(is_unknown, -1, labels.astype(np.int64))


def _unpad(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From padded class ids [N, L], the ids end to end, and [N] how many each video has."""
    _require_class_ids(labels)
    is_label = labels >= 0
    return labels[is_label].astype(np.int64), is_label.sum(axis=1)


def _require_class_ids(labels: np.ndarray) -> None:
    if labels.ndim != 2 or (labels.size and labels.dtype.kind not in "iu"):
        raise ValueError(f"labels must be class ids of shape [videos, L], got {labels.dtype} {labels.shape}")
