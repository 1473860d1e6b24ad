"""A few rated test videos, second by second: what the candidate says beside what the raters said."""

from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from filmgate.data import VideoBatch
from filmgate.data.store import DatasetReader, Videos
from filmgate.data.vocabulary import Vocabulary
from filmgate.tasks.judging import Scorer
from filmgate.tasks.report import render
from filmgate.tasks.segments.judging import segment_scores, windows_of

SHOWN_VIDEOS = 4
SHOWN_CLASSES = 3


@dataclass(frozen=True)
class TimelineBar:
    """A score or a rating, over some frames."""

    start: int
    length: int
    value: float


@dataclass(frozen=True)
class ClassTrack:
    """One class over the length of one video."""

    name: str
    predictions: list[TimelineBar]
    ratings: list[TimelineBar]


@dataclass(frozen=True)
class RatedTimeline:
    """One video, with a track for each of the first few classes that it was rated for."""

    video_id: str
    path: str
    frames: int
    tracks: list[ClassTrack]


def timeline_section(data: DatasetReader, rated: Videos, scorer: Scorer, vocabulary: Vocabulary) -> Markup:
    """The report's section, as HTML. Its videos are chosen by id hash, and so not for how well they came out."""
    chosen = rated.sample(SHOWN_VIDEOS)
    timelines = [_timeline(data, chosen[place : place + 1], scorer, vocabulary) for place in range(len(chosen))]
    return render(__package__, "timelines.html", timelines=timelines)


def _timeline(data: DatasetReader, video: Videos, scorer: Scorer, vocabulary: Vocabulary) -> RatedTimeline:
    ratings, _ = data.ratings.of(video)
    windows = windows_of(video.frames)
    scores = segment_scores(scorer, VideoBatch(data.frames.whole(video), video.frames, video.fields), windows)
    tracks = []
    for label in np.unique(ratings.label)[:SHOWN_CLASSES]:
        of_class = ratings.label == label
        predicted = _bars(windows[:, 1], windows[:, 2], scores[:, label])
        rated = _bars(ratings.start[of_class], ratings.length[of_class], ratings.score[of_class])
        tracks.append(ClassTrack(vocabulary.name(label), predicted, rated))
    return RatedTimeline(data.ids(video)[0], data.paths(video)[0], int(video.frames[0]), tracks)


def _bars(starts: np.ndarray, lengths: np.ndarray, values: np.ndarray) -> list[TimelineBar]:
    rows = zip(starts.tolist(), lengths.tolist(), values.tolist(), strict=True)
    return [TimelineBar(start, length, value) for start, length, value in rows]
