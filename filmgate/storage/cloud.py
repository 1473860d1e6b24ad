"""Files in Google Cloud Storage."""

import base64
import io
import math
import posixpath
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, BinaryIO

from google.cloud.storage import Blob

from filmgate.runtime import Failure
from filmgate.storage import folders, objects
from filmgate.storage.backend import Entry, File, format_checksum, is_hidden

READ_BYTES = 16 << 20


class Cloud:
    def stat(self, uri: str) -> File | None:
        found = objects.find(uri)
        return _file(found) if found else None

    def exists(self, uri: str) -> bool:
        return objects.find(uri) is not None or folders.exists(uri)

    def match(self, pattern: str) -> list[File]:
        literal = re.split(r"[*?\[]", pattern)[0]
        if rest := pattern.removeprefix(literal):
            blobs, inner = objects.listing(literal, deep="/" in rest or "**" in rest)
            files = list(map(_file, blobs))
            # The same listing shows whether the wildcards are part of a real name.
            if not (pattern in inner or any(f"{file.uri}/".startswith(f"{pattern}/") for file in files)):
                return [file for file in files if _matches(file.uri.split("/"), pattern.split("/"))]
        if file := self.stat(pattern):
            return [file]
        return [file for file in self.files_in(pattern) if not posixpath.basename(file.uri).startswith(".")]

    def files_in(self, folder: str) -> list[File]:
        return list(map(_file, objects.listing(f"{folder}/", deep=False)[0]))

    def names(self, folder: str) -> list[str]:
        blobs, inner = objects.listing(f"{folder}/", deep=False)
        names = map(posixpath.basename, [*(blob.name for blob in blobs), *inner])
        return sorted(name for name in names if not name.startswith("."))

    def walk(self, folder: str) -> list[Entry]:
        blobs, _ = objects.listing(f"{folder}/", deep=True)
        return [Entry(objects.uri_of(blob), blob.size, blob.updated.timestamp()) for blob in blobs]

    def checksum(self, file: File) -> str:
        return format_checksum(file.size, int.from_bytes(base64.b64decode(file.stamp.partition("-")[2])))

    def checksums(self, folder: str) -> dict[str, str]:
        files = {
            each.uri.removeprefix(f"{folder}/"): each for each in map(_file, objects.listing(f"{folder}/", True)[0])
        }
        return {name: self.checksum(file) for name, file in files.items() if not is_hidden(name)}

    def read(self, uri: str, span: range | None = None) -> bytes:
        return objects.read(uri, span)

    def open(self, uri: str) -> BinaryIO:
        if (found := objects.find(uri)) is None:
            raise Failure(f"{uri} is no longer there")
        return io.BufferedReader(_Stream(found), min(READ_BYTES, found.size + 1))

    def write(self, uri: str, data: bytes) -> None:
        objects.upload(uri, data)

    def create(self, uri: str, data: bytes) -> bool:
        return objects.create(uri, data)

    @contextmanager
    def fetched(self, uri: str) -> Iterator[Path]:
        with _local_path(uri) as path:
            if found := objects.find(uri):
                objects.download(found, path)
            else:
                folders.download(uri, path)
            yield path

    @contextmanager
    def staged(self, uri: str) -> Iterator[Path]:
        with _local_path(uri) as path:
            yield path
            if path.is_dir():
                folders.publish(path, uri)
            else:
                objects.upload(uri, path)

    def remove(self, uri: str) -> None:
        if objects.find(uri):
            objects.delete(uri)
        else:
            folders.remove(uri)

    def free_bytes(self, uri: str) -> float:
        return math.inf


class _Stream(io.RawIOBase):
    """One generation of an object, so that a file that is replaced meanwhile is never read as a mix of both."""

    def __init__(self, found: Blob) -> None:
        self._found, self._position = found, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._found.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        uri, span = objects.uri_of(self._found), range(self._found.size)[self._position :][: len(buffer)]
        try:
            data = objects.read(uri, span, self._found.generation)
        except FileNotFoundError:
            raise Failure(f"{uri} changed while it was being read. Run again once it is written.") from None
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def _file(blob: Blob) -> File:
    return File(objects.uri_of(blob), blob.size, f"{blob.generation}-{blob.crc32c}")


def _matches(names: Sequence[str], pattern: Sequence[str]) -> bool:
    """As `glob` on a disk: `*` stays within a name, `**` spans folders, and neither takes a hidden name."""
    if not (names and pattern):
        return not names and not pattern
    visible = pattern[0].startswith(".") or not names[0].startswith(".")
    if pattern[0] == "**":
        return _matches(names, pattern[1:] or ["*"]) or (visible and _matches(names[1:], pattern))
    return visible and fnmatchcase(names[0], pattern[0]) and _matches(names[1:], pattern[1:])


@contextmanager
def _local_path(uri: str) -> Iterator[Path]:
    """A local path with the same ending, from which libraries choose a format."""
    with tempfile.TemporaryDirectory(prefix="filmgate-") as scratch:
        yield Path(scratch, f"local-{posixpath.basename(uri)}")
