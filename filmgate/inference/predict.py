"""Predictions for files of videos, a batch at a time."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TextIO

import numpy as np

from filmgate import storage
from filmgate.data import RowWriter, Video, VideoBatch, as_columns, read_values
from filmgate.data.sources import distinct_videos
from filmgate.data.store import BATCH_FRAMES, BATCH_VIDEOS
from filmgate.registry import StoredModel
from filmgate.runtime import InputError
from filmgate.storage import File
from filmgate.tasks import tasks_of


def predict(model: StoredModel, files: Sequence[File], output: str, top_k: int | None = None) -> int:
    """Writes all the predictions or none, and returns the number of videos."""
    tasks = tasks_of(model.card.fields)
    columns = {header: column for task in tasks for header, column in task.columns(top_k).items()}
    if not columns:
        if top_k:
            raise InputError("--top-k is for a model with a label head")
        return sum(task.write_predictions(model, files, output) for task in tasks)
    with output_stream(output, files) as stream:
        from filmgate.inference.export import LoadedExport

        export, writer, count = LoadedExport(model), RowWriter(stream, ["VideoId", *columns]), 0
        for ids, clips in padded_batches(model, files):
            outputs = export.outputs(clips)
            writer.write(ids, *(column(ids, outputs) for column in columns.values()))
            count += len(ids)
    return count


@contextmanager
def output_stream(output: str, inputs: Sequence[File]) -> Iterator[TextIO]:
    """A CSV file that appears only once it is whole."""
    if output in {file.uri for file in inputs}:
        raise InputError(f"--output {output} is one of the input files")
    with storage.staged(output) as path, path.open("w", encoding="utf-8", newline="") as stream:
        yield stream


def padded_batches(
    model: StoredModel, files: Sequence[File], most_frames: int = BATCH_FRAMES
) -> Iterator[tuple[list[str], VideoBatch]]:
    """The ids and the raw values of each batch of videos."""
    card = model.card
    for batch in _batches(distinct_videos(files, card.records, card.layout, card.fields.inputs), most_frames):
        fields = as_columns([read_values(video.fields, card.fields.inputs) for video in batch], card.fields.inputs)
        yield [video.id for video in batch], VideoBatch(*_padded(batch), fields)


def _batches(videos: Iterable[Video], most_frames: int) -> Iterator[list[Video]]:
    batch: list[Video] = []
    longest = 0
    for video in videos:
        longest = max(longest, len(video.frames))
        if batch and (len(batch) == BATCH_VIDEOS or (len(batch) + 1) * longest > most_frames):
            yield batch
            batch, longest = [], len(video.frames)
        batch.append(video)
    yield batch


def _padded(batch: Sequence[Video]) -> tuple[np.ndarray, np.ndarray]:
    lengths = np.array([len(video.frames) for video in batch])
    frames = np.zeros((len(batch), lengths.max(), batch[0].layout.width), batch[0].layout.dtype)
    for row, video in zip(frames, batch, strict=True):
        row[: len(video.frames)] = video.frames
    return frames, lengths
