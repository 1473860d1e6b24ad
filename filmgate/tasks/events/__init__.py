"""Events: what happens at which moment of a long video (spotting), and each frame's class (segmentation)."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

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
"""The most training videos on which the events' times are checked against the frame rate."""


class _LastEvents(NamedTuple):
    """How far into their videos the last events are, as shares of the videos' frames."""

    median: float
    furthest: float
    """The 98th percentile, so that a few wrong times do not decide it."""
    videos: int


class EventTask(Task[EventConfig]):
    """A model's spotting and segmentation outputs, which give each frame a score for each class."""

    types = ("spotting", "segmentation")
    explanations: ClassVar = {
        "average_map_tight": "1 if every event is found within 0.5 to 2.5 seconds, and scores above every false alarm.",
        "average_map_loose": "The same, within 2.5 to 30 seconds.",
        "frame_accuracy": "The share of the labelled frames whose likeliest class is right.",
    }

    def class_names(self, name: str) -> tuple[str, ...]:
        """One output's classes, by id."""
        return self.outputs[name].class_names(self.fields.summaries[name].categories)

    def classes(self, vocabulary: Vocabulary) -> dict[str, tuple[str, ...]]:
        return {name: self.class_names(name) for name in self.outputs}

    def check_data(self, config: Config, train: Videos, ratings: Mapping[Split, int]) -> None:
        for name, output in self.outputs.items():
            key = output.key or name
            if not any(train.events[name]):
                raise InputError(f"No training video has an event in {key}")
            last_events = _last_events(train, name, output)
            if last_events.median > 1.5:
                advice = _frame_rate_advice(name, output, last_events)
                raise InputError(f"Most events of {key} are far past the end of their videos. {advice}")

    def notices(self, train: Videos) -> list[str]:
        notices = []
        for name, output in self.outputs.items():
            last_events = _last_events(train, name, output)
            advice = _frame_rate_advice(name, output, last_events)
            if last_events.furthest > 1.2:
                notices.append(f"Events of {name} are past the end of their videos. {advice}")
            elif last_events.furthest < 0.55 and last_events.videos >= 20:
                notices.append(f"Events of {name} are all in the first part of their videos. {advice}")
        return notices

    def difference(self, vocabulary: Vocabulary, champion: ModelCard) -> str | None:
        for name, settings, champion_settings in self._shared_outputs(champion):
            for key in ("frame_rate", "marks", "displacement"):
                champion_value = champion_settings.get(key)
                if champion_value and settings.get(key) != champion_value:  # a displacement may be added
                    return f"outputs.{name}.{key} is {settings[key]}, and the champion's is {champion_value}"
        return super().difference(vocabulary, champion)

    def warm_start_obstacle(self, vocabulary: Vocabulary, champion: ModelCard) -> str | None:
        for name, settings, champion_settings in self._shared_outputs(champion):
            if settings.get("displacement") != champion_settings.get("displacement"):
                return f"its outputs.{name} has another displacement setting"
        return self.difference(vocabulary, champion)

    def _shared_outputs(self, champion: ModelCard) -> Iterator[tuple[str, dict[str, Any], dict[str, Any]]]:
        """For each output that the champion also has: its name, its settings here, and the champion's."""
        for name, output in self.outputs.items():
            if name in champion.fields.outputs:
                yield name, dict(output), dict(champion.fields.outputs[name])

    def training(self) -> TaskTraining:
        from filmgate.tasks.events.training import EventTraining

        return EventTraining(self)

    def predictor(self, model: StoredModel) -> Predictor:
        from filmgate.tasks.events.tagging import EventPredictor

        return EventPredictor(self, model)

    def evaluators(self, data: DatasetReader, videos: Videos) -> list[Evaluator]:
        from filmgate.tasks.events.judging import EVALUATORS

        return [
            EVALUATORS[output.type](data, videos.with_events(name), self, name) for name, output in self.outputs.items()
        ]

    def write_predictions(self, scorer: Scorer, videos: Iterable[Video], output: str) -> int:
        from filmgate.tasks.events.prediction import predict_events

        return predict_events(scorer, videos, output)


def _last_events(train: Videos, name: str, config: EventConfig) -> _LastEvents:
    videos = train.with_events(name).sample(SAMPLED_VIDEOS)
    shares = []
    for marks, frames in zip(videos.events[name], videos.frames.tolist(), strict=True):
        if marks:
            shares.append(marks[-1].seconds * config.frame_rate / frames)
    if not shares:
        return _LastEvents(median=1, furthest=1, videos=0)
    shares.sort()
    return _LastEvents(median=shares[len(shares) // 2], furthest=shares[len(shares) * 49 // 50], videos=len(shares))


def _frame_rate_advice(name: str, config: EventConfig, last_events: _LastEvents) -> str:
    fitting_rate = config.frame_rate / max(last_events.furthest, 1e-9)
    return (
        f"Times are in seconds, and outputs.{name}.frame_rate is {config.frame_rate:g}; "
        f"a rate of about {fitting_rate:.2g} would fit."
    )
