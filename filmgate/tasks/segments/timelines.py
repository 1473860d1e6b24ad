"""A few rated test videos, second by second: what the candidate says beside what the raters said."""

from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from filmgate.data import VideoBatch
from filmgate.data.store import DatasetReader, Videos
from filmgate.data.vocabulary import Vocabulary
from filmgate.tasks.judging import Scorer
from filmgate.tasks.report import render
from filmgate.tasks.segments.judging import segment_scores, windows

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


def timeline_section(data: DatasetReader, rated: Videos, scorer: Scorer, vocabulary: Vocabulary) -> Markup:
    """The videos are chosen by id hash, and so not for how well they came out."""
    chosen, drawn = rated.sample(VIDEOS), []
    for video in (chosen[at : at + 1] for at in range(len(chosen))):
        (ratings, _), segments = data.ratings.of(video), windows(video.frames)
        scores = segment_scores(scorer, VideoBatch(data.frames.whole(video), video.frames, video.fields), segments)
        tracks = [
            Track(
                vocabulary.name(label),
                _spans(segments[:, 1], segments[:, 2], scores[:, label]),
                _spans(*(column[ratings.label == label] for column in (ratings.start, ratings.length, ratings.score))),
            )
            for label in np.unique(ratings.label)[:CLASSES]
        ]
        drawn.append(Timeline(data.ids(video)[0], int(video.frames[0]), tracks))
    return render(__package__, "timelines.html", timelines=drawn)


def _spans(*columns: np.ndarray) -> list[Span]:
    return [Span(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]
