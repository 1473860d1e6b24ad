"""The cap of MAP@100000, applied to rated segments."""

from dataclasses import replace

import numpy as np

from filmgate.data.video import SEGMENT_FRAMES, windows
from filmgate.tasks import Scorer, SegmentEvaluator, SegmentResults
from filmgate.tasks.segments.best import SUBMISSION_LIMIT, BestSegments


def within_cap(
    results: SegmentResults, scorer: Scorer, evaluator: SegmentEvaluator, cap: int = SUBMISSION_LIMIT
) -> SegmentResults:
    """Marks the rated pairs that a submission of each class's best windows of these videos would hold."""
    if np.ceil(evaluator.videos.frames / SEGMENT_FRAMES).sum() <= cap:
        return results
    classes, column = np.unique(results.rated.label, return_inverse=True)
    with BestSegments(len(classes), cap) as best:
        for batch, clips in evaluator.batches():
            best.add(scorer.segment_scores(clips, windows(batch.frames))[:, classes])
        # The same window's score may differ in its last bits from one batch shape to another.
        submitted = results.rated.score >= best.cutoffs()[column] * np.float32(1 - 1e-6)
    return replace(results, rated=replace(results.rated, submitted=submitted))
