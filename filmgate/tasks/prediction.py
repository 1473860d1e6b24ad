"""The side of a task that serves a stored model: from the export's outputs to named scores and tags."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NotRequired, TypedDict, TypeVar

import numpy as np

from filmgate.base.errors import InputError
from filmgate.metrics.top import top_classes

if TYPE_CHECKING:
    from filmgate.data import VideoBatch
    from filmgate.registry import StoredModel
    from filmgate.tasks.batches import InputBatch
    from filmgate.tasks.judging import Scorer
    from filmgate.tasks.task import Task

T = TypeVar("T", bound="Task")
Outputs = Mapping[str, Any]

Tag = TypedDict(
    "Tag", {"class": int, "name": str, "score": float, "start": NotRequired[float], "end": NotRequired[float]}
)
"""A timed tag also has its start and its end, in seconds."""


@dataclass(frozen=True)
class Stretches:
    """Scores of stretches of time, in the order of the videos and then of time."""

    videos: np.ndarray
    """Each one's place in its batch."""
    starts: np.ndarray
    ends: np.ndarray
    scores: np.ndarray


class Predictor(Generic[T]):
    """As it stands, it gives one score for each output, and no tags."""

    has_times: ClassVar[bool] = False
    """Whether its tags are always timed."""

    def __init__(self, task: T, model: StoredModel) -> None:
        self.task, self.model = task, model
        self.names = list(task.outputs)
        """Of the columns of `scores`."""
        self.thresholds = np.full(len(self.names), np.nan)
        """NaN for a column that is no class, and so never a tag."""
        self.tag_rates: np.ndarray | None = None
        """How many tags of each class a video usually gets."""

    def run(self, scorer: Scorer, clips: VideoBatch) -> Outputs:
        return scorer.outputs(clips)

    def scores(self, outputs: Outputs) -> np.ndarray:
        """[videos, names]"""
        return np.column_stack([outputs[name] for name in self.task.outputs])

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """The scores after calibration. Raises an `InputError` where no calibration was fitted."""
        raise InputError("Only a label head is calibrated, so this model gives no probabilities. Ask for its scores.")

    def chosen(self, scores: np.ndarray, top_k: int | None) -> np.ndarray:
        """Which of the scores are tags."""
        if top_k is None:
            return scores >= self.thresholds
        is_class, chosen = ~np.isnan(self.thresholds), np.zeros(scores.shape, bool)
        np.put_along_axis(chosen, top_classes(np.where(is_class, scores, -1), top_k)[0], True, axis=1)
        return chosen & is_class

    def tags(self, outputs: Outputs, top_k: int | None = None) -> list[list[Tag]]:
        """Each video's, best first."""
        scores = self.scores(outputs)
        found: list[list[Tag]] = [[] for _ in scores]
        videos, classes = np.divmod(np.flatnonzero(self.chosen(scores, top_k)), scores.shape[1])
        order = np.argsort(-(values := scores[videos, classes]), kind="stable")
        for video, label, score in zip(videos[order].tolist(), classes[order].tolist(), values[order], strict=True):
            found[video].append(self.tag(label, score))
        return found

    def tag(self, label: int, score: Any, *times: float) -> Tag:
        """A float32 score keeps its own few digits."""
        tag: Tag = {"class": int(label), "name": self.names[label], "score": float(str(score))}
        if times:
            tag["start"], tag["end"] = (round(float(each), 3) for each in times)
        return tag

    def stretches(self, scorer: Scorer, batch: InputBatch) -> Stretches | None:
        """For a task that scores the main task's classes over time."""
        return None

    def check_request(self, tensors: Mapping[str, np.ndarray]) -> None:
        """Raises an `InputError` for a caller's values that one of the task's own signatures cannot take."""
