"""A few rated test videos, second by second: what the candidate says beside what the raters said."""

from dataclasses import dataclass

import numpy as np

from filmgate import storage
from filmgate.data.fields import VideoBatch
from filmgate.data.sources.vocabulary import Vocabulary
from filmgate.data.store.arrow import read_table
from filmgate.data.store.part import FACTS
from filmgate.data.store.reader import Parts
from filmgate.data.video import windows
from filmgate.tasks import Scorer, SegmentEvaluator

VIDEOS = 4
CLASSES = 3


@dataclass(frozen=True)
class Span:
    start: int
    length: int
    value: float


@dataclass(frozen=True)
class Track:
    name: str
    predictions: list[Span]
    ratings: list[Span]


@dataclass(frozen=True)
class Timeline:
    video_id: str
    frames: int
    tracks: list[Track]


def timelines(evaluator: SegmentEvaluator, scorer: Scorer, parts: Parts, vocabulary: Vocabulary) -> list[Timeline]:
    """The videos are chosen by id hash, and so not for how well they came out."""
    chosen, drawn = evaluator.videos.sample(VIDEOS), []
    for video in (chosen[at : at + 1] for at in range(len(chosen))):
        (ratings, _), segments = evaluator.ratings.of(video), windows(video.frames)
        scores = scorer.segment_scores(VideoBatch(evaluator.store.whole(video), video.frames, video.fields), segments)
        tracks = [
            Track(
                vocabulary.name(label),
                _spans(segments[:, 1], segments[:, 2], scores[:, label]),
                _spans(*(column[ratings.label == label] for column in (ratings.start, ratings.length, ratings.score))),
            )
            for label in np.unique(ratings.label)[:CLASSES]
        ]
        facts = read_table(storage.join(parts.root, parts.names[video.part[0]], FACTS))
        drawn.append(Timeline(facts["id"][video.row[0]].as_py(), int(video.frames[0]), tracks))
    return drawn


def _spans(*columns: np.ndarray) -> list[Span]:
    return [Span(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]
