"""The sound of a video file, on the same clock as its frames."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, groupby

import av
import numpy as np
from av.container import InputContainer

from filmgate.encoders.containers import open_video, packets, sound_track
from filmgate.encoders.decoding import MAX_DAMAGED_SHARE, Video
from filmgate.records.problems import BadRecord

JITTER_SECONDS = 0.03
"""Sound that starts within this of where the last ended follows on from it, since timestamps are rounded."""


def has_sound(video: Video) -> bool:
    with open_video(video.path) as container:
        return sound_track(container) is not None


def sound_windows(video: Video, sample_rate: int, length: int) -> Iterator[np.ndarray]:
    """Mono float32 windows of `length` samples, from the video's first timestamp until they cover its end.

    They are silent wherever the file has no sound, and past the video's end.
    """
    total = max(1, round(video.sampling.seconds * sample_rate))
    with open_video(video.path) as container:
        pieces = _pieces(_frames(container, video), video.timeline.start, sample_rate)
        piece = next(pieces, None)
        for start in range(0, total, length):
            window, end = np.zeros(length, np.float32), min(start + length, total)
            while piece is not None:
                position, samples = piece
                first, last = max(position, start), min(position + len(samples), end)
                if first < last:
                    window[first - start : last - start] = samples[first - position : last - position] / 32768
                if position + len(samples) > end:
                    break
                piece = next(pieces, None)
            yield window


def _frames(container: InputContainer, video: Video) -> Iterator[av.AudioFrame]:
    if (track := sound_track(container)) is None:
        return
    failures = 0
    for count, packet in enumerate(packets(container, track, video.on_packet)):
        try:
            yield from track.decode(packet)
        except av.FFmpegError as error:
            failures += 1
            if failures > max(10, MAX_DAMAGED_SHARE * count):
                raise BadRecord("damaged", f"its sound cannot be decoded: {error.strerror}") from error
    with suppress(av.InvalidDataError):
        yield from track.decode(None)


def _pieces(frames: Iterable[av.AudioFrame], start: float, sample_rate: int) -> Iterator[tuple[int, np.ndarray]]:
    """Runs of int16 samples, each with the position of its first, counted in samples from `start`."""
    following = -math.inf
    # A broadcast may go from stereo to 5.1, and a resampler takes one format.
    for _, alike in groupby(frames, lambda frame: (frame.format.name, frame.layout.name, frame.sample_rate)):
        # As in Whisper's own loader. With floats, FFmpeg would mix the channels louder than full scale.
        resampler = av.AudioResampler("s16", "mono", sample_rate, threads=1)
        for frame in chain.from_iterable(map(resampler.resample, chain(alike, [None]))):
            stamped = max(following, 0) if frame.time is None else (frame.time - start) * sample_rate
            position = round(following if abs(stamped - following) < JITTER_SECONDS * sample_rate else stamped)
            following = position + frame.samples
            yield position, frame.to_ndarray()[0]
