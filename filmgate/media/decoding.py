"""The frames of a local video file, sampled by time and shown as a player shows them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from PIL import Image

from filmgate.data import BadRecord
from filmgate.media.containers import DECODER_OPTIONS, open_video, packets, video_track
from filmgate.media.limits import MAX_FRAMES
from filmgate.media.sampling import choose_sampling
from filmgate.media.timeline import check_size, read_timeline

MAX_DAMAGED_SHARE = 0.02
"""Of packets that fail to decode. Recorded streams often lose a few, which players pass over."""

TRANSPOSES = {
    (-1, 0, 0, 1): Image.Transpose.FLIP_LEFT_RIGHT,
    (1, 0, 0, -1): Image.Transpose.FLIP_TOP_BOTTOM,
    (-1, 0, 0, -1): Image.Transpose.ROTATE_180,
    (0, -1, 1, 0): Image.Transpose.ROTATE_90,
    (0, 1, -1, 0): Image.Transpose.ROTATE_270,
    (0, 1, 1, 0): Image.Transpose.TRANSPOSE,
    (0, -1, -1, 0): Image.Transpose.TRANSVERSE,
}
"""By the signs of a display matrix's upper left 2 × 2."""


@dataclass(frozen=True)
class Picture:
    """A decoded image that stands for one or more sampled frames."""

    image: Image.Image
    """RGB, and upright."""
    pixel_aspect: float
    """A pixel's width over its height."""
    repeats: int
    """How many frames in a row it stands for: more than one where it stays on screen for several spans."""


class VideoFile:
    """A video file. Both opening it and decoding it raise BadRecord for a bad file."""

    def __init__(
        self, path: str, frames_per_second: float, min_frames: int = 1, on_packet: Callable[[], None] = lambda: None
    ) -> None:
        """Reads the timestamps alone. `on_packet` is called for each packet read, now or while decoding."""
        self.path = path
        self.on_packet = on_packet
        self.timeline = read_timeline(path, on_packet)
        self.sampling = choose_sampling(self.timeline.seconds, len(self.timeline.times), frames_per_second, min_frames)
        if self.sampling.frames > MAX_FRAMES:
            detail = f"it gives {self.sampling.frames:,} frames at this rate, and the limit is {MAX_FRAMES:,}"
            raise BadRecord("too long", detail)

    def pictures(self, threads: int = 1) -> Iterator[Picture]:
        """The pictures of the sampled frames, in order. Their repeats add up to `sampling.frames`."""
        sample_times = self.sampling.times()
        samples_done = 0
        with open_video(self.path) as container:
            track = video_track(container)
            track.codec_context.options = dict(DECODER_OPTIONS)
            track.thread_count = threads
            track.thread_type = av.codec.context.ThreadType.AUTO
            frames = self._frames(container, track)
            on_screen = next(frames, None)
            if on_screen is None:
                raise BadRecord("damaged", "none of its frames can be decoded")
            display = _Display(track, on_screen)
            for frame in frames:
                # The samples before this frame appears belong to the one that it replaces.
                samples_due = int(np.searchsorted(sample_times, self._time(frame)))
                if samples_due > samples_done:
                    yield display.picture(on_screen, samples_due - samples_done)
                    samples_done = samples_due
                on_screen = frame
            if samples_done < len(sample_times):
                yield display.picture(on_screen, len(sample_times) - samples_done)

    def _frames(self, container: InputContainer, track: av.VideoStream) -> Iterator[av.VideoFrame]:
        """Decoded frames in the order shown, less some that are not sampled."""
        times = self.timeline.times
        sampled_pictures = np.searchsorted(times, self.sampling.times(), "right") - 1
        sampled_times = set(times[sampled_pictures].tolist())
        # H.264 marks the frames that no other refers to. AVI and MPEG-PS do not say when those are shown.
        can_skip = track.codec_context.name == "h264" and container.format.name not in ("avi", "asf", "mpeg")
        started = False
        failures = 0
        for packet in packets(container, track, self.on_packet):
            skip = started and can_skip and self._time(packet) not in sampled_times
            track.codec_context.skip_frame = "NONREF" if skip else "DEFAULT"
            try:
                frames = track.decode(packet)
            except av.InvalidDataError as error:
                if started:  # a recording may begin between key frames
                    failures += 1
                if failures > max(1, MAX_DAMAGED_SHARE * len(times)):
                    detail = f"over {MAX_DAMAGED_SHARE:.0%} of its frames cannot be decoded"
                    raise BadRecord("damaged", f"{detail}, as at {self._time(packet):.1f} s") from error
                continue
            for frame in frames:
                if frame.interlaced_frame:  # it may come as two packets, of which only one has its timestamp
                    can_skip = False
                started = True
                yield frame
        yield from track.decode(None)

    def _time(self, timed: av.Packet | av.VideoFrame) -> float:
        """When a packet or a frame is shown, in seconds from the video's first timestamp."""
        return (timed.pts or 0) * float(timed.time_base or 0) - self.timeline.start


class _Display:
    """Turns a track's frames into upright RGB pictures."""

    def __init__(self, track: av.VideoStream, first: av.VideoFrame) -> None:
        self.reformatter = VideoReformatter()
        self.pixel_aspect = float(track.sample_aspect_ratio or 1)
        self.transpose = None
        matrix = first.side_data.get("DISPLAYMATRIX")
        if matrix is not None:
            signs = _matrix_signs(bytes(matrix))
            self.transpose = TRANSPOSES.get(signs)
            swaps_axes = self.transpose is not None and signs[0] == 0
            if swaps_axes:
                self.pixel_aspect = 1 / self.pixel_aspect

    def picture(self, frame: av.VideoFrame, repeats: int) -> Picture:
        check_size(frame.width, frame.height)  # the size may change along the way
        plane = self.reformatter.reformat(frame, format="rgb24", threads=1).planes[0]
        image = Image.frombytes("RGB", (frame.width, frame.height), memoryview(plane), "raw", "RGB", plane.line_size)
        if self.transpose is not None:
            image = image.transpose(self.transpose)
        return Picture(image, self.pixel_aspect, repeats)


def _matrix_signs(matrix: bytes) -> tuple[int, int, int, int]:
    """The signs of the upper left 2 × 2 of a 3 × 3 display matrix. An entry far under the largest counts as 0."""
    entries = np.frombuffer(matrix, np.int32)[[0, 1, 3, 4]].astype(float)
    is_large = np.abs(entries) > np.abs(entries).max() / 10
    a, b, c, d = np.where(is_large, np.sign(entries), 0).astype(int).tolist()
    return a, b, c, d
