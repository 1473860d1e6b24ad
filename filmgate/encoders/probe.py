"""Decodes video files without encoding them, to find those that are bad."""

from collections.abc import Iterable, Iterator
from contextlib import closing

import numpy as np

from filmgate.data.problems import BadRecord
from filmgate.encoders.assembly import Features
from filmgate.encoders.cards import EncoderCard, Extraction, ImagePreparation
from filmgate.encoders.limits import STALL_SECONDS
from filmgate.encoders.messages import Fault, Frame, Request
from filmgate.encoders.prefetch import DecoderPool
from filmgate.encoders.sampling import Sampling

_TINY = ImagePreparation(size=1, resize=1, keep_aspect=False, interpolation="nearest", mean=(0, 0, 0), std=(1, 1, 1))


def probe(paths: Iterable[str], frames_per_second: float, min_frames: int) -> Iterator[Features | BadRecord]:
    """Each file's fault, or features of no width."""
    card = EncoderCard.model_construct(preparation=_TINY)  # type: ignore[call-arg]
    extraction = Extraction.model_construct(image=card, frames_per_second=frames_per_second, min_frames=min_frames)
    with closing(DecoderPool(STALL_SECONDS)) as pool:
        for path in paths:
            messages = [x for x in pool.decode(Request(path, extraction, 0)) if not isinstance(x, Frame)]
            first, last = messages[0], messages[-1]
            if isinstance(last, Fault):
                yield BadRecord(last.kind, last.detail)
            elif isinstance(first, Sampling):
                yield Features(
                    np.zeros((first.frames, 0), np.uint8), None, first.seconds, first.frames_per_second, False, b""
                )
