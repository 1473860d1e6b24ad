"""How far the latest videos, and their tags, are from those that the model was trained on."""

from collections import deque
from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from filmgate.data import dequantize
from filmgate.registry import ModelCard
from filmgate.tasks.prediction import Tag

WINDOW = 1000
COMMONEST = 20
"""So many classes are compared singly. The others count as one, since each of them alone would differ by chance."""


class DriftWindow:
    """The mean frames and the tags of the latest `WINDOW` videos.

    `tag_rates` [classes] says how many tags of each class a video of the validate split got, where that is known.
    """

    def __init__(self, card: ModelCard, tag_rates: np.ndarray | None) -> None:
        self._card = card
        self._usual_rates = tag_rates
        self._means: deque[np.ndarray] = deque(maxlen=WINDOW)
        self._classes: deque[list[int]] = deque(maxlen=WINDOW)

    def see(self, videos: Iterable[np.ndarray], tags: Sequence[Sequence[Tag]]) -> None:
        """Takes each video's frames [frames, width], and each video's tags."""
        for frames in videos:
            mean = frames[0].astype(np.float32) if len(frames) == 1 else frames.mean(axis=0, dtype=np.float32)
            self._means.append(dequantize(mean) if frames.dtype == np.uint8 else mean)
        for video_tags in tags:
            self._classes.append([tag["class"] for tag in video_tags])

    def measures(self) -> dict[str, float]:
        """The values of the drift's gauges, by name. One that cannot be measured yet is left out."""
        # Copies, since the model's threads go on adding.
        means = self._means.copy()
        classes = self._classes.copy()
        measures: dict[str, float] = {"drift_videos": len(means)}
        if means:
            measures["input_drift"] = self._card.feature_distance(np.mean(means, axis=0))
        if classes:
            measures["tags_per_video"] = sum(map(len, classes)) / len(classes)
            if self._usual_rates is not None and self._usual_rates.sum():
                measures["tag_drift"] = _tag_drift(classes, self._usual_rates)
                measures["usual_tags_per_video"] = self._usual_rates.sum()
        return measures


def _tag_drift(classes: Sequence[list[int]], usual_rates: np.ndarray) -> float:
    """From 0 to 1, how far the rates of some videos' tagged classes are from the usual ones."""
    all_tags = np.fromiter(chain.from_iterable(classes), int)
    rates = np.bincount(all_tags, minlength=len(usual_rates)) / len(classes)
    commonest_first = np.argsort(-usual_rates, kind="stable")
    changes = (rates - usual_rates)[commonest_first]
    distance = np.abs(changes[:COMMONEST]).sum() + abs(changes[COMMONEST:].sum())
    return distance / (rates.sum() + usual_rates.sum())
