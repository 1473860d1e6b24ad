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


class SegmentTask(Task[OutputConfig]):
    types = (LABELS,)
    titles: ClassVar = {
        "segment_gap": "Segment GAP",
        "segment_map": "Segment mAP",
        "segment_map_100k": "Segment MAP@100000",
    }

    def metrics(self) -> list[str]:
        return list(LabelsConfig.segment_metrics)

    def check_data(self, config: Config, train: Videos, ratings: Mapping[Split, int]) -> None:
        uses: dict[Split, str | None] = {
            "train": "train.segment_epochs" if config.train.segment_epochs else None,
            "test": "a segment metric in the gate" if config.gates_on_segments else None,
        }
        for split, use in uses.items():
            if use and not ratings[split]:
                raise InputError(
                    f"The {split} split has no segment ratings, which {use} needs. "
                    "Give some in data.segments, or give the labels times."
                )

    def training(self) -> TaskTraining:
        from filmgate.tasks.segments.training import SegmentTraining

        return SegmentTraining(self)

    def predictor(self, model: StoredModel) -> Predictor:
        from filmgate.tasks.segments.tagging import SegmentPredictor

        return SegmentPredictor(self, model)

    def evaluators(self, data: DatasetReader, videos: Videos) -> list[Evaluator]:
        from filmgate.tasks.segments.judging import SegmentEvaluator

        return [SegmentEvaluator(data, data.ratings.rated(videos))]
