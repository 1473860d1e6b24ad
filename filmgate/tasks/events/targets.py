"""Timed labels as frames, and what a model should give at each frame."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from filmgate.data.timed_labels import TimedLabel


class Events(NamedTuple):
    """Timed labels as frames and class numbers, in time order. A label that is no class is -1."""

    frames: np.ndarray
    classes: np.ndarray

    @classmethod
    def of(cls, marks: Sequence[TimedLabel], classes: Sequence[str], frame_rate: float) -> "Events":
        """From one video's timed labels, and the names of the output's classes by id."""
        numbers = {name: number for number, name in enumerate(classes)}
        # 25 × 1.16 is a hair under 29.
        frames = np.array([frame_rate * mark.seconds + 1e-6 for mark in marks]).astype(int)
        return cls(frames, np.array([numbers.get(mark.label, -1) for mark in marks], int))

    def with_a_class(self, before: float = np.inf) -> "Events":
        """Those of the events whose label is one of the classes, and which come `before` some frame."""
        kept = (self.classes >= 0) & (self.frames < before)
        return Events(self.frames[kept], self.classes[kept])


def offsets(events: Events, times: np.ndarray, classes: int) -> np.ndarray:
    """[times, classes] signed frames from each time to the nearest event of each class; infinite if it has none."""
    to_nearest = np.full((len(times), classes), np.inf, np.float32)
    for label in np.unique(events.classes[events.classes >= 0]):
        frames = events.frames[events.classes == label]
        midpoints = (frames[1:] + frames[:-1]) / 2
        to_nearest[:, label] = frames[np.searchsorted(midpoints, times)] - times
    return to_nearest


def frame_classes(events: Events, times: np.ndarray, marks: str) -> np.ndarray:
    """[times] the class of the segment that holds each time, or -1.

    `marks` says whether the events are the segments' "starts" or their "ends".
    """
    next_event = np.searchsorted(events.frames, times, "right")
    marking_event = next_event - 1 if marks == "starts" else next_event
    # Both before the first start and after the last end, the index falls on the -1.
    return np.append(events.classes, -1)[marking_event]
