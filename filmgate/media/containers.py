"""Opens one local video file, and nothing that it points to, and reads its packets."""

import re
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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
SOUND_PACKETS_A_CHECK = 20
"""One packet of sound in so many is checked for encryption."""


@contextmanager
def open_video(path: str) -> Iterator[InputContainer]:
    """Yields the container of a local file. Raises BadRecord if it cannot be opened, or read within the block."""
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
    """The track that a player would play: the first default one, or else the first. None if there is no sound."""
    return max(container.streams.audio, key=_is_default, default=None)


def _is_default(track: Stream) -> bool:
    return bool(track.disposition & Disposition.default)


def packets(container: InputContainer, track: Stream, on_packet: Callable[[], None]) -> Iterator[av.Packet]:
    """A track's packets in decoding order, each with a `pts`, on a clock that is never reset.

    `on_packet` is called for the packets of all tracks, as a sign of progress.
    """
    # MPEG streams may be joined end to end, each with a clock of its own.
    clock_may_reset = container.format.name in ("mpegts", "mpeg")
    shift = 0
    expected_at = None
    for packet in _readable_packets(container, track, on_packet):
        decoded_at = packet.pts if packet.dts is None else packet.dts
        if decoded_at is None:
            decoded_at = expected_at or 0
        if clock_may_reset and expected_at is not None and track.time_base is not None:
            gap_seconds = (decoded_at - expected_at) * track.time_base
            if not -0.5 < gap_seconds < CLOCK_JUMP_SECONDS:
                shift += expected_at - decoded_at
        expected_at = decoded_at + (packet.duration or 0)
        shown_at = decoded_at if packet.pts is None else packet.pts
        packet.pts = shown_at + shift
        yield packet


def _readable_packets(container: InputContainer, track: Stream, on_packet: Callable[[], None]) -> Iterator[av.Packet]:
    """A track's packets that hold data. Raises BadRecord if it is encrypted, or has no decoder."""
    if "enc_key_id" in track.metadata:
        raise _encrypted(track)
    if track.codec_context is None or track.time_base is None:
        raise BadRecord("unknown codec", f"there is no decoder for its {track.type} track")
    # The look-up is slow. Encryption starts at a key frame, and in sound every packet is one.
    check_every = 1 if track.type == "video" else SOUND_PACKETS_A_CHECK
    key_frames = 0
    for packet in container.demux():
        on_packet()
        if packet.stream is not track or not packet.size:
            continue
        if packet.is_keyframe:
            if key_frames % check_every == 0 and packet.has_sidedata("encryption_info"):
                raise _encrypted(track)
            key_frames += 1
        yield packet


def _encrypted(track: Stream) -> BadRecord:
    return BadRecord("encrypted", f"its {track.type} track is encrypted")
