"""Events as timed tags: each detection that reaches its class's threshold, and each run of frames of one class."""

from collections.abc import Iterator

import numpy as np

from filmgate.config.outputs import SpottingConfig
from filmgate.data import VideoBatch
from filmgate.registry import StoredModel
from filmgate.tasks.events import EventTask
from filmgate.tasks.events.decoding import FrameOutputs, detect, runs, slide
from filmgate.tasks.judging import Scorer
from filmgate.tasks.prediction import Outputs, Predictor, Tag


class EventPredictor(Predictor[EventTask]):
    """A column of scores for each class of each event output, and tags with times."""

    has_times = True

    def __init__(self, task: EventTask, model: StoredModel) -> None:
        super().__init__(task, model)
        self.names = []
        self._first_column: dict[str, int] = {}
        thresholds = []
        for name, output in task.outputs.items():
            classes = task.class_names(name)
            self._first_column[name] = len(self.names)
            prefix = "" if len(task.outputs) == 1 else f"{name}: "
            self.names += [prefix + class_name for class_name in classes]
            if isinstance(output, SpottingConfig):
                thresholds.append(model.thresholds.of(name, len(classes)))
            else:
                thresholds.append(np.zeros(len(classes)))  # every run of a segmentation is a tag
        self.thresholds = np.concatenate(thresholds)

    def run(self, scorer: Scorer, clips: VideoBatch) -> Outputs:
        """Each output as a list, with [frames, classes] for each video."""
        outputs: dict[str, list[np.ndarray]] = {}
        for video, length in enumerate(clips.lengths):
            frames = clips.frames[video, :length]
            fields = {name: values[video : video + 1] for name, values in clips.fields.items()}
            # Each output has its own windows, so the others' predictions from them are dropped.
            for name, config in self.task.outputs.items():
                for key, values in slide(scorer.outputs, frames, fields, config).items():
                    if key.partition("/")[0] == name:
                        outputs.setdefault(key, []).append(values)
        return outputs

    def scores(self, outputs: Outputs) -> np.ndarray:
        """[videos, names], each class's highest confidence at any moment."""
        columns = []
        for name in self.task.outputs:
            columns.append([confidences.max(axis=0) for confidences in outputs[name]])
        return np.column_stack(columns)

    def tags(self, outputs: Outputs, top_k: int | None = None) -> list[list[Tag]]:
        """Each video's tags in the order of time. `top_k` keeps the most confident, whatever their thresholds."""
        by_video = []
        for values in zip(*outputs.values(), strict=True):
            video_outputs = dict(zip(outputs, values, strict=True))
            tags: list[Tag] = []
            for name in self.task.outputs:
                tags += self._output_tags(video_outputs, name, use_thresholds=top_k is None)
            best = sorted(tags, key=lambda tag: -tag["score"])[:top_k]
            by_video.append(sorted(best, key=lambda tag: tag["start"]))
        return by_video

    def _output_tags(self, outputs: FrameOutputs, name: str, use_thresholds: bool) -> Iterator[Tag]:
        """One output's tags for one video."""
        config = self.task.outputs[name]
        first = self._first_column[name]
        if not isinstance(config, SpottingConfig):
            for start, end, label, score in runs(outputs[name]):
                yield self.tag(first + label, score, start / config.frame_rate, end / config.frame_rate)
            return
        detections = detect(outputs, name, config)
        floors = self.thresholds[first : first + detections.shape[1]] if use_thresholds else 0
        for frame, label in np.argwhere(detections >= floors).tolist():
            seconds = frame / config.frame_rate
            yield self.tag(first + label, detections[frame, label], seconds, seconds)
