"""Rated segments on the scorecard."""

from dataclasses import replace

import numpy as np

from components.evaluate.scorecard import Scorecard
from components.evaluate.segment_measures import segment_measures
from filmgate.exams import Scorer, SegmentExam, SegmentResults
from filmgate.metrics.best_segments import SUBMISSION_LIMIT, BestSegments
from filmgate.records.video import SEGMENT_FRAMES, windows


def within_cap(
    results: SegmentResults, scorer: Scorer, exam: SegmentExam, cap: int = SUBMISSION_LIMIT
) -> SegmentResults:
    """Marks the rated pairs that a submission of each class's best windows of these videos would hold."""
    if np.ceil(exam.videos.frames / SEGMENT_FRAMES).sum() <= cap:
        return results
    classes, column = np.unique(results.rated.label, return_inverse=True)
    with BestSegments(len(classes), cap) as best:
        for batch, frames in exam.batches():
            best.add(scorer.segment_scores(frames, batch.frames, windows(batch.frames))[:, classes])
        # The same window's score may differ in its last bits from one batch shape to another.
        submitted = results.rated.score >= best.cutoffs()[column] * np.float32(1 - 1e-6)
    return replace(results, rated=replace(results.rated, submitted=submitted))


def with_segments(card: Scorecard, results: SegmentResults) -> Scorecard:
    if not len(results.rated):
        return card
    measures = segment_measures(results.rated, results.hashes)
    sizes = dict.fromkeys(measures, len(np.unique(results.hashes)))
    return replace(card, measures=card.measures | measures, sizes=sizes)
