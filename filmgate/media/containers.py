"""Opens one local video file, and nothing that it points to, and reads its packets."""

import re
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from typing import BinaryIO

import av
from av.container import InputContainer
from av.stream import Disposition, Stream

from filmgate.data import BadRecord
from filmgate.media.limits import MAX_SIDE
from filmgate.media.truncation import is_cut_short

OPTIONS = {
    # Containers that hold their own data. Those for sound alone are let in so that the refusal can say what they are.
    "format_whitelist": "mov,matroska,avi,flv,mpegts,mpeg,asf,ogg,mxf,gif,mp3,wav,flac,aac",
    # The file is handed over open, so FFmpeg has no need to open anything.
    "protocol_whitelist": "none",
}
DECODER_OPTIONS = {"max_pixels": str(MAX_SIDE**2)}
PLAYLIST = re.compile(rb"(\xef\xbb\xbf)?\s*(#EXTM3U|ffconcat|file\s+\S|\[playlist]|<asx|v=0|(?s:.*)<MPD)", re.I)
CLOCK_JUMP_SECONDS = 10


@contextmanager
def open_video(path: str) -> Iterator[InputContainer]:
    """Raises BadRecord for a file that cannot be opened as a container, or read once it is."""
    try:
        if not stat.S_ISREG(Path(path).stat().st_mode):
            raise BadRecord("unreadable", "it is a folder, a pipe or a device, not a file")
        with Path(path).open("rb") as file, _container(file) as container:
            yield container
    except av.FFmpegError as error:
        raise BadRecord("damaged", f"it cannot be decoded: {error.strerror}") from error
    except OSError as error:
        raise BadRecord("unreadable", f"it cannot be read: {error.strerror}") from error


def _container(file: BinaryIO) -> InputContainer:
    head = file.read(1024)
    if not head:
        raise BadRecord("empty", "the file is empty")
    if is_cut_short(file):
        raise BadRecord(
            "cut short", "the file ends before its container does, as after an unfinished copy or recording"
        )
    file.seek(0)
    try:
        return av.open(file, "r", options=DECODER_OPTIONS, container_options=OPTIONS, metadata_errors="replace")
    except av.FFmpegError as error:
        if PLAYLIST.match(head):
            detail = "it is a playlist, which points at other files or addresses; give the video files themselves"
            raise BadRecord("playlist", detail) from error
        detail = f"it is in no known video format, or its header is damaged; it starts with {head[:16]!r}"
        raise BadRecord("not a video", detail) from error


def video_track(container: InputContainer) -> av.VideoStream:
    """The track that a player would show: the first default one that is no cover art, or else the first."""
    stills = Disposition.attached_pic | Disposition.timed_thumbnails
    tracks = [track for track in container.streams.video if not track.disposition & stills]
    if not tracks and container.streams.audio:
        art = " with cover art" if container.streams.video else ""
        raise BadRecord("no video track", f"it holds sound{art}, and no video")
    if not tracks:
        raise BadRecord("no video track", "it holds neither video nor sound")
    return max(tracks, key=_is_default)


def sound_track(container: InputContainer) -> av.AudioStream | None:
    return max(container.streams.audio, key=_is_default, default=None)


def _is_default(track: Stream) -> bool:
    return bool(track.disposition & Disposition.default)


def packets(container: InputContainer, track: Stream, on_packet: Callable[[], None]) -> Iterator[av.Packet]:
    """A track's packets in decoding order, each with a `pts`, on a clock that is never reset.

    `on_packet` is called for the packets of all tracks, as a sign of progress.
    """
    if "enc_key_id" in track.metadata:
        raise _encrypted(track)
    if track.codec_context is None or track.time_base is None:
        raise BadRecord("unknown codec", f"there is no decoder for its {track.type} track")
    # MPEG streams may be joined end to end, each with a clock of its own.
    resets = container.format.name in ("mpegts", "mpeg")
    shift, expected = 0, None
    checks = cycle([True] if track.type == "video" else [True] + [False] * 19)
    for packet in container.demux():
        on_packet()
        if packet.stream is not track or not packet.size:
            continue
        # The look-up is slow. Encryption starts at a key frame, and in sound every packet is one.
        if packet.is_keyframe and next(checks) and packet.has_sidedata("encryption_info"):
            raise _encrypted(track)
        decoded_at = packet.pts if packet.dts is None else packet.dts
        if decoded_at is None:
            decoded_at = expected or 0
        if (
            resets
            and expected is not None
            and not -0.5 < (decoded_at - expected) * track.time_base < CLOCK_JUMP_SECONDS
        ):
            shift += expected - decoded_at
        expected = decoded_at + (packet.duration or 0)
        packet.pts = (decoded_at if packet.pts is None else packet.pts) + shift
        yield packet


def _encrypted(track: Stream) -> BadRecord:
    return BadRecord("encrypted", f"its {track.type} track is encrypted")
