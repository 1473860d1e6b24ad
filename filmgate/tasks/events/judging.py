"""When does each event happen, and which class has each frame? Only videos labelled for the task are asked."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from scipy import sparse

from filmgate.data.fields import Fields, VideoBatch
from filmgate.data.sources.timed_labels import Events
from filmgate.data.store.index import Videos
from filmgate.data.video import BUCKETS, bucket_of
from filmgate.tasks.events import metrics
from filmgate.tasks.events.decoding import Outputs, detect, slide
from filmgate.tasks.events.targets import frame_classes, offsets
from filmgate.tasks.judging import Evaluator, Scorer, joined
from filmgate.tasks.values.metrics import log_loss

Formula = Callable[[np.ndarray], np.ndarray]
"""A metric [rows] from summed counts [rows, cells]."""


@dataclass(frozen=True)
class EventResults:
    """Sums alone, so that they take no more room for more videos."""

    task: str
    formulas: Mapping[str, Formula]
    counts: sparse.csr_array
    """[id-hash buckets, cells]"""
    loss: float
    """The sum of each video's mean over its frames."""
    videos: int = 1

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        counts = sum((part.counts for part in parts[1:]), parts[0].counts)
        return replace(parts[0], counts=counts, loss=sum(x.loss for x in parts), videos=sum(x.videos for x in parts))

    def metrics(self) -> dict[str, float]:
        totals = self.counts.sum(axis=0)[None]
        metrics = {"loss": self.loss / self.videos} | {key: float(f(totals)[0]) for key, f in self.formulas.items()}
        return {f"{self.task}/{key}": value for key, value in metrics.items()}


@dataclass(frozen=True)
class EventEvaluator(Evaluator[EventResults]):
    fields: Fields
    task: str
    formulas: ClassVar[Mapping[str, Formula]]

    def evaluate(self, scorers: Sequence[Scorer]) -> list[EventResults]:
        """Adds up as it goes."""
        totals: list[EventResults] = []
        for batch, clips in self.batches():
            evaluated = [self.evaluate_batch(scorer, batch, clips) for scorer in scorers]
            totals = joined([totals, evaluated]) if totals else evaluated
        return totals

    def evaluate_batch(self, scorer: Scorer, batch: Videos, clips: VideoBatch) -> EventResults:
        config, results = scorer.fields.outputs[self.task], []
        for at, bucket in enumerate(bucket_of(batch.hash)):
            facts = {name: clips.fields[name][at : at + 1] for name in scorer.fields.inputs}
            outputs = slide(scorer.outputs, clips.frames[at, : clips.lengths[at]], facts, config)
            events = Events.of(batch.fields[self.task][at], self.fields.classes(self.task), config.frame_rate)
            counts, loss = self._count(outputs, events, scorer.fields)
            cells = np.flatnonzero(counts)
            row = sparse.csr_array((counts[cells], (np.full(len(cells), bucket), cells)), (BUCKETS, len(counts)))
            finite = all(np.isfinite(values).all() for values in outputs.values())
            results.append(EventResults(self.task, self.formulas, row, loss if finite else np.nan))
        return EventResults.concatenate(results)

    def _by_name(self, values: np.ndarray, model: Fields, absent: float) -> np.ndarray:
        """A model's [frames, classes] in the exam's classes. Each model has its own list, so names are matched."""
        places = {name: place for place, name in enumerate(model.classes(self.task))}
        columns = [places.get(name, -1) for name in self.fields.classes(self.task)]
        return np.pad(values, ((0, 0), (0, 1)), constant_values=absent)[:, columns]

    @abstractmethod
    def _count(self, outputs: Outputs, events: Events, model: Fields) -> tuple[np.ndarray, float]:
        """One video's counts, and its mean loss."""


class SpottingEvaluator(EventEvaluator):
    formulas = metrics.FORMULAS

    def _count(self, outputs: Outputs, events: Events, model: Fields) -> tuple[np.ndarray, float]:
        config, confidences = model.outputs[self.task], self._by_name(outputs[self.task], model, 0)
        detections = self._by_name(detect(outputs, self.task, config), model, metrics.NOTHING)
        true = np.abs(offsets(events, np.arange(len(confidences)), confidences.shape[1])) <= config.radius_frames
        loss = log_loss(np.where(true, confidences, 1 - confidences)).sum(axis=1).mean()
        return metrics.count_matches(*events, detections, config.frame_rate), float(loss)


def _accuracy(totals: np.ndarray) -> np.ndarray:
    return totals[:, 0] / np.maximum(totals[:, 1], 1)


class SegmentationEvaluator(EventEvaluator):
    formulas: ClassVar = {"frame_accuracy": _accuracy}

    def _count(self, outputs: Outputs, events: Events, model: Fields) -> tuple[np.ndarray, float]:
        chances = self._by_name(outputs[self.task], model, 0)
        truth = frame_classes(events, np.arange(len(chances)), self.fields.outputs[self.task].marks)
        chances, truth = chances[truth >= 0], truth[truth >= 0]
        loss = log_loss(chances[np.arange(len(truth)), truth]).sum() / max(1, len(truth))
        return np.array([np.sum(chances.argmax(axis=1) == truth), len(truth)]), float(loss)


EVENT_EXAMS: dict[str, type[SpottingEvaluator | SegmentationEvaluator]] = {
    "spotting": SpottingEvaluator,
    "segmentation": SegmentationEvaluator,
}
