"""Scores each event output on the videos that are labelled for it."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self, cast

import numpy as np
import pyarrow as pa
from scipy import sparse

from filmgate.config.outputs import EventConfig, SegmentationConfig, SpottingConfig
from filmgate.config.outputs.events import displacement_of
from filmgate.data import BUCKETS, Fields, VideoBatch, bucket_of
from filmgate.data.store import Videos
from filmgate.metrics.bucketed import Formula, FromCounts
from filmgate.metrics.precision import log_loss
from filmgate.metrics.resampling import Scores
from filmgate.metrics.thresholds import fit_thresholds
from filmgate.registry import ModelCard, StoredModel
from filmgate.registry.thresholds import OutputThresholds
from filmgate.tasks.events import EventTask, metrics
from filmgate.tasks.events.decoding import Outputs, detect, slide
from filmgate.tasks.events.targets import Events, frame_classes, offsets
from filmgate.tasks.judging import Evaluator, Review, Scorer, Thumbnails, joined


@dataclass(frozen=True)
class EventResults:
    """One event output's results as summed counts, which take no more memory for more videos."""

    output: str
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
        return {f"{self.output}/{key}": value for key, value in metrics.items()}

    def scores(self) -> Scores:
        metrics = {key: FromCounts(self.counts, formula) for key, formula in self.formulas.items()}
        return Scores.of_output(self.output, self.videos, metrics)


@dataclass(frozen=True)
class EventEvaluator(Evaluator[EventResults]):
    task: EventTask
    output: str
    formulas: ClassVar[Mapping[str, Formula]]

    def evaluate(self, scorers: Sequence[Scorer]) -> list[EventResults]:
        """Sums the counts batch by batch, so that memory stays level."""
        totals: list[EventResults] = []
        for batch, clips in self.batches():
            evaluated = [self.evaluate_batch(scorer, batch, clips) for scorer in scorers]
            totals = joined([totals, evaluated]) if totals else evaluated
        return totals

    def evaluate_batch(self, scorer: Scorer, batch: Videos, clips: VideoBatch) -> EventResults:
        config, results = EventTask(scorer.fields).outputs[self.output], []
        for at, bucket in enumerate(bucket_of(batch.group)):
            facts = {name: clips.fields[name][at : at + 1] for name in scorer.fields.inputs}
            outputs = slide(scorer.outputs, clips.frames[at, : clips.lengths[at]], facts, config)
            events = Events.of(batch.events[self.output][at], self.task.class_names(self.output), config.frame_rate)
            counts, loss = self._count(outputs, events, config)
            cells = np.flatnonzero(counts)
            row = sparse.csr_array((counts[cells], (np.full(len(cells), bucket), cells)), (BUCKETS, len(counts)))
            finite = all(np.isfinite(values).all() for values in outputs.values())
            results.append(EventResults(self.output, self.formulas, row, loss if finite else np.nan))
        return EventResults.concatenate(results)

    def scores(self, results: EventResults, scorer: Scorer, card: ModelCard) -> Scores:
        return results.scores()

    def baseline(self, results: EventResults, card: ModelCard) -> Scores:
        return self.evaluate([ConstantScorer(self.task.fields)])[0].scores()

    def review(
        self, results: Sequence[EventResults], candidate: Scorer, model: StoredModel, thumbnails: Thumbnails
    ) -> Review:
        """Each video's own metrics, which takes a second pass."""
        rows = [
            self.evaluate_batch(candidate, one, VideoBatch(self.store.whole(one), one.frames, one.fields)).metrics()
            for one in self.store.batches(self.videos, most_videos=1)
        ]
        table = pa.Table.from_pylist(rows).add_column(0, "id", [self.data.ids(self.videos)])
        return Review(tables={f"{self.output}-videos": table})

    @property
    def counted(self) -> range:
        return self.classes.get(self.output, range(len(self.task.class_names(self.output))))

    @abstractmethod
    def _count(self, outputs: Outputs, events: Events, config: EventConfig) -> tuple[np.ndarray, float]:
        """One video's counts, and its mean loss."""


class SpottingEvaluator(EventEvaluator):
    formulas = metrics.FORMULAS

    def thresholds(self, scorer: Scorer, precision: float | None) -> dict[str, OutputThresholds]:
        found = fit_thresholds(metrics.detection_pairs(self.evaluate([scorer])[0].counts.sum(axis=0)), precision)
        return {} if found is None else {self.output: OutputThresholds(thresholds=found.tolist())}

    def review(
        self, results: Sequence[EventResults], candidate: Scorer, model: StoredModel, thumbnails: Thumbnails
    ) -> Review:
        from filmgate.tasks.report import render

        names, pairs = self.task.class_names(self.output), metrics.detection_pairs(results[0].counts.sum(axis=0))
        tags, right = pairs.above(thresholds := model.thresholds.of(self.output, len(names)))
        shares = {"precision": right / np.maximum(tags, 1), "recall": right / np.maximum(pairs.positives, 1)}
        table = pa.table({"name": names, "events": pairs.positives, "threshold": thresholds, **shares})
        section = render(__package__, "tags.html", output=self.output, rows=table.to_pylist())
        videos = super().review(results, candidate, model, thumbnails).tables
        return Review(section, videos | {f"{self.output}-classes": table})

    def _count(self, outputs: Outputs, events: Events, config: EventConfig) -> tuple[np.ndarray, float]:
        assert isinstance(config, SpottingConfig)
        confidences, detections = (
            outputs[self.output][:, self.counted],
            detect(outputs, self.output, config)[:, self.counted],
        )
        events = Events(
            events.frames, np.where(np.isin(events.classes, self.counted), events.classes - self.counted.start, -1)
        )
        true = np.abs(offsets(events, np.arange(len(confidences)), confidences.shape[1])) <= config.radius_frames
        loss = log_loss(np.where(true, confidences, 1 - confidences)).sum(axis=1).mean()
        return metrics.count_matches(*events, detections, config.frame_rate), float(loss)


def _accuracy(totals: np.ndarray) -> np.ndarray:
    return totals[:, 0] / np.maximum(totals[:, 1], 1)


class SegmentationEvaluator(EventEvaluator):
    formulas: ClassVar = {"frame_accuracy": _accuracy}

    def _count(self, outputs: Outputs, events: Events, config: EventConfig) -> tuple[np.ndarray, float]:
        chances = outputs[self.output]
        truth = frame_classes(events, np.arange(len(chances)), cast(SegmentationConfig, config).marks)
        counts = np.isin(truth, self.counted)
        chances, truth = chances[counts], truth[counts]
        loss = log_loss(chances[np.arange(len(truth)), truth]).sum() / max(1, len(truth))
        return np.array([np.sum(chances.argmax(axis=1) == truth), len(truth)]), float(loss)


EVALUATORS: dict[str, type[SpottingEvaluator | SegmentationEvaluator]] = {
    "spotting": SpottingEvaluator,
    "segmentation": SegmentationEvaluator,
}


@dataclass(frozen=True)
class ConstantScorer:
    """A `Scorer` that gives every frame the same answer, highest for the train split's commonest class."""

    fields: Fields

    def outputs(self, clips: VideoBatch) -> dict[str, np.ndarray]:
        outputs, task = {}, EventTask(self.fields)
        for name in task.outputs:
            commonest = self.fields.summaries[name].categories[0]
            usual = np.array([0.6 if each == commonest else 0.5 for each in task.class_names(name)], np.float32)
            outputs[name] = np.broadcast_to(usual, (*clips.frames.shape[:2], len(usual)))
            outputs[displacement_of(name)] = np.zeros_like(outputs[name])
        return outputs

    def call(self, signature: str, clips: VideoBatch, **own: np.ndarray) -> dict[str, np.ndarray]:
        raise KeyError(signature)
