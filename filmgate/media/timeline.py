"""When a video's pictures are shown, read from its packets without decoding them.

Headers may give no length, or a wrong one. This pass is also what refuses most bad files before any work is spent.
"""

from array import array
from collections.abc import Callable
from dataclasses import dataclass

import av
import numpy as np
from av.container import InputContainer

from filmgate.data import BadRecord
from filmgate.media.containers import open_video, packets, video_track
from filmgate.media.limits import MAX_SECONDS, MAX_SIDE

FALLBACK_RATE = 25


@dataclass(frozen=True)
class Timeline:
    start: float
    """The first timestamp, in seconds."""
    times: np.ndarray
    """[pictures], in ascending seconds from the start."""
    seconds: float


def read_timeline(path: str, on_packet: Callable[[], None]) -> Timeline:
    with open_video(path) as container:
        track = video_track(container)
        if track.codec_context is not None:
            check_size(track.width, track.height)
        tick = float(track.time_base or 0)
        stamps, latest, last_duration = array("d"), -np.inf, 0.0
        for packet in packets(container, track, on_packet):
            if packet.is_discard:  # an edit list hides it
                continue
            stamps.append((packet.pts or 0) * tick)
            if stamps[-1] > latest:
                latest, last_duration = stamps[-1], (packet.duration or 0) * tick
                _check_length(latest + last_duration - stamps[0])
        if not stamps:
            raise BadRecord("no frames", "its video track holds no frames")
        times = np.unique(stamps)
        if last_duration <= 0:
            last_duration = float(np.median(np.diff(times)) if len(times) > 1 else 1 / FALLBACK_RATE)
        _check_whole(container, track, latest + last_duration)
    return Timeline(float(times[0]), times - times[0], float(latest + last_duration - times[0]))


def check_size(width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE:
        raise BadRecord("too large", f"its frames are {width} × {height}, and the limit is {MAX_SIDE} pixels a side")


def _check_length(seconds: float) -> None:
    if seconds > MAX_SECONDS:
        raise BadRecord("too long", f"it lasts more than the limit of {MAX_SECONDS / 3600:g} hours")


def _check_whole(container: InputContainer, track: av.VideoStream, end: float) -> None:
    """A download into a file of its final size leaves zeros, at which Matroska's demuxer just stops."""
    clock = track.metadata.get("DURATION", "").split(":")
    if container.format.name.startswith("matroska") and len(clock) == 3 and container.duration:
        try:
            stated = 3600 * float(clock[0]) + 60 * float(clock[1]) + float(clock[2])
        except ValueError:
            return
        # The tag may be left over from a longer file that this one was cut from.
        stated = min(stated, container.duration / av.time_base)
        if end < 0.9 * stated - 1:
            raise BadRecord("cut short", f"its frames end at {end:.1f} s of a stated {stated:.1f} s")
