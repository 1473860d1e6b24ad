"""Files in Google Cloud Storage."""

import base64
import gzip
import io
import math
import posixpath
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, BinaryIO, cast

from google.cloud.storage import Blob
from google.cloud.storage.exceptions import DataCorruption

from filmgate.base.digests import checksum_in, format_checksum, read_digest
from filmgate.base.errors import Failure, Replaced
from filmgate.storage import folders, objects
from filmgate.storage.backend import DatedFile, File, is_hidden

READ_BYTES = 16 << 20


class Cloud:
    """The `Backend` of gs:// locations."""

    def stat(self, uri: str) -> File | None:
        blob = objects.find(uri)
        return _file(blob) if blob else None

    def exists(self, uri: str) -> bool:
        return objects.find(uri) is not None or folders.exists(uri)

    def match(self, pattern: str) -> list[File]:
        literal = re.split(r"[*?\[]", pattern)[0]
        wild = pattern.removeprefix(literal)
        if wild:
            blobs, subfolders = objects.listing(literal, deep="/" in wild or "**" in wild)
            files = [_file(blob) for blob in blobs]
            # The same listing shows whether the wildcards are part of a real name.
            is_real_name = pattern in subfolders or any(f"{file.uri}/".startswith(f"{pattern}/") for file in files)
            if not is_real_name:
                return [file for file in files if _matches(file.uri.split("/"), pattern.split("/"))]
        named_file = self.stat(pattern)
        if named_file:
            return [named_file]
        return [file for file in self.files_in(pattern) if not posixpath.basename(file.uri).startswith(".")]

    def files_in(self, folder: str) -> list[File]:
        blobs, _ = objects.listing(f"{folder}/", deep=False)
        return [_file(blob) for blob in blobs]

    def names(self, folder: str) -> list[str]:
        blobs, subfolders = objects.listing(f"{folder}/", deep=False)
        paths = [blob.name for blob in blobs] + subfolders
        names = map(posixpath.basename, paths)
        return sorted(name for name in names if not name.startswith("."))

    def walk(self, folder: str) -> list[DatedFile]:
        blobs, _ = objects.listing(f"{folder}/", deep=True)
        return [DatedFile(objects.uri_of(blob), blob.size, blob.updated.timestamp()) for blob in blobs]

    def checksum(self, file: File) -> str:
        return _checksum(objects.require(file.uri))

    def digest(self, file: File) -> str:
        blob = objects.require(file.uri)
        if _file(blob) != file:
            raise Replaced(f"{file.uri} has changed since it was listed. Run again once it is written.")
        return _digest(blob)

    def checksums(self, folder: str, known: Mapping[str, str]) -> dict[str, str]:
        listed, _ = objects.listing(f"{folder}/", deep=True)
        blobs = {objects.uri_of(blob).removeprefix(f"{folder}/"): blob for blob in listed}
        names = [name for name in blobs if not is_hidden(name)]
        with ThreadPoolExecutor(objects.THREADS) as pool:
            checksums = pool.map(_checksum, [blobs[name] for name in names])
            return dict(zip(names, checksums, strict=True))

    def read(self, uri: str, span: range | None = None) -> bytes:
        return objects.read(uri, span)

    def open(self, uri: str) -> BinaryIO:
        blob = objects.find(uri)
        if blob is None:
            raise Failure(f"{uri} is no longer there")
        return _open(blob)

    def write(self, uri: str, data: bytes) -> None:
        objects.upload(uri, data)

    def create(self, uri: str, data: bytes) -> bool:
        return objects.create(uri, data)

    @contextmanager
    def fetched(self, uri: str) -> Iterator[Path]:
        with _local_path(uri) as path:
            blob = objects.find(uri)
            if blob:
                objects.download(blob, path)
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

    def __init__(self, blob: Blob) -> None:
        self._blob = blob
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._blob.size}
        self._position = origins[whence] + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        uri = objects.uri_of(self._blob)
        unread = range(self._blob.size)[self._position :]
        span = unread[: len(buffer)]
        try:
            data = objects.read_stored(uri, span, self._blob.generation)
        except FileNotFoundError:
            raise Replaced(f"{uri} changed while it was being read. Run again once it is written.") from None
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def _open(blob: Blob) -> BinaryIO:
    """The bytes that were uploaded, even where the object is stored compressed."""
    stored = io.BufferedReader(_Stream(blob), min(READ_BYTES, blob.size + 1))
    return cast(BinaryIO, gzip.GzipFile(fileobj=stored)) if objects.is_compressed(blob) else stored


def _file(blob: Blob) -> File:
    return File(objects.uri_of(blob), blob.size, str(blob.generation))


def _stated_checksum(blob: Blob) -> str | None:
    """The checksum that Cloud Storage has for the uploaded bytes, if it has one."""
    if blob.crc32c is None or objects.is_compressed(blob):
        return None
    return format_checksum(blob.size, int.from_bytes(base64.b64decode(blob.crc32c)))


def _checksum(blob: Blob) -> str:
    blob = objects.with_crc32c(blob)
    return _stated_checksum(blob) or checksum_in(_digest(blob))


def _digest(blob: Blob) -> str:
    def read() -> str:
        with _open(blob) as stream:
            digest = read_digest(stream)
        if _stated_checksum(blob) not in (None, checksum_in(digest)):
            raise DataCorruption(None, "what arrived does not match the object's CRC-32C")
        return digest

    return objects.until_intact(objects.uri_of(blob), read)


def _matches(names: Sequence[str], pattern: Sequence[str]) -> bool:
    """As `glob` on a disk: `*` stays within a name, `**` spans folders, and neither takes a hidden name."""
    if not (names and pattern):
        return not names and not pattern
    visible = pattern[0].startswith(".") or not names[0].startswith(".")
    if pattern[0] == "**":
        if _matches(names, pattern[1:] or ["*"]):  # it spans no more folders
            return True
        return visible and _matches(names[1:], pattern)
    return visible and fnmatchcase(names[0], pattern[0]) and _matches(names[1:], pattern[1:])


@contextmanager
def _local_path(uri: str) -> Iterator[Path]:
    """A local path with the same ending, from which libraries choose a format."""
    with tempfile.TemporaryDirectory(prefix="filmgate-") as scratch:
        yield Path(scratch, f"local-{posixpath.basename(uri)}")
