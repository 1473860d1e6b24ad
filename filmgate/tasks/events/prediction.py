"""A file of detections for each game and task, in SoccerNet's format."""

import math
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

import numpy as np

from filmgate import storage
from filmgate.base.errors import InputError
from filmgate.config.outputs import SegmentationConfig, SpottingConfig
from filmgate.data import Video, as_columns, read_values
from filmgate.sources.soccernet import RESULTS, Event, results_file
from filmgate.tasks.events import EventTask
from filmgate.tasks.events.decoding import FrameOutputs, detect, runs, slide
from filmgate.tasks.judging import Scorer


def predict_events(scorer: Scorer, videos: Iterable[Video], output: str) -> int:
    """Writes a folder for each game under `output`, with a file for each event output. Returns the number of videos.

    A game is a run of videos of one group. Bad input writes nothing, since SoccerNet scores whichever games it finds.
    """
    if storage.stat(output):
        raise InputError(f"--output {output} is a file, but a model of events writes a folder")
    count = 0
    file_names = _file_names(EventTask(scorer.fields))
    with tempfile.TemporaryDirectory() as drafts:
        for game, halves in groupby(videos, lambda video: video.group or video.id):
            events: dict[str, list[Event]] = defaultdict(list)
            for video in halves:
                count += 1
                for name in file_names:
                    events[name] += _events(scorer, name, video)
            folder = _new_folder(Path(drafts), game)
            for name, file_name in file_names.items():
                (folder / file_name).write_bytes(results_file(game, events[name]))
        for path in Path(drafts).rglob("*.json"):
            if path.is_file():
                storage.copy(str(path), storage.join(output, path.relative_to(drafts).as_posix()))
    return count


def _file_names(task: EventTask) -> dict[str, str]:
    """Each output's file of results. SoccerNet's own name goes to the first spotting output."""
    file_names = {name: f"results-{name}.json" for name in task.outputs}
    spotting = [name for name, output in task.outputs.items() if output.type == "spotting"]
    if spotting:
        file_names[spotting[0]] = RESULTS
    return file_names


def _new_folder(root: Path, game: str) -> Path:
    if not all(_is_plain_name(part) for part in game.split("/")):
        raise InputError(f"Video {game!r}: its id names its folder of results, so it must be a plain relative path")
    folder = root / game
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _is_plain_name(name: str) -> bool:
    return name not in ("", ".", "..") and "\0" not in name and len(name.encode()) <= 255


def _events(scorer: Scorer, name: str, video: Video) -> Iterator[Event]:
    """What one output predicts for one video."""
    task = EventTask(scorer.fields)
    config = task.outputs[name]
    inputs = scorer.fields.inputs
    fields = as_columns([read_values(video.fields, inputs)], inputs)
    outputs = slide(scorer.outputs, video.frames, fields, config)
    if isinstance(config, SpottingConfig):
        marks = _detections(outputs, name, config)
    else:
        assert isinstance(config, SegmentationConfig)
        marks = _segment_marks(outputs, name, config)

    class_names = task.class_names(name)
    half = int(video.id.rpartition("/")[2]) if video.group else 1  # a half's id is "game/1" or "game/2"
    for frame, label, confidence in marks:
        milliseconds = math.ceil(1000 * frame / config.frame_rate)
        yield Event(half, milliseconds, class_names[label], confidence)


def _detections(outputs: FrameOutputs, name: str, config: SpottingConfig) -> Iterator[tuple[int, int, float]]:
    """The frame, the class and the confidence of each detection."""
    detections = detect(outputs, name, config)
    frames, labels = np.nonzero(detections >= 0)
    return zip(frames.tolist(), labels.tolist(), detections[frames, labels].tolist(), strict=True)


def _segment_marks(outputs: FrameOutputs, name: str, config: SegmentationConfig) -> Iterator[tuple[int, int, float]]:
    """The same for each run of frames of one class, which is marked at its start or its end, as the labels are."""
    for start, end, label, probability in runs(outputs[name]):
        frame = start if config.marks == "starts" else end
        yield frame, label, probability
