"""Segments: when a class occurs. Every model with the label head is scored on whatever ratings there are."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from filmgate.base.errors import InputError
from filmgate.config import LABELS, OutputConfig
from filmgate.config.outputs import LabelsConfig
from filmgate.tasks.task import Task

if TYPE_CHECKING:
    from filmgate.config import Config, Split
    from filmgate.data.store import DatasetReader, Videos
    from filmgate.registry import StoredModel
    from filmgate.tasks.judging import Evaluator
    from filmgate.tasks.prediction import Predictor
    from filmgate.tasks.training import TaskTraining

SIGNATURE = "segments_by_video"
"""The name of the export's signature that scores segments."""


class SegmentTask(Task[OutputConfig]):
    """The label head applied to segments of a few frames. It has no output of its own."""

    types = (LABELS,)
    titles: ClassVar = {
        "segment_gap": "Segment GAP",
        "segment_map": "Segment mAP",
        "segment_map_100k": "Segment MAP@100000",
    }
    explanations: ClassVar = {
        "segment_gap": "1 if every segment that was rated present scores above every one that was rated absent.",
        "segment_map": "The same for each class alone, averaged.",
        "segment_map_100k": "Segment mAP within each class's 100,000 best segments, as on Kaggle.",
    }

    def metrics(self) -> list[str]:
        return list(LabelsConfig.segment_metrics)

    def check_data(self, config: Config, train: Videos, ratings: Mapping[Split, int]) -> None:
        if config.train.segment_epochs and not ratings["train"]:
            raise _no_ratings("train", needed_by="train.segment_epochs")
        if config.gates_on_segments and not ratings["test"]:
            raise _no_ratings("test", needed_by="a segment metric in the gate")

    def training(self) -> TaskTraining:
        from filmgate.tasks.segments.training import SegmentTraining

        return SegmentTraining(self)

    def predictor(self, model: StoredModel) -> Predictor:
        from filmgate.tasks.segments.tagging import SegmentPredictor

        return SegmentPredictor(self, model)

    def evaluators(self, data: DatasetReader, videos: Videos) -> list[Evaluator]:
        from filmgate.tasks.segments.judging import SegmentEvaluator

        return [SegmentEvaluator(data, data.ratings.rated(videos))]


def _no_ratings(split: Split, needed_by: str) -> InputError:
    return InputError(
        f"The {split} split has no segment ratings, which {needed_by} needs. "
        "Give some in data.segments, or give the labels times."
    )
