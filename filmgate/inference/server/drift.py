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
"""The other classes count as one, since each of them alone would differ by chance."""


class DriftWindow:
    def __init__(self, card: ModelCard, tag_rates: np.ndarray | None) -> None:
        self._card, self._usual = card, tag_rates
        self._means, self._tags = deque[np.ndarray](maxlen=WINDOW), deque[list[int]](maxlen=WINDOW)

    def see(self, videos: Iterable[np.ndarray], tags: Sequence[Sequence[Tag]]) -> None:
        """Takes each video's frames, and its tags."""
        for frames in videos:
            mean = frames[0].astype(np.float32) if len(frames) == 1 else frames.mean(axis=0, dtype=np.float32)
            self._means.append(dequantize(mean) if frames.dtype == np.uint8 else mean)
        self._tags.extend([tag["class"] for tag in each] for each in tags)

    def measures(self) -> dict[str, float]:
        means, tags = self._means.copy(), self._tags.copy()
        found: dict[str, float] = {"drift_videos": len(means)}
        if means:
            found["input_drift"] = self._card.feature_distance(np.mean(means, axis=0))
        if tags:
            found["tags_per_video"] = sum(map(len, tags)) / len(tags)
        if tags and (usual := self._usual) is not None and usual.sum():
            rates = np.bincount(np.fromiter(chain.from_iterable(tags), int), minlength=len(usual)) / len(tags)
            moved = (rates - usual)[np.argsort(-usual, kind="stable")]
            distance = np.abs(moved[:COMMONEST]).sum() + abs(moved[COMMONEST:].sum())
            found |= {"tag_drift": distance / (rates.sum() + usual.sum()), "usual_tags_per_video": usual.sum()}
        return found
