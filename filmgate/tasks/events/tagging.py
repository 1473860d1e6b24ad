"""Events as timed tags: each detection that reaches its class's threshold, and each run of frames of one class."""

from collections.abc import Iterator

import numpy as np

from filmgate.config.outputs import SpottingConfig
from filmgate.data import VideoBatch
from filmgate.registry import StoredModel
from filmgate.tasks.events import EventTask
from filmgate.tasks.events.decoding import detect, runs, slide
from filmgate.tasks.judging import Scorer
from filmgate.tasks.prediction import Outputs, Predictor, Tag


class EventPredictor(Predictor[EventTask]):
    has_times = True

    def __init__(self, task: EventTask, model: StoredModel) -> None:
        super().__init__(task, model)
        self.names, self._first, thresholds = [], dict[str, int](), []
        for name, output in task.outputs.items():
            classes, self._first[name] = task.class_names(name), len(self.names)
            self.names += classes if len(task.outputs) == 1 else [f"{name}: {each}" for each in classes]
            thresholds.append(model.thresholds.of(name, len(classes)) * isinstance(output, SpottingConfig))
        self.thresholds = np.concatenate(thresholds)

    def run(self, scorer: Scorer, clips: VideoBatch) -> Outputs:
        """Each output as a list, with [frames, classes] for each video."""
        outputs: dict[str, list[np.ndarray]] = {}
        for at, length in enumerate(clips.lengths):
            facts = {name: values[at : at + 1] for name, values in clips.fields.items()}
            for name, config in self.task.outputs.items():
                for key, values in slide(scorer.outputs, clips.frames[at, :length], facts, config).items():
                    if key.partition("/")[0] == name:
                        outputs.setdefault(key, []).append(values)
        return outputs

    def scores(self, outputs: Outputs) -> np.ndarray:
        """Each class's highest confidence at any moment."""
        return np.column_stack([[video.max(axis=0) for video in outputs[name]] for name in self.task.outputs])

    def tags(self, outputs: Outputs, top_k: int | None = None) -> list[list[Tag]]:
        """In the order of time. `top_k` keeps each video's most confident, whatever their thresholds."""
        found = []
        for values in zip(*outputs.values(), strict=True):
            video = dict(zip(outputs, values, strict=True))
            tags = [tag for name in self.task.outputs for tag in self._of_output(video, name, top_k is not None)]
            best = sorted(tags, key=lambda tag: -tag["score"])[:top_k]
            found.append(sorted(best, key=lambda tag: tag["start"]))
        return found

    def _of_output(self, video: dict[str, np.ndarray], name: str, everything: bool) -> Iterator[Tag]:
        config, first = self.task.outputs[name], self._first[name]
        if isinstance(config, SpottingConfig):
            detections = detect(video, name, config)
            floors = 0 if everything else self.thresholds[first : first + detections.shape[1]]
            found = [(x, x, label, detections[x, label]) for x, label in np.argwhere(detections >= floors).tolist()]
        else:
            found = list(runs(video[name]))
        for start, end, label, score in found:
            yield self.tag(first + label, score, start / config.frame_rate, end / config.frame_rate)
