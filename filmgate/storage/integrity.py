"""A finished folder lists its files with their checksums, so that damage is found before the files are used."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from types import MappingProxyType
from zipfile import BadZipFile, ZipFile

import google_crc32c

from filmgate import storage
from filmgate.base.console import warn
from filmgate.base.digests import format_checksum
from filmgate.base.errors import Damaged
from filmgate.storage.documents import MANIFEST, Document

CHECKSUMS = "checksums.json"


class Checksums(Document):
    """The list of a folder's files, which is stored in it as `checksums.json`."""

    files: dict[str, str]
    """Each file's size and CRC-32C, by its relative path."""


def write_checksums(folder: str, without: str = "", known: Mapping[str, str] = MappingProxyType({})) -> None:
    """Stores the list of a folder's files in it. The file named `without` is left off.

    `known` has the checksums that were taken of some files as they were written, so that those are not read again.
    """
    storage.write_bytes(storage.join(folder, CHECKSUMS), _encoded_list(storage.checksums(folder, known), without))


def _encoded_list(checksums: Mapping[str, str], without: str = "") -> bytes:
    names = [name for name in sorted(checksums) if name not in (CHECKSUMS, without)]
    return Checksums(files={name: checksums[name] for name in names}).encode()


def listed_as_whole(root: str) -> set[str]:
    """The names of the folders under `root` that one listing of a bucket shows to be finished and whole.

    A folder's list is not read: it is written anew from the listing, and must have the checksum of the stored one.
    For a local `root`, the result is empty.
    """
    if storage.is_local(root):
        return set()
    by_folder: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for path, checksum in storage.checksums(root).items():
        folder, _, name = path.partition("/")
        by_folder[folder][name] = checksum
    whole = set()
    for folder, checksums in by_folder.items():
        data = _encoded_list(checksums)
        expected = format_checksum(len(data), google_crc32c.value(data))
        if MANIFEST in checksums and checksums.get(CHECKSUMS) == expected:
            whole.add(folder)
    return whole


def read_checksums(folder: str) -> dict[str, str] | None:
    """The checksums in a folder's stored list, by relative path. None if it has no list that can be read."""
    try:
        return Checksums.read(storage.join(folder, CHECKSUMS)).files
    except (Damaged, FileNotFoundError):
        return None


def mismatches(expected: Mapping[str, str], actual: Mapping[str, str]) -> list[str]:
    """The files that are missing or changed. Files that were added do no harm."""
    return sorted(name for name, checksum in expected.items() if actual.get(name) != checksum)


def keep_if_whole(folder: str, whole_without_list: Callable[[str], bool] = lambda folder: True) -> bool:
    """Whether a stage's folder is finished and whole. A damaged one is removed, so that the stage makes it again.

    A folder whose writer is just finishing, or was killed then, has no list. It gets one if `whole_without_list`
    finds nothing wrong.
    """
    if not storage.exists(storage.join(folder, MANIFEST)):
        return False
    expected = read_checksums(folder)
    if expected is not None:
        damaged = mismatches(expected, storage.checksums(folder))
    elif whole_without_list(folder):
        write_checksums(folder)
        damaged = []
    else:
        damaged = [""]  # the folder as a whole
    if damaged:
        warn(f"{storage.join(folder, damaged[0])} is damaged or missing, so that work is done again")
        storage.remove(folder)
    return not damaged


def is_whole_zip(uri: str) -> bool:
    """Whether a zip, such as a `.keras` file, is there and matches its own checksums."""
    try:
        with storage.fetched(uri) as path, ZipFile(path) as archive:
            return archive.testzip() is None
    except (BadZipFile, OSError, ValueError, RuntimeError, EOFError):
        return False
