"""A file of detections for each game and task, in SoccerNet's format."""

import math
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from filmgate import storage
from filmgate.base.errors import InputError
from filmgate.data import Fields, Video, VideoBatch, as_columns, read_values
from filmgate.sources.soccernet import RESULTS, Event, results_file
from filmgate.tasks.events import EventTask
from filmgate.tasks.events.decoding import Outputs, detect, runs, slide
from filmgate.tasks.judging import Scorer


def predict_events(scorer: Scorer, videos: Iterable[Video], output: str) -> int:
    """Returns the number of videos. Bad input writes nothing, since a scorer takes whichever games it finds."""
    if storage.stat(output):
        raise InputError(f"--output {output} is a file, but a model of events writes a folder")
    count = 0
    names = _file_names(EventTask(scorer.fields))
    with tempfile.TemporaryDirectory() as drafts:
        for game, halves in groupby(videos, lambda video: video.group or video.id):
            spots: dict[str, list[Event]] = defaultdict(list)
            for video in halves:
                count += 1
                for task in names:
                    spots[task] += _events(scorer.outputs, scorer.fields, task, video)
            folder = _new_folder(Path(drafts), game)
            for task, name in names.items():
                (folder / name).write_bytes(results_file(game, spots[task]))
        for path in filter(Path.is_file, Path(drafts).rglob("*.json")):
            storage.copy(str(path), storage.join(output, path.relative_to(drafts).as_posix()))
    return count


def _file_names(events: EventTask) -> dict[str, str]:
    """SoccerNet's name goes to the first spotting task."""
    first = next((name for name, task in events.outputs.items() if task.type == "spotting"), None)
    return {name: RESULTS if name == first else f"results-{name}.json" for name in events.outputs}


def _new_folder(root: Path, game: str) -> Path:
    if {"", ".", ".."} & set(parts := game.split("/")) or "\0" in game or max(map(len, map(str.encode, parts))) > 255:
        raise InputError(f"Video {game!r}: its id names its folder of results, so it must be a plain relative path")
    (root / game).mkdir(parents=True, exist_ok=True)
    return root / game


def _events(model: Callable[[VideoBatch], Outputs], fields: Fields, name: str, video: Video) -> Iterator[Event]:
    task, classes = EventTask(fields).outputs[name], EventTask(fields).class_names(name)
    outputs = slide(model, video.frames, as_columns([read_values(video.fields, fields.inputs)], fields.inputs), task)
    half = int(video.id.rpartition("/")[2]) if video.group else 1
    for frame, label, confidence in (_detections if task.type == "spotting" else _segments)(outputs, name, task):
        yield Event(half, math.ceil(1000 * frame / task.frame_rate), classes[label], confidence)


def _detections(outputs: Outputs, name: str, task: Any) -> Iterator[tuple[int, int, float]]:
    detections = detect(outputs, name, task)
    frames, labels = np.nonzero(detections >= 0)
    return zip(frames.tolist(), labels.tolist(), detections[frames, labels].tolist(), strict=True)


def _segments(outputs: Outputs, name: str, task: Any) -> Iterator[tuple[int, int, float]]:
    """Each run of frames of one class, marked as the labels are, with its mean probability."""
    for start, end, label, chance in runs(outputs[name]):
        yield start if task.marks == "starts" else end, label, chance
