"""What a model should give at each frame."""

import numpy as np

from filmgate.data.sources.timed_labels import Events


def offsets(events: Events, times: np.ndarray, classes: int) -> np.ndarray:
    """[times, classes] frames from each time to the nearest event of each class; infinite if it has none."""
    nearest = np.full((len(times), classes), np.inf, np.float32)
    for label in np.unique(events.classes[events.classes >= 0]):
        frames = events.frames[events.classes == label]
        nearest[:, label] = frames[np.searchsorted((frames[1:] + frames[:-1]) / 2, times)] - times
    return nearest


def frame_classes(events: Events, times: np.ndarray, marks: str) -> np.ndarray:
    """[times] the class of the segment that holds each time, or -1. Marks are the segments' `starts` or `ends`."""
    passed = np.searchsorted(events.frames, times, "right")
    return np.append(events.classes, -1)[passed - (marks == "starts")]
