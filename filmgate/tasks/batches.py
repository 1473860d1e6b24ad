"""Videos gathered into padded batches of bounded size."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from filmgate.base.errors import Failure
from filmgate.data import Video, VideoBatch, as_columns, read_values
from filmgate.data.store import BATCH_FRAMES, BATCH_VIDEOS
from filmgate.registry import ModelCard


class NotFinite(Failure):
    """From a model that passed the gate, it means values far too large."""


@dataclass(frozen=True)
class InputBatch:
    ids: list[str]
    clips: VideoBatch
    frame_rates: np.ndarray
    seconds: np.ndarray

    @classmethod
    def of(cls, videos: Sequence[Video], card: ModelCard) -> Self:
        lengths, inputs = np.array([len(video.frames) for video in videos]), card.fields.inputs
        frames = np.zeros((len(videos), lengths.max(), card.layout.width), card.layout.dtype)
        for row, video in zip(frames, videos, strict=True):
            row[: len(video.frames)] = video.frames
        fields = as_columns([read_values(video.fields, inputs) for video in videos], inputs)
        usual = card.extraction.frames_per_second if card.extraction else card.records.frame_rate
        rates = np.array([float(video.frame_rate or usual) for video in videos])
        seconds = np.minimum([np.inf if video.seconds is None else video.seconds for video in videos], lengths / rates)
        return cls([video.id for video in videos], VideoBatch(frames, lengths, fields), rates, seconds)


def batches(videos: Iterable[Video], card: ModelCard, most_frames: int = BATCH_FRAMES) -> Iterator[InputBatch]:
    batch: list[Video] = []
    longest = 0
    for video in videos:
        longest = max(longest, len(video.frames))
        if batch and (len(batch) == BATCH_VIDEOS or (len(batch) + 1) * longest > most_frames):
            yield InputBatch.of(batch, card)
            batch, longest = [], len(video.frames)
        batch.append(video)
    if batch:
        yield InputBatch.of(batch, card)


def require_finite(ids: Sequence[str], scores: np.ndarray) -> np.ndarray:
    """`scores` has a row for each id."""
    if len(broken := np.flatnonzero(~np.isfinite(scores).all(axis=1))):
        raise NotFinite(f"The model's scores for video {ids[broken[0]]!r} are not finite.")
    return scores
