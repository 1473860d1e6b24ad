"""Scores by which to doubt labels. They must not come from a model that has learnt those very labels by heart."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from filmgate import storage
from filmgate.data.store import DatasetReader, Store, Videos
from filmgate.data.store.arrow import read_table
from filmgate.data.store.index import VIDEOS
from filmgate.metrics import Ranking
from filmgate.metrics.linear import Ridge, Targets, fold_numbers
from filmgate.metrics.thresholds import fit_calibration
from filmgate.tasks.judging import Scorer
from filmgate.tasks.labels import TOP_K
from filmgate.tasks.labels.judging import LabelEvaluator, label_matrix
from filmgate.tasks.labels.mistakes import Mistakes
from filmgate.tasks.labels.tagging import BestClasses
from filmgate.tasks.probe import MOST_VIDEOS, choose_reading, scaled_summaries, summaries_of

PROBE_VIDEOS = 5000
"""Up to so many training videos, a model is taken to have memorised them, and a probe scores them in its place."""
SUSPECT_VIDEOS = 50_000
SUSPECT_FRAMES = 1_000_000
"""The most training videos, and about the most frames, that the model itself scores."""
FOLDS = 20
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
    return SearchedVideos(sample, _model_mistakes(replace(evaluator, videos=sample), candidate), out_of_fold=False)


def _model_mistakes(evaluator: LabelEvaluator, model: Scorer) -> Mistakes:
    """They need only the ranking, and not the loss that `evaluator.evaluate` would add."""
    rankings = []
    true_scores = []
    for batch, clips in evaluator.batches():
        scores = model.outputs(clips)["scores"]
        known = None if batch.all_known else batch.known(scores.shape[1])
        ranking = Ranking.of(scores, batch.label_ids(), TOP_K, known)
        rankings.append(ranking)
        true_scores.append(scores[ranking.label_videos(), ranking.labels])
    return Mistakes(Ranking.concatenate(rankings), np.concatenate(true_scores))


def _probe_mistakes(data: DatasetReader, videos: Videos, num_classes: int) -> Mistakes:
    """The probe reads as much of each video's summary as helps it, so it doubts no label for lack of seeing motion."""
    targets = Targets(label_matrix(videos, num_classes), videos.known(num_classes))
    layout = data.parts.layout
    if layout.kind == "frame" and len(videos) <= MOST_VIDEOS:
        summaries = summaries_of((clips for _, clips in LabelEvaluator(data, videos).batches()), layout.widths)
        _, centre, scale = choose_reading(summaries, targets, fold_numbers(videos.group, FOLDS), layout.widths)
        features = scaled_summaries(summaries, centre, scale)
    else:
        store = Store(data.parts, means=True)
        features = np.concatenate([store.whole(batch)[:, 0] for batch in store.batches(store.view(videos))])
    return out_of_fold_mistakes(features, targets.values, targets.known, videos.group)


def out_of_fold_mistakes(features: np.ndarray, truth: np.ndarray, known: np.ndarray, groups: np.ndarray) -> Mistakes:
    """The mistakes of a linear probe that scores each video without having seen its group.

    `features` is [videos, width], and `truth` and `known` are [videos, classes] booleans.
    """
    folds = fold_numbers(groups, FOLDS)
    positives = truth.sum(axis=0)
    judged = known.copy()
    for fold in np.unique(folds):  # a class that only this fold has cannot be learnt from the others
        judged[folds == fold] &= truth[folds == fold].sum(axis=0) < positives

    present = np.flatnonzero(positives)
    targets = Targets(truth[:, present], known[:, present])
    ridge = Ridge(features, folds)
    penalty, _ = ridge.best_penalty(targets)
    centred = targets.centred()
    logits = np.zeros(truth.shape, np.float32)
    logits[:, present] = _LOGIT_SCALE * (targets.means + centred - ridge.residuals(centred, penalty) - 0.5)

    labels = _padded_ids(truth)
    best = BestClasses.of(Ranking.of(expit(logits), labels, TOP_K, judged))
    slope, offsets = fit_calibration(best.pairs(best.counted, positives))
    scores = expit(slope * logits + offsets.mean()).astype(np.float32)
    ranking = Ranking.of(scores, labels, TOP_K, judged)
    return Mistakes(ranking, scores[ranking.label_videos(), ranking.labels])


def _padded_ids(truth: np.ndarray) -> np.ndarray:
    """[videos, most labels] class ids, padded with -1, from [videos, classes] booleans."""
    counts = truth.sum(axis=1)
    ids = np.full((len(truth), counts.max(initial=0)), -1)
    ids[np.arange(ids.shape[1]) < counts[:, None]] = np.nonzero(truth)[1]
    return ids
