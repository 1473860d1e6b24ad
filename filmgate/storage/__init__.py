"""Files by location. A location is a string: an absolute path, or a URI.

`Backend` describes each operation.
"""

import glob
import os
import posixpath
import shutil
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import BinaryIO

from filmgate.base.errors import InputError
from filmgate.storage.backend import Backend, Entry, File
from filmgate.storage.local import Disk


def is_local(location: str) -> bool:
    scheme, found, _ = location.partition("://")
    return not (found and scheme.isalnum())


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
    return posixpath.join(folder, *names)


def parent(location: str) -> str:
    return posixpath.dirname(location)


def stat(uri: str) -> File | None:
    return _backend(uri).stat(uri)


def exists(uri: str) -> bool:
    return _backend(uri).exists(uri)


def match(pattern: str) -> list[File]:
    return _backend(pattern).match(pattern)


def files_in(folder: str) -> list[File]:
    return _backend(folder).files_in(folder)


def gone(files: Iterable[File]) -> set[File]:
    """Those of some listed files that have since been removed or changed. It lists each of their folders once."""
    listed = set(files)
    folders = {parent(file.uri) for file in listed}
    present = {file for folder in folders for file in files_in(folder)}
    # A listing may spell a name in another way.
    return {file for file in listed - present if stat(file.uri) != file}


def names(folder: str) -> list[str]:
    return _backend(folder).names(folder)


def walk(folder: str) -> list[Entry]:
    return _backend(folder).walk(folder)


def checksum(file: File) -> str:
    return _backend(file.uri).checksum(file)


def digest(file: File) -> str:
    return _backend(file.uri).digest(file)


def checksums(folder: str) -> dict[str, str]:
    return _backend(folder).checksums(folder)


def open_file(uri: str) -> BinaryIO:
    return _backend(uri).open(uri)


def read_bytes(uri: str, span: range | None = None) -> bytes:
    return _backend(uri).read(uri, span)


def write_bytes(uri: str, data: bytes) -> None:
    _backend(uri).write(uri, data)


def create(uri: str, data: bytes) -> bool:
    return _backend(uri).create(uri, data)


def fetched(uri: str) -> AbstractContextManager[Path]:
    return _backend(uri).fetched(uri)


def staged(uri: str) -> AbstractContextManager[Path]:
    return _backend(uri).staged(uri)


def copy(source: str, target: str) -> None:
    """Copies a file or a folder."""
    with fetched(source) as original, staged(target) as draft:
        if original.is_dir():
            shutil.copytree(original, draft)
        else:
            shutil.copyfile(original, draft)


def scratch(uri: str) -> Path | None:
    """Where to keep temporary files on their way to a folder: in it if it is local, else the system's place."""
    if not is_local(uri):
        return None
    Path(uri).mkdir(parents=True, exist_ok=True)
    return Path(uri)


def remove(uri: str) -> None:
    _backend(uri).remove(uri)


def free_bytes(uri: str) -> float:
    return _backend(uri).free_bytes(uri)
