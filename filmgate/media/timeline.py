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
"""Pictures a second, for a lone picture that states no duration."""


@dataclass(frozen=True)
class PictureTimeline:
    """When each picture of a video is shown, and how long the video lasts."""

    start: float
    """The first timestamp, in seconds."""
    times: np.ndarray
    """[pictures], in ascending seconds from the start."""
    seconds: float


def read_timeline(path: str, on_packet: Callable[[], None]) -> PictureTimeline:
    """Reads a local file's timestamps, calling `on_packet` for each packet. Raises BadRecord for a bad file."""
    with open_video(path) as container:
        track = video_track(container)
        if track.codec_context is not None:
            check_size(track.width, track.height)
        tick_seconds = float(track.time_base or 0)
        stamps = array("d")
        latest = -np.inf
        last_duration = 0.0
        for packet in packets(container, track, on_packet):
            if packet.is_discard:  # an edit list hides it
                continue
            stamp = (packet.pts or 0) * tick_seconds
            stamps.append(stamp)
            if stamp > latest:
                latest = stamp
                last_duration = (packet.duration or 0) * tick_seconds
                _check_length(latest + last_duration - stamps[0])
        if not stamps:
            raise BadRecord("no frames", "its video track holds no frames")
        times = np.unique(stamps)
        if last_duration <= 0:
            last_duration = float(np.median(np.diff(times))) if len(times) > 1 else 1 / FALLBACK_RATE
        end = latest + last_duration
        _check_whole(container, track, end)
    return PictureTimeline(start=float(times[0]), times=times - times[0], seconds=float(end - times[0]))


def check_size(width: int, height: int) -> None:
    """Raises BadRecord for frames that are too large."""
    if max(width, height) > MAX_SIDE:
        raise BadRecord("too large", f"its frames are {width} × {height}, and the limit is {MAX_SIDE} pixels a side")


def _check_length(seconds: float) -> None:
    if seconds > MAX_SECONDS:
        raise BadRecord("too long", f"it lasts more than the limit of {MAX_SECONDS / 3600:g} hours")


def _check_whole(container: InputContainer, track: av.VideoStream, end: float) -> None:
    """Raises BadRecord if a Matroska file's frames end well before its stated length.

    An unfinished download into a file of its final size leaves zeros, at which the demuxer just stops.
    """
    if not (container.format.name.startswith("matroska") and container.duration):
        return
    try:
        hours, minutes, seconds = map(float, track.metadata.get("DURATION", "").split(":"))
    except ValueError:
        return
    # The tag may be left over from a longer file that this one was cut from.
    stated = min(3600 * hours + 60 * minutes + seconds, container.duration / av.time_base)
    if end < 0.9 * stated - 1:
        raise BadRecord("cut short", f"its frames end at {end:.1f} s of a stated {stated:.1f} s")
