"""Annotations: statements about videos, one a row. Every kind of label is one of these."""

from collections.abc import Iterable
from typing import NamedTuple

import pyarrow as pa

from filmgate.config.outputs import LABELS

Label = int | str
"""A class, by its id or by its name."""


class Annotation(NamedTuple):
    """Says that a class is present, or absent, in a whole video or from `start` to `end` seconds."""

    label: Label
    start: float | None = None
    end: float | None = None
    """An instant ends where it starts."""
    present: bool = True
    rating: float | None = None
    """Of a rated segment, its score from 0 to 1. A rating says nothing of the rest of the video."""
    output: str = LABELS
    """The model's output that it is the truth for: the labels, or one of events."""
    source: str = ""
    """The file that states it, if that is not its video's own source."""


ANNOTATIONS = pa.schema(
    {
        "video": pa.int32(),  # its row in the catalogue
        "output": pa.string(),
        "name": pa.string(),  # null where the user gave a number
        "class": pa.int64(),  # null for a name that has not been looked up, and for events
        "start": pa.float64(),
        "end": pa.float64(),
        "present": pa.bool_(),
        "rating": pa.float32(),
        "source": pa.string(),
    }
)


def annotations_table(by_video: Iterable[Iterable[Annotation]]) -> pa.Table:
    """The table of each video's annotations in turn."""
    rows: list[tuple[object, ...]] = []
    for video, annotations in enumerate(by_video):
        for label, start, end, present, rating, output, source in annotations:
            if isinstance(label, str):
                rows.append((video, output, label, None, start, end, present, rating, source))
            else:
                rows.append((video, output, None, label, start, end, present, rating, source))
    if not rows:
        return ANNOTATIONS.empty_table()
    return pa.table(list(zip(*rows, strict=True)), schema=ANNOTATIONS)


def by_video(table: pa.Table) -> dict[int, list[Annotation]]:
    """The rows of an annotations table, by their video's row in the catalogue. A class is its id, if it has one."""
    videos: dict[int, list[Annotation]] = {}
    columns = [column.to_pylist() for column in table.columns]
    for video, output, name, class_id, start, end, present, rating, source in zip(*columns, strict=True):
        label = name if class_id is None else class_id
        videos.setdefault(video, []).append(Annotation(label, start, end, present, rating, output, source))
    return videos
