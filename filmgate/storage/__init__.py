"""Files by location. A location is a string: an absolute path, or a gs:// URI.

Each function that touches a file passes its work to the location's `Backend`: a disk, or Cloud Storage.
"""

import glob
import os
import posixpath
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from types import MappingProxyType
from typing import BinaryIO

from filmgate.base.errors import InputError
from filmgate.storage import sequences
from filmgate.storage.backend import Backend, DatedFile, File
from filmgate.storage.local import Disk


def is_local(location: str) -> bool:
    """Whether a location is a path, and not a URI such as gs://bucket/name."""
    scheme, separator, _ = location.partition("://")
    is_uri = bool(separator) and scheme.isalnum()
    return not is_uri


def _backend(location: str) -> Backend:
    if is_local(location):
        return Disk()
    if not location.startswith("gs://"):
        raise InputError(f"{location}: expected a local path or a gs:// location")
    from filmgate.storage.cloud import Cloud  # Google's client takes a second to import

    return Cloud()


def resolve(location: str, folder: str = ".") -> str:
    """The absolute form of a location, where a relative one starts at `folder`."""
    if not is_local(location):
        return location.rstrip("/")
    path = os.path.expanduser(location)  # noqa: PTH111 (pathlib raises on an unknown user)
    if is_local(folder) or Path(path).is_absolute():
        return os.path.abspath(Path(folder, path))  # noqa: PTH100 (links are kept as typed)
    scheme, _, rest = folder.partition("://")
    return f"{scheme}://{posixpath.normpath(join(rest, path))}"


def resolve_pattern(pattern: str, folder: str = ".") -> str:
    """As `resolve`, but a `[` or `*` in the folder's own name is no wildcard."""
    literal = resolve(pattern, folder)
    if is_local(literal) and exists(literal):
        return literal
    return resolve(pattern, glob.escape(resolve(folder)))


def join(folder: str, *names: str) -> str:
    """The location of `names`, each within the one before, under a folder."""
    return posixpath.join(folder, *names)


def parent(location: str) -> str:
    """The folder that holds a location."""
    return posixpath.dirname(location)


def stat(uri: str) -> File | None:
    """The file there, or None for a folder or nothing. An image sequence is one file."""
    if sequences.is_sequence(uri):
        return sequences.as_file(uri, sequences.images_in(_backend(uri), uri))
    return _backend(uri).stat(uri)


def exists(uri: str) -> bool:
    """Whether there is a file or a folder there. A folder that is half published or half removed is not there."""
    return _backend(uri).exists(uri)


def match(pattern: str) -> list[File]:
    """The files that a glob pattern names; for a folder, the files directly in it that are not hidden."""
    return _backend(pattern).match(pattern)


def files_in(folder: str) -> list[File]:
    """The files directly in a folder, hidden ones too. The folder need not exist."""
    return _backend(folder).files_in(folder)


def gone(files: Iterable[File]) -> set[File]:
    """Those of some listed files that have since been removed or changed. It lists each of their folders once."""
    listed = set(files)
    folders = {parent(file.uri) for file in listed}
    present = {file for folder in folders for file in files_in(folder)}
    # A listing may spell a name in another way, such as in another letter case.
    return {file for file in listed - present if stat(file.uri) != file}


def names(folder: str) -> list[str]:
    """The sorted names of the files and folders directly in a folder, without hidden ones. It need not exist."""
    return _backend(folder).names(folder)


def walk(folder: str) -> list[DatedFile]:
    """Every file under a folder at any depth, hidden ones too."""
    return _backend(folder).walk(folder)


def checksum(file: File) -> str:
    """A file's `SIZE-CRC32C`. A bucket gives it without a download."""
    return _backend(file.uri).checksum(file)


def digest(file: File) -> str:
    """A file's `SIZE-CRC32C-BLAKE3`, for which all its bytes are read."""
    if sequences.is_sequence(file.uri):
        return sequences.digest(_backend(file.uri), file.uri)
    return _backend(file.uri).digest(file)


def checksums(folder: str, known: Mapping[str, str] = MappingProxyType({})) -> dict[str, str]:
    """The checksum of each file under a folder that is not hidden, by its relative path. No `known` one is read."""
    return _backend(folder).checksums(folder, known)


def open_file(uri: str) -> BinaryIO:
    """A seekable stream of a file's bytes."""
    return _backend(uri).open(uri)


def read_bytes(uri: str, span: range | None = None) -> bytes:
    """A file's bytes, or those at the positions in `span`."""
    return _backend(uri).read(uri, span)


def write_bytes(uri: str, data: bytes) -> None:
    """Writes or replaces a file. No reader sees half of it."""
    _backend(uri).write(uri, data)


def create(uri: str, data: bytes) -> bool:
    """Writes a file unless there is one, and returns whether it did."""
    return _backend(uri).create(uri, data)


@contextmanager
def fetched(uri: str) -> Iterator[Path]:
    """Yields the local path of a file or a folder, to read within the block. It downloads what is remote."""
    is_sequence = sequences.is_sequence(uri)
    with _backend(uri).fetched(parent(uri) if is_sequence else uri) as path:
        yield path / posixpath.basename(uri) if is_sequence else path


def staged(uri: str) -> AbstractContextManager[Path]:
    """Yields a local path at which to make a file or a folder, which is published if the block ends well.

    A file replaces the one that is there. A folder is dropped if there is one already.
    """
    return _backend(uri).staged(uri)


def copy(source: str, target: str) -> None:
    """Copies a file or a folder."""
    with fetched(source) as original, staged(target) as draft:
        if original.is_dir():
            shutil.copytree(original, draft)
        else:
            shutil.copyfile(original, draft)


def scratch(uri: str) -> Path | None:
    """Where to keep temporary files on their way to a folder.

    Returns that folder, made if need be, if it is local. Otherwise None, which `tempfile` takes for the system's place.
    """
    if not is_local(uri):
        return None
    Path(uri).mkdir(parents=True, exist_ok=True)
    return Path(uri)


def remove(uri: str) -> None:
    """Removes a file or a folder, if it is there."""
    _backend(uri).remove(uri)


def is_writable(folder: str) -> bool:
    """Whether files can be made in a local folder, which need not exist yet. A bucket is taken to allow it."""
    if not is_local(folder):
        return True
    nearest_existing = next(path for path in (Path(folder), *Path(folder).parents) if os.path.lexists(path))
    return nearest_existing.is_dir() and os.access(nearest_existing, os.W_OK)


def free_bytes(uri: str) -> float:
    """The room left for writing there. It is infinite in a bucket."""
    return _backend(uri).free_bytes(uri)
