"""What a server refuses, and with which status."""

from dataclasses import dataclass

from filmgate.base.errors import Failure

JSON_BYTES = 32 << 20
"""Parsed, JSON takes many times its size."""
MOST_VIDEOS = 1024
MOST_FRAMES = 100_000
"""In one request, with padding where it is a tensor."""
MOST_FILES = 64


@dataclass(frozen=True)
class Limits:
    """The limits that the user can set: on a request's bytes, on the number of requests, and on a request's time."""

    upload_bytes: int = 256 << 20
    requests: int = 256
    """How many may be in hand at once."""
    seconds: float = 120


class Refused(Failure):
    """A request is refused with this HTTP status."""

    def __init__(self, http_status: int, message: str) -> None:
        super().__init__(message)
        self.http_status = http_status


def require_size(videos: int, frames: int) -> None:
    """Refuses a request of too many videos or frames."""
    if videos > MOST_VIDEOS or frames > MOST_FRAMES:
        raise Refused(413, f"A request may hold at most {MOST_VIDEOS:,} videos and {MOST_FRAMES:,} frames. Split it.")
