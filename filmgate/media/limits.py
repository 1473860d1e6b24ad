"""Which video files are read."""

from posixpath import splitext

VIDEO_SUFFIXES = frozenset(
    {".3gp", ".avi", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".ogv", ".ts", ".webm"}
    | {".mxf", ".wmv"}
)
"""In lower case. They pick the videos out of a folder; how a file is decoded depends on its bytes alone."""

MAX_SIDE = 8192
"""The greatest width or height of a frame, in pixels."""

MAX_SECONDS = 24 * 3600

MAX_FRAMES = 500_000
"""The most frames sampled from one video, whose features are held in memory together."""

STALL_SECONDS = 60.0
"""How long the decoder may go without reading a packet before its file is given up."""


def is_video(uri: str) -> bool:
    """Whether a file is a video, by its suffix."""
    return splitext(uri)[1].lower() in VIDEO_SUFFIXES
