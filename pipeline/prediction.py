"""Predictions for record files, a batch at a time."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TextIO

import numpy as np

from filmgate import storage
from filmgate.errors import Refusal
from filmgate.metrics import top_classes
from filmgate.predictions import PredictionWriter
from filmgate.records.files import distinct_videos
from filmgate.records.video import Video
from filmgate.storage.backend import File
from filmgate.store.reader import BATCH_FRAMES, BATCH_VIDEOS
from filmgate.stored_model import StoredModel


def predict_videos(model: StoredModel, files: Sequence[File], output: str, top_k: int) -> int:
    """Writes the whole file or nothing, and returns the number of videos."""
    with output_stream(output, files) as stream:
        from filmgate.serving import Served

        served, writer, count = Served(model), PredictionWriter(stream), 0
        for ids, frames, lengths in padded_batches(model, files):
            writer.write(ids, *top_classes(served.scores(frames, lengths), top_k))
            count += len(ids)
    return count


@contextmanager
def output_stream(output: str, inputs: Sequence[File]) -> Iterator[TextIO]:
    """A CSV file that appears only once it is whole."""
    if output in {file.uri for file in inputs}:
        raise Refusal(f"--output {output} is one of the input files")
    with storage.staged(output) as path, path.open("w", encoding="utf-8", newline="") as stream:
        yield stream


def padded_batches(
    model: StoredModel, files: Sequence[File], most_frames: int = BATCH_FRAMES
) -> Iterator[tuple[list[str], np.ndarray, np.ndarray]]:
    """The ids, the frames and the lengths of each batch of videos."""
    for batch in _batches(distinct_videos(files, model.card.records, model.card.layout), most_frames):
        yield [video.id for video in batch], *_padded(batch)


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
