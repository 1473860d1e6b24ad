"""A finished folder lists its files with their checksums, so that damage is found before the files are used."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from zipfile import BadZipFile, ZipFile

import google_crc32c

from filmgate import storage
from filmgate.base.console import warn
from filmgate.base.digests import format_checksum
from filmgate.base.errors import Damaged
from filmgate.storage.documents import MANIFEST, Document

CHECKSUMS = "checksums.json"


class Checksums(Document):
    files: dict[str, str]
    """Each file's size and CRC-32C, by its relative path."""


def write_checksums(folder: str, without: str = "") -> None:
    storage.write_bytes(storage.join(folder, CHECKSUMS), _list_of(storage.checksums(folder), without))


def _list_of(found: Mapping[str, str], without: str = "") -> bytes:
    return Checksums(files={name: found[name] for name in sorted(found) if name not in (CHECKSUMS, without)}).encode()


def listed_as_whole(root: str) -> set[str]:
    """The folders under `root` that one listing of a bucket shows to be finished and whole.

    A folder's list is not read: it is written anew from the listing, and must have the checksum of the stored one.
    """
    folders, whole = defaultdict[str, dict[str, str]](dict), set()
    for path, checksum in ({} if storage.is_local(root) else storage.checksums(root)).items():
        folder, _, name = path.partition("/")
        folders[folder][name] = checksum
    for folder, found in folders.items():
        data = _list_of(found)
        if MANIFEST in found and found.get(CHECKSUMS) == format_checksum(len(data), google_crc32c.value(data)):
            whole.add(folder)
    return whole


def read_checksums(folder: str) -> dict[str, str] | None:
    """None if the folder has no list that can be read."""
    try:
        return Checksums.read(storage.join(folder, CHECKSUMS)).files
    except (Damaged, FileNotFoundError):
        return None


def mismatches(expected: Mapping[str, str], found: Mapping[str, str]) -> list[str]:
    """The files that are missing or changed. Files that were added do no harm."""
    return sorted(name for name, checksum in expected.items() if found.get(name) != checksum)


def keep_if_whole(folder: str, whole_without_list: Callable[[str], bool] = lambda folder: True) -> bool:
    """Whether a stage's folder is finished and whole. A damaged one is removed, so that the stage makes it again.

    A folder whose writer is just finishing, or was killed then, has no list. It gets one if `whole_without_list`
    finds nothing wrong.
    """
    if not storage.exists(storage.join(folder, MANIFEST)):
        return False
    if (expected := read_checksums(folder)) is not None:
        damaged = mismatches(expected, storage.checksums(folder))
    elif not (damaged := [] if whole_without_list(folder) else [""]):
        write_checksums(folder)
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
