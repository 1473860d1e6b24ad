"""Events: what happens at which moment of a long video (spotting), and each frame's class (segmentation)."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from filmgate.base.errors import InputError
from filmgate.config.outputs import EventConfig
from filmgate.data import Video
from filmgate.tasks.task import Task

if TYPE_CHECKING:
    from filmgate.config import Config, Split
    from filmgate.data.store import DatasetReader, Videos
    from filmgate.data.vocabulary import Vocabulary
    from filmgate.registry import ModelCard, StoredModel
    from filmgate.tasks.judging import Evaluator, Scorer
    from filmgate.tasks.prediction import Predictor
    from filmgate.tasks.training import TaskTraining


SAMPLED_VIDEOS = 2000


class EventTask(Task[EventConfig]):
    types = ("spotting", "segmentation")

    def class_names(self, name: str) -> tuple[str, ...]:
        return self.outputs[name].class_names(self.fields.summaries[name].categories)

    def classes(self, vocabulary: Vocabulary) -> dict[str, tuple[str, ...]]:
        return {name: self.class_names(name) for name in self.outputs}

    def check_data(self, config: Config, train: Videos, ratings: Mapping[Split, int]) -> None:
        for name, each in self.outputs.items():
            if not any(train.events[name]):
                raise InputError(f"No training video has an event in {each.key or name}")
            if (reach := _reach(train, name, each))[0] > 1.5:
                advice = _fitting(name, each, reach)
                raise InputError(f"Most events of {each.key or name} are far past the end of their videos. {advice}")

    def notices(self, train: Videos) -> list[str]:
        reaches = {name: _reach(train, name, each) for name, each in self.outputs.items()}
        odd = {
            name: "past the end" if x[1] > 1.2 else "all in the first part"
            for name, x in reaches.items()
            if x[1] > 1.2 or (x[1] < 0.55 and x[2] >= 20)
        }
        return [
            f"Events of {name} are {where} of their videos. {_fitting(name, self.outputs[name], reaches[name])}"
            for name, where in odd.items()
        ]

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

    def predictor(self, model: StoredModel) -> Predictor:
        from filmgate.tasks.events.tagging import EventPredictor

        return EventPredictor(self, model)

    def evaluators(self, data: DatasetReader, videos: Videos) -> list[Evaluator]:
        from filmgate.tasks.events.judging import EVALUATORS

        labelled = {name: videos.with_events(name) for name in self.outputs}
        return [EVALUATORS[each.type](data, labelled[name], self, name) for name, each in self.outputs.items()]

    def write_predictions(self, scorer: Scorer, videos: Iterable[Video], output: str) -> int:
        from filmgate.tasks.events.prediction import predict_events

        return predict_events(scorer, videos, output)


def _reach(train: Videos, name: str, config: EventConfig) -> tuple[float, float, int]:
    """How far into its video each last event is, as a share of the frames: the median, the most, and their count."""
    videos = train.with_events(name).sample(SAMPLED_VIDEOS)
    marks = zip(videos.events[name], videos.frames.tolist(), strict=True)
    shares = sorted(found[-1].seconds * config.frame_rate / frames for found, frames in marks if found) or [1]
    return shares[len(shares) // 2], shares[len(shares) * 49 // 50], len(shares)


def _fitting(name: str, config: EventConfig, reach: tuple[float, float, int]) -> str:
    rate = f"a rate of about {config.frame_rate / max(reach[1], 1e-9):.2g} would fit"
    return f"Times are in seconds, and outputs.{name}.frame_rate is {config.frame_rate:g}; {rate}."
