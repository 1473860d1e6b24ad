"""Scores by which to doubt labels. They must not come from a model that has learnt those very labels by heart."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from filmgate import storage
from filmgate.data.store import DatasetReader, Store, Videos
from filmgate.data.store.arrow import read_table
from filmgate.data.store.index import VIDEOS
from filmgate.metrics import Ranking
from filmgate.metrics.thresholds import fit_calibration
from filmgate.tasks.judging import Scorer
from filmgate.tasks.labels import TOP_K
from filmgate.tasks.labels.judging import LabelEvaluator, label_matrix
from filmgate.tasks.labels.mistakes import Mistakes
from filmgate.tasks.labels.tagging import BestClasses

PROBE_VIDEOS = 5000
"""Up to so many training videos, a model is taken to have memorised them, and a probe scores them in its place."""
SUSPECT_VIDEOS = 50_000
SUSPECT_FRAMES = 1_000_000
"""The most training videos, and about the most frames, that the model itself scores."""
FOLDS = 20
LEAST_GROUPS = 3
"""With fewer groups, too little would be left to learn from, so each video is a group of its own."""
PENALTIES = (0.1, 0.3, 1, 3, 10)
"""The ridge penalties to choose from, for features whose mean squared length is 1."""
_CLASSES_TO_CHOOSE_BY = 32
_LOGIT_SCALE = 8
"""About how many logits lie between a ridge regression's 0 and its 1. Calibration starts from there."""


@dataclass(frozen=True)
class SearchedVideos:
    """The videos in which wrong labels are sought, with their scores."""

    videos: Videos
    mistakes: Mistakes
    out_of_fold: bool


def search(evaluator: LabelEvaluator, candidate: Scorer, num_classes: int) -> SearchedVideos:
    """Scores a small dataset's videos of every split out of fold, or a sample of a large one's with the candidate."""
    data = evaluator.data
    train = data.videos("train").labelled()
    if len(train) <= PROBE_VIDEOS and data.frames.width:
        videos = Videos.of(read_table(storage.join(data.folder, VIDEOS))).labelled().sample(PROBE_VIDEOS)
        return SearchedVideos(videos, _probe_mistakes(data, videos, num_classes), out_of_fold=True)

    within_frame_limit = max(1, int(SUSPECT_FRAMES / train.frames.mean()))
    sample = train.sample(min(SUSPECT_VIDEOS, within_frame_limit))
    (results,) = replace(evaluator, videos=sample, all_videos=None).evaluate([candidate])
    return SearchedVideos(sample, Mistakes(results.ranking, results.true_scores), out_of_fold=False)


def _probe_mistakes(data: DatasetReader, videos: Videos, num_classes: int) -> Mistakes:
    store = Store(data.parts, means=True)
    means = np.concatenate([store.whole(batch)[:, 0] for batch in store.batches(store.view(videos))])
    return out_of_fold_mistakes(means, label_matrix(videos, num_classes), videos.known(num_classes), videos.group)


def out_of_fold_mistakes(features: np.ndarray, truth: np.ndarray, known: np.ndarray, groups: np.ndarray) -> Mistakes:
    """The mistakes of a linear probe that scores each video without having seen its group.

    `features` is [videos, width], and `truth` and `known` are [videos, classes] booleans.
    """
    folds = _folds(groups)
    positives = truth.sum(axis=0)
    judged = known.copy()
    for rows in folds:  # a class that only this fold has cannot be learnt from the others
        judged[rows] &= truth[rows].sum(axis=0) < positives

    present = np.flatnonzero(positives)
    frequencies = (positives[present] / known[:, present].sum(axis=0)).astype(np.float32)
    targets = np.where(known[:, present], truth[:, present] - frequencies, np.float32(0))
    ridge = _Ridge(features, folds)
    commonest = targets[:, np.argsort(-positives[present], kind="stable")[:_CLASSES_TO_CHOOSE_BY]]
    penalty = min(PENALTIES, key=lambda value: np.square(ridge.residuals(commonest, value)).sum())
    logits = np.zeros(truth.shape, np.float32)
    logits[:, present] = _LOGIT_SCALE * (frequencies + targets - ridge.residuals(targets, penalty) - 0.5)

    labels = _padded_ids(truth)
    best = BestClasses.of(Ranking.of(expit(logits), labels, TOP_K, judged))
    slope, offsets = fit_calibration(best.pairs(best.counted, positives))
    scores = expit(slope * logits + offsets.mean()).astype(np.float32)
    ranking = Ranking.of(scores, labels, TOP_K, judged)
    return Mistakes(ranking, scores[ranking.label_videos(), ranking.labels])


def _folds(groups: np.ndarray) -> list[np.ndarray]:
    """The rows of each fold. A group is never divided."""
    distinct, numbers = np.unique(groups, return_inverse=True)
    if len(distinct) < LEAST_GROUPS:
        numbers = np.arange(len(groups))
    fold_of = numbers % FOLDS
    return [np.flatnonzero(fold_of == fold) for fold in np.unique(fold_of)]


def _padded_ids(truth: np.ndarray) -> np.ndarray:
    """[videos, most labels] class ids, padded with -1, from [videos, classes] booleans."""
    counts = truth.sum(axis=1)
    ids = np.full((len(truth), counts.max(initial=0)), -1)
    ids[np.arange(ids.shape[1]) < counts[:, None]] = np.nonzero(truth)[1]
    return ids


class _Ridge:
    """Ridge regression that leaves each fold out in turn, for the cost of one decomposition.

    With the hat matrix H and the residuals r of the fit on all rows, those of a fold f left out are (I − H_ff)⁻¹ r_f.
    """

    def __init__(self, features: np.ndarray, folds: list[np.ndarray]) -> None:
        centred = features - features.mean(axis=0, dtype=np.float64)
        scale = np.sqrt(np.square(centred).sum(axis=1).mean()) or 1
        self._basis, singular_values, _ = np.linalg.svd((centred / scale).astype(np.float32), full_matrices=False)
        self._variances = np.square(singular_values)
        self._folds = folds

    def residuals(self, targets: np.ndarray, penalty: float) -> np.ndarray:
        """Centred `targets` [videos, n] less their predictions from the other folds."""
        shrunk = self._basis * (self._variances / (self._variances + penalty))
        residuals = targets - shrunk @ (self._basis.T @ targets)
        for rows in self._folds:
            hat = shrunk[rows] @ self._basis[rows].T
            residuals[rows] = np.linalg.solve(np.eye(len(rows), dtype=np.float32) - hat, residuals[rows])
        return residuals
