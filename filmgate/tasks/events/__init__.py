"""Events: what happens at which moment of a long video (spotting), and each frame's class (segmentation)."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from filmgate.data import present
from filmgate.data.sources.timed_labels import parse_timed_labels
from filmgate.runtime import InputError
from filmgate.tasks.events.config import EventConfig, SegmentationConfig, SpottingConfig
from filmgate.tasks.task import Task

if TYPE_CHECKING:
    from filmgate.config import Config, Split
    from filmgate.data.sources import Vocabulary
    from filmgate.data.store import DatasetReader, Videos
    from filmgate.registry import ModelCard, StoredModel
    from filmgate.storage import File
    from filmgate.tasks.judging import Evaluator
    from filmgate.tasks.training import TaskTraining


class EventTask(Task[EventConfig]):
    sections: ClassVar = {"spotting": SpottingConfig, "segmentation": SegmentationConfig}
    model_type = "unet"

    def class_names(self, name: str) -> tuple[str, ...]:
        return self.outputs[name].class_names(self.fields.summaries[name])

    def classes(self, vocabulary: Vocabulary) -> dict[str, tuple[str, ...]]:
        return {name: self.class_names(name) for name in self.outputs}

    def check_config(self, config: Config) -> None:
        if self.outputs and (others := config.outputs.keys() - self.outputs.keys()):
            raise ValueError(f"outputs.{min(others)} is of a whole video, so it cannot share a model with event tasks")
        if config.model.type and (config.model.type == self.model_type) != bool(self.outputs):
            raise ValueError("model.type: outputs of type spotting or segmentation need unet, and unet needs them")
        if len({each.frame_rate for each in self.outputs.values()}) > 1:
            raise ValueError(
                f"outputs: {' and '.join(self.outputs)} read the same frames, so they need the same frame_rate"
            )
        for name, each in self.outputs.items():
            if config.train.mixup and isinstance(each, SpottingConfig) and each.displacement:
                raise ValueError(f"train.mixup cannot blend displacements: set outputs.{name}.displacement to false")

    def check_data(self, config: Config, train: Videos, ratings: Mapping[Split, int]) -> None:
        for name, each in self.outputs.items():
            if not any(map(parse_timed_labels, train.fields[name])):
                raise InputError(f"No training video has an event in {each.key or name}")

    def difference(self, vocabulary: Vocabulary, champion: ModelCard) -> str | None:
        for name, ours, theirs in self._settings_beside(champion):
            for key in ("frame_rate", "marks", "displacement"):
                if ours.get(key) != theirs.get(key) and theirs.get(key):  # a displacement may be added
                    return f"outputs.{name}.{key} is {ours[key]}, and the champion's is {theirs[key]}"
        return super().difference(vocabulary, champion)

    def warm_start_obstacle(self, vocabulary: Vocabulary, champion: ModelCard) -> str | None:
        for name, ours, theirs in self._settings_beside(champion):
            if ours.get("displacement") != theirs.get("displacement"):
                return f"its outputs.{name} has another displacement setting"
        return self.difference(vocabulary, champion)

    def _settings_beside(self, champion: ModelCard) -> list[tuple[str, dict[str, Any], dict[str, Any]]]:
        theirs = champion.fields.outputs
        return [(name, dict(each), dict(theirs[name])) for name, each in self.outputs.items() if name in theirs]

    def training(self) -> TaskTraining:
        from filmgate.tasks.events.training import EventTraining

        return EventTraining(self)

    def evaluators(self, data: DatasetReader, videos: Videos) -> list[Evaluator]:
        from filmgate.tasks.events.judging import EVALUATORS

        labelled = {name: videos[present(videos.fields[name])] for name in self.outputs}
        return [EVALUATORS[each.type](data, labelled[name], self, name) for name, each in self.outputs.items()]

    def write_predictions(self, model: StoredModel, files: Sequence[File], output: str) -> int:
        from filmgate.tasks.events.prediction import predict_events

        return predict_events(model, files, output)
