"""The program of a decoder process. Its arguments are the descriptor of its socket and its parent's id."""

import io
import os
import pickle
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from PIL import Image

from filmgate.data import BadRecord
from filmgate.media.decoding import Picture, VideoFile
from filmgate.media.messages import CRASHED, Decoded, DecodeRequest, Fault, Frame, Message, SoundWindow
from filmgate.media.preparation import log_mel, resize_and_crop
from filmgate.media.sound import has_sound, sound_windows

THUMBNAIL_SIDE = 160
HEARTBEAT_SECONDS = 0.2


def answer(request: DecodeRequest, on_packet: Callable[[], None]) -> Iterator[Message]:
    """Decodes a file, and yields its frames and sound as messages, prepared for the encoders."""
    settings = request.settings
    video = VideoFile(request.path, settings.frames_per_second, settings.min_frames, on_packet)
    yield video.sampling

    thumbnail = b""
    frames_done = 0
    for picture in video.pictures(request.threads):
        yield Frame(resize_and_crop(picture.image, settings.images, picture.pixel_aspect), picture.repeats)
        frames_done += picture.repeats
        if not thumbnail and frames_done > video.sampling.frames // 2:
            thumbnail = _thumbnail(picture)

    sound = settings.sound
    if sound:
        for window in sound_windows(video, sound.sample_rate, sound.window_samples):
            yield SoundWindow(log_mel(window, sound) if window.any() else None)
    yield Decoded(thumbnail, no_sound=sound is not None and not has_sound(video))


def _thumbnail(picture: Picture) -> bytes:
    """A small JPEG of the picture, in the shape that it has on screen."""
    shown = (picture.image.width * picture.pixel_aspect, picture.image.height)
    width, height = (max(1, round(side * THUMBNAIL_SIDE / max(shown))) for side in shown)
    jpeg = io.BytesIO()
    small = picture.image.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=2)
    small.save(jpeg, "JPEG")
    return jpeg.getvalue()


def serve(channel: socket.socket) -> None:
    """Answers requests until the other end closes. Sends None once ready, and as a sign of progress."""
    last_sent = 0.0

    def send(message: Message | None) -> None:
        nonlocal last_sent
        channel.sendall(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
        last_sent = time.monotonic()

    def on_packet() -> None:
        if time.monotonic() - last_sent > HEARTBEAT_SECONDS:
            send(None)

    send(None)
    requests = channel.makefile("rb")
    while True:
        request = pickle.load(requests)
        try:
            for message in answer(request, on_packet):
                send(message)
        except BadRecord as bad:
            send(Fault(bad.kind, bad.detail))
        except MemoryError:
            send(Fault(CRASHED, "the decoder ran out of memory on it"))
        except Exception as error:  # PyAV raises ValueError and others on strange files
            send(Fault("damaged", f"it cannot be decoded: {error!r}"))


def _exit_when_parent_does(parent: int) -> None:
    # A hung decoder never sees its socket close. PR_SET_PDEATHSIG would fire when the thread that started it ends.
    while os.getppid() == parent:
        time.sleep(0.25)
    os._exit(1)


if __name__ == "__main__":
    descriptor, parent_id = map(int, sys.argv[1:])
    threading.Thread(target=_exit_when_parent_does, args=(parent_id,), daemon=True).start()
    with suppress(EOFError, ConnectionError):
        serve(socket.socket(fileno=descriptor))
