"""Predictions for record files, a batch at a time."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TextIO

import numpy as np

from filmgate import storage
from filmgate.config.fields import LABELS
from filmgate.data.field_types import as_columns, read_values
from filmgate.data.fields import FieldSummary, VideoBatch
from filmgate.data.sources.files import distinct_videos
from filmgate.data.spreadsheet import as_text
from filmgate.data.store.reader import BATCH_FRAMES, BATCH_VIDEOS
from filmgate.data.video import Video
from filmgate.inference.kaggle import PredictionWriter
from filmgate.metrics import top_classes
from filmgate.registry.stored_model import StoredModel
from filmgate.runtime.errors import InputError
from filmgate.storage.backend import File


def predict_videos(model: StoredModel, files: Sequence[File], output: str, top_k: int) -> int:
    """Writes the whole file or nothing, and returns the number of videos."""
    with output_stream(output, files) as stream:
        from filmgate.inference.export import LoadedExport

        served, fields, count = LoadedExport(model), model.card.fields, 0
        writer = PredictionWriter(stream, labels=LABELS in fields.outputs, others=list(fields.values))
        for ids, clips in padded_batches(model, files):
            outputs = served.outputs(clips)
            classes, scores = top_classes(outputs["scores"], top_k) if "scores" in outputs else (None, None)
            writer.write(
                ids, classes, scores, [_cells(outputs[name], fields.summaries[name]) for name in fields.values]
            )
            count += len(ids)
    return count


def _cells(predicted: np.ndarray, summary: FieldSummary) -> list[str]:
    """A number, the probability of a truth, or the likeliest category."""
    if not summary.categories:
        return predicted.astype(str).tolist()
    return [as_text(summary.categories[place]) for place in predicted.argmax(axis=1)]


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
