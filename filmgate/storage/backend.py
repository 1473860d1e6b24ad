"""What a place that holds files must do."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Protocol

DRAFT = ".draft-"
"""Starts the name of whatever is not yet published, or no longer is."""


@dataclass(frozen=True)
class File:
    """A file as it was when it was listed."""

    uri: str
    size: int
    stamp: str
    """Changes whenever the content does."""


@dataclass(frozen=True)
class DatedFile:
    """A file with the time of its last change, as `walk` lists it."""

    uri: str
    size: int
    modified: float
    """Seconds since the epoch."""


def is_hidden(path: str) -> bool:
    """Whether any name in a path starts with a dot."""
    return path.startswith(".") or "/." in path


class Backend(Protocol):
    """A place that holds files. Readers never see half a file, however a writer ends."""

    def stat(self, uri: str) -> File | None:
        """The file there, or None for a folder or nothing."""

    def exists(self, uri: str) -> bool:
        """Whether there is a file or a folder. A folder that is half published or half removed is not there."""

    def match(self, pattern: str) -> list[File]:
        """The files that a glob pattern names; for a folder, the files directly in it."""

    def files_in(self, folder: str) -> list[File]:
        """The files directly in a folder, which need not exist."""

    def names(self, folder: str) -> list[str]:
        """The files and folders directly in a folder, which need not exist."""

    def walk(self, folder: str) -> list[DatedFile]:
        """Every file under a folder at any depth, hidden ones too."""

    def checksum(self, file: File) -> str:
        """The size and CRC-32C of a file's bytes, spelt the same on any storage."""

    def digest(self, file: File) -> str:
        """The checksum and a strong hash of a file's bytes, all of which it reads."""

    def checksums(self, folder: str, known: Mapping[str, str]) -> dict[str, str]:
        """The checksum of each file under a folder that is not hidden, by its relative path. No `known` one is read."""

    def read(self, uri: str, span: range | None = None) -> bytes:
        """A file's bytes, or those at some positions."""

    def open(self, uri: str) -> BinaryIO:
        """A seekable stream of a file's bytes."""

    def write(self, uri: str, data: bytes) -> None:
        """Writes or replaces a file."""

    def create(self, uri: str, data: bytes) -> bool:
        """Writes a file unless there is one, and says whether it did."""

    def fetched(self, uri: str) -> AbstractContextManager[Path]:
        """A file or a folder on this machine, to read for as long as the context lasts."""

    def staged(self, uri: str) -> AbstractContextManager[Path]:
        """A path at which to make a file or a folder, published when the context ends well.

        A file replaces the one that is there. A folder is dropped if there is one already.
        """

    def remove(self, uri: str) -> None:
        """Removes a file or a folder, if it is there."""

    def free_bytes(self, uri: str) -> float:
        """The room left for writing there."""
