"""One file's features, put together as its frames and its sound are encoded."""

from dataclasses import dataclass

import numpy as np

from filmgate.data import BadRecord
from filmgate.encoders.cards import Extraction
from filmgate.media.messages import Decoded, Fault
from filmgate.media.sampling import Sampling
from filmgate.media.settings import SoundPreparation


@dataclass(frozen=True)
class Features:
    """Row i stands for the span [i, i + 1) / frames_per_second, counted from the video's first timestamp."""

    image: np.ndarray
    """float32 [frames, image width]."""
    sound: np.ndarray | None
    """float32 [frames, sound width]: the sound encoder's mean output over each span. None with no sound encoder."""
    seconds: float
    frames_per_second: float
    """The rate asked for, or a higher one for a clip that was too short for `min_frames`."""
    no_sound: bool
    """Whether sound was asked for and the file has no sound track, so that silence stood in."""
    thumbnail: bytes
    """A small JPEG of the middle frame."""


class Assembly:
    sampling: Sampling

    def __init__(self, file: int, extraction: Extraction) -> None:
        self.file, self.frames_done = file, 0
        self._extraction, self._steps_done = extraction, 0
        self._ending: Decoded | Fault | None = None

    def begin(self, sampling: Sampling) -> None:
        self.sampling, image, sound = sampling, self._extraction.image, self._extraction.sound
        self._image = np.empty((sampling.frames, image.width), np.float32)
        self._sound = np.zeros((sampling.frames, sound.width), np.float32) if sound else None

    def add_frame(self, features: np.ndarray, repeats: int) -> None:
        self._image[self.frames_done : self.frames_done + repeats] = features
        self.frames_done += repeats

    def add_sound(self, steps: np.ndarray) -> None:
        """Adds the next window's outputs, [steps, width], to the means of the spans that it overlaps."""
        preparation = self._extraction.sound and self._extraction.sound.preparation
        assert isinstance(preparation, SoundPreparation)
        assert self._sound is not None
        starts, ends = _step_ranges(self.sampling, len(steps) / preparation.window_seconds)
        starts, ends = starts - self._steps_done, ends - self._steps_done
        for row in np.flatnonzero((ends > 0) & (starts < len(steps))):
            self._sound[row] += steps[max(starts[row], 0) : ends[row]].sum(axis=0) / (ends[row] - starts[row])
        self._steps_done += len(steps)

    def end(self, ending: Decoded | Fault) -> None:
        self._ending = ending

    @property
    def complete(self) -> bool:
        return isinstance(self._ending, Fault) or (self._ending is not None and self.frames_done == len(self._image))

    def result(self) -> Features | BadRecord:
        assert self._ending is not None
        if isinstance(self._ending, Fault):
            return BadRecord(self._ending.kind, self._ending.detail)
        seconds, rate = self.sampling.seconds, self.sampling.frames_per_second
        return Features(self._image, self._sound, seconds, rate, self._ending.no_sound, self._ending.thumbnail)


def _step_ranges(sampling: Sampling, steps_per_second: float) -> tuple[np.ndarray, np.ndarray]:
    """Each span's first step and the one past its last. A span has at least one, and none past the video's end."""
    total = max(1, round(sampling.seconds * steps_per_second))
    edges = np.rint(np.arange(sampling.frames + 1) * steps_per_second / sampling.frames_per_second).astype(int)
    starts = np.minimum(edges[:-1], total - 1)
    return starts, np.clip(edges[1:], starts + 1, total)
