"""Files on a disk. Everything is written under a hidden name, flushed, and then given its own."""

import errno
import glob
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from posixpath import splitext
from stat import S_ISREG
from typing import BinaryIO

import google_crc32c

from filmgate.base.digests import CHUNK_BYTES, format_checksum, read_digest
from filmgate.base.errors import InputError
from filmgate.base.suffixes import VIDEO_SUFFIXES
from filmgate.storage.backend import DRAFT, DatedFile, File, is_hidden

BUFFER_BYTES = 1 << 16
"""The usual few kilobytes would cost two system calls for each small record."""


class BrokenLink(InputError, FileNotFoundError):
    """A link leads to nothing. Where a missing file is not expected, that is the user's to mend."""


class Disk:
    """The `Backend` of local paths."""

    def stat(self, uri: str) -> File | None:
        try:
            status = os.stat(uri)  # noqa: PTH116 (making a `Path` takes longer than the call)
        except (OSError, ValueError):
            # A link to a video that has gone is listed, and so is one bad record. Any other may have led to a folder.
            is_lost_video = splitext(uri)[1].lower() in VIDEO_SUFFIXES and os.path.islink(uri)  # noqa: PTH114
            return File(uri, 0, "") if is_lost_video else None
        return File(uri, status.st_size, str(status.st_mtime_ns)) if S_ISREG(status.st_mode) else None

    def exists(self, uri: str) -> bool:
        return os.path.exists(uri)  # noqa: PTH110

    def match(self, pattern: str) -> list[File]:
        paths = [pattern] if self.exists(pattern) else glob.glob(pattern, recursive=True)  # noqa: PTH207
        if len(paths) == 1 and Path(paths[0]).is_dir():
            paths = [str(Path(paths[0], name)) for name in self.names(paths[0])]
        files = []
        for path in sorted(paths):
            file = self.stat(path)
            if file:
                files.append(file)
            else:
                _refuse_broken_link(path)  # it may have led to a whole folder
        return files

    def files_in(self, folder: str) -> list[File]:
        names = os.listdir(folder) if os.path.isdir(folder) else []  # noqa: PTH112, PTH208
        files = [self.stat(f"{folder.rstrip('/')}/{name}") for name in names]
        return [file for file in files if file]

    def names(self, folder: str) -> list[str]:
        return sorted(path.name for path in Path(folder).glob("[!.]*"))

    def walk(self, folder: str) -> list[DatedFile]:
        entries = []
        for parent, _, names in os.walk(folder):
            for name in names:
                with suppress(FileNotFoundError):  # a draft that has just been published
                    status = Path(parent, name).lstat()
                    entries.append(DatedFile(str(Path(parent, name)), status.st_size, status.st_mtime))
        return entries

    def checksum(self, file: File) -> str:
        with self.open(file.uri) as stream:
            crc32c = 0
            for chunk in iter(lambda: stream.read(CHUNK_BYTES), b""):
                crc32c = google_crc32c.extend(crc32c, chunk)
            return format_checksum(stream.tell(), crc32c)

    def digest(self, file: File) -> str:
        with self.open(file.uri) as stream:
            return read_digest(stream)

    def checksums(self, folder: str, known: Mapping[str, str]) -> dict[str, str]:
        checksums = {}
        for entry in self.walk(folder):
            name = entry.uri.removeprefix(f"{folder}/")
            if not is_hidden(name):
                with suppress(FileNotFoundError):  # another process is removing the folder
                    checksums[name] = known.get(name) or self.checksum(File(entry.uri, entry.size, ""))
        return checksums

    def read(self, uri: str, span: range | None = None) -> bytes:
        with self.open(uri) as stream:
            if span is None:
                return stream.read()
            stream.seek(span.start)
            return stream.read(len(span))

    def open(self, uri: str) -> BinaryIO:
        _refuse_broken_link(uri)
        return Path(uri).open("rb", BUFFER_BYTES)

    def write(self, uri: str, data: bytes) -> None:
        with self.staged(uri) as path:
            path.write_bytes(data)

    def create(self, uri: str, data: bytes) -> bool:
        with self._draft(uri) as draft:
            draft.write_bytes(data)
            _flush(draft)
            try:
                os.link(draft, uri)
            except FileExistsError:
                return False
        return True

    @contextmanager
    def fetched(self, uri: str) -> Iterator[Path]:
        _refuse_broken_link(uri)
        yield Path(uri)

    @contextmanager
    def staged(self, uri: str) -> Iterator[Path]:
        if self.exists(uri) and not (Path(uri).is_file() or Path(uri).is_dir()):
            raise InputError(f"{uri} is a device or a pipe. Files are written whole and then renamed, so name a file.")
        uri = os.path.realpath(uri)  # a link stays a link
        with self._draft(uri) as draft:
            yield draft
            _flush(draft)
            try:
                draft.replace(uri)
            except OSError as error:
                if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):  # a folder that is already there stays
                    raise

    def remove(self, uri: str) -> None:
        path = Path(uri)
        if path.is_dir() and not path.is_symlink():
            # Renamed first, so that a kill leaves no half of it under its name.
            with suppress(FileNotFoundError):
                hidden = path.rename(path.with_name(DRAFT + uuid.uuid4().hex[:12]))
                shutil.rmtree(hidden, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)

    def free_bytes(self, uri: str) -> float:
        nearest_existing = next(path for path in (Path(uri), *Path(uri).parents) if path.exists())
        return shutil.disk_usage(nearest_existing).free

    @contextmanager
    def _draft(self, uri: str) -> Iterator[Path]:
        """Yields a hidden path beside `uri`, and afterwards removes whatever is still at it."""
        # The name keeps its ending, from which libraries choose a format.
        draft = Path(uri).with_name(f"{DRAFT}{uuid.uuid4().hex[:12]}-{Path(uri).name}")
        draft.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
        finally:
            self.remove(str(draft))


def _refuse_broken_link(uri: str) -> None:
    if os.path.islink(uri) and not os.path.exists(uri):  # noqa: PTH110, PTH114
        raise BrokenLink(f"{uri} is a link to nothing")


def _flush(path: Path) -> None:
    for file in filter(Path.is_file, [path, *path.rglob("*")]):
        with file.open("rb") as stream:
            os.fsync(stream.fileno())
