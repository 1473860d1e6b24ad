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
    """A model's scores are NaN or infinite. If it passed the gate, its input has values that are far too large."""


@dataclass(frozen=True)
class InputBatch:
    """Some videos to predict for, as a model takes them."""

    ids: list[str]
    clips: VideoBatch
    frame_rates: np.ndarray
    """[videos], in frames a second."""
    seconds: np.ndarray
    """[videos], how long each lasts, as far as its frames reach."""

    @classmethod
    def of(cls, videos: Sequence[Video], card: ModelCard) -> Self:
        """Pads the videos' frames with zeros, and reads the inputs that the model of `card` declares."""
        lengths = np.array([len(video.frames) for video in videos])
        frames = np.zeros((len(videos), lengths.max(), card.layout.width), card.layout.dtype)
        for row, video in zip(frames, videos, strict=True):
            row[: len(video.frames)] = video.frames

        inputs = card.fields.inputs
        fields = as_columns([read_values(video.fields, inputs) for video in videos], inputs)

        default_rate = card.extraction.frames_per_second if card.extraction else card.records.frame_rate
        rates = np.array([float(video.frame_rate or default_rate) for video in videos])
        stated_seconds = [np.inf if video.seconds is None else video.seconds for video in videos]
        seconds = np.minimum(stated_seconds, lengths / rates)
        return cls([video.id for video in videos], VideoBatch(frames, lengths, fields), rates, seconds)


def batches(videos: Iterable[Video], card: ModelCard, most_frames: int = BATCH_FRAMES) -> Iterator[InputBatch]:
    """The videos in order, in batches of at most `most_frames` once padded. A longer video is a batch by itself."""
    batch: list[Video] = []
    longest = 0
    for video in videos:
        longest = max(longest, len(video.frames))
        padded_frames = (len(batch) + 1) * longest
        if batch and (len(batch) == BATCH_VIDEOS or padded_frames > most_frames):
            yield InputBatch.of(batch, card)
            batch = []
            longest = len(video.frames)
        batch.append(video)
    if batch:
        yield InputBatch.of(batch, card)


def require_finite(ids: Sequence[str], scores: np.ndarray) -> np.ndarray:
    """Returns `scores`, which has a row for each id. Raises `NotFinite` for the first row that is not finite."""
    broken = np.flatnonzero(~np.isfinite(scores).all(axis=1))
    if len(broken):
        raise NotFinite(f"The model's scores for video {ids[broken[0]]!r} are not finite.")
    return scores
