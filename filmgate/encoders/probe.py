"""Decodes video files without encoding them, to find those that are bad."""

from collections.abc import Iterable, Iterator
from contextlib import closing

import numpy as np

from filmgate.data.problems import BadRecord
from filmgate.encoders.assembly import Features
from filmgate.media.limits import STALL_SECONDS
from filmgate.media.messages import Fault, Frame, Request
from filmgate.media.prefetch import DecoderPool
from filmgate.media.sampling import Sampling
from filmgate.media.settings import DecoderSettings, ImagePreparation

_TINY = ImagePreparation(size=1, resize=1, keep_aspect=False, interpolation="nearest", mean=(0, 0, 0), std=(1, 1, 1))


def probe(paths: Iterable[str], frames_per_second: float, min_frames: int) -> Iterator[Features | BadRecord]:
    """Each file's fault, or features of no width."""
    settings = DecoderSettings(frames_per_second, min_frames, _TINY)
    with closing(DecoderPool(STALL_SECONDS)) as pool:
        for path in paths:
            messages = [x for x in pool.decode(Request(path, settings, 0)) if not isinstance(x, Frame)]
            first, last = messages[0], messages[-1]
            if isinstance(last, Fault):
                yield BadRecord(last.kind, last.detail)
            elif isinstance(first, Sampling):
                yield Features(
                    np.zeros((first.frames, 0), np.uint8), None, first.seconds, first.frames_per_second, False, b""
                )
