"""Whole folders in Cloud Storage, which can rename nothing and is atomic only for one object.

A folder is uploaded as a hidden draft. Its writer then creates a claim in the folder, which names that draft.
Whoever finds the claim, its writer or a rival, copies the files of that one draft into place and deletes the
claim. So two writers never mix their files, and the next writer finishes the work of one that was killed.
While a claim is there, the folder does not count as existing.
"""

import json
import posixpath
import uuid
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path
from typing import TypeVar

from filmgate.storage import objects
from filmgate.storage.backend import DRAFT

T = TypeVar("T")

CLAIM = ".unfinished"
# Readers take these files to mean that the rest is there, so they come last and go first.
_WRITE_ORDER = {"saved_model.pb": 1, "manifest.json": 2}


def exists(folder: str) -> bool:
    """Whether the folder holds any object, and no claim."""
    blobs, _ = objects.listing(f"{folder}/", deep=True, most=1)
    return bool(blobs) and not objects.find(f"{folder}/{CLAIM}")


def download(folder: str, path: Path) -> None:
    """Downloads the folder's files into the local folder `path`."""
    listed, _ = objects.listing(f"{folder}/", deep=True)
    blobs = {objects.uri_of(blob).removeprefix(f"{folder}/"): blob for blob in listed}
    # An object's name is free text, and must not lead out of `path`.
    names = [name for name in blobs if name != CLAIM and {"", ".."}.isdisjoint(name.split("/"))]
    _in_parallel(lambda name: objects.download(blobs[name], path / name), names)


def publish(path: Path, folder: str) -> None:
    """Uploads a local folder, unless the target already exists."""
    names = [file.relative_to(path).as_posix() for file in path.rglob("*") if file.is_file()]
    draft = f"{DRAFT}{uuid.uuid4().hex[:12]}-{posixpath.basename(folder)}"
    uploaded = _beside(folder, draft)
    _in_parallel(lambda name: objects.upload(f"{uploaded}/{name}", path / name), names)
    while names and not exists(folder):
        objects.create(f"{folder}/{CLAIM}", _claim(draft, names))
        _finish_claim(folder)
    _in_parallel(objects.delete, [f"{uploaded}/{name}" for name in names])


def remove(folder: str) -> None:
    """Deletes the folder's objects, under a claim, so that no reader takes half of them for the folder."""
    blobs, _ = objects.listing(f"{folder}/", deep=True)
    if not blobs:
        return
    claim = f"{folder}/{CLAIM}"
    objects.upload(claim, _claim(None, []))
    uris = {objects.uri_of(blob) for blob in blobs} - {claim}
    for wave in reversed(_in_write_order(uris)):
        _in_parallel(objects.delete, wave)
    objects.delete(claim)


def _claim(draft: str | None, names: list[str]) -> bytes:
    """The content of a claim. With no draft, it says that the folder is being removed."""
    return json.dumps({"format": 1, "draft": draft, "files": names}).encode()


def _finish_claim(folder: str) -> None:
    """Finishes the upload or the removal that the folder's claim describes."""
    claim = _read_claim(folder)
    if claim is None:
        return
    if claim["draft"] is None:
        remove(folder)
        return
    draft = _beside(folder, claim["draft"])
    try:
        for wave in _in_write_order(claim["files"]):
            _in_parallel(lambda name: objects.copy_if_absent(f"{draft}/{name}", f"{folder}/{name}"), wave)
        objects.delete(f"{folder}/{CLAIM}")
    except FileNotFoundError:
        # A writer deletes its claim before its draft, so a claim that is still there has been abandoned.
        if _read_claim(folder) == claim:
            remove(folder)


def _read_claim(folder: str) -> dict | None:
    try:
        return json.loads(objects.read(f"{folder}/{CLAIM}"))
    except FileNotFoundError:
        return None


def _beside(folder: str, name: str) -> str:
    return posixpath.join(posixpath.dirname(folder), name)


def _in_write_order(names: Iterable[str]) -> list[list[str]]:
    """The names in waves. Each wave must be written before the next starts."""

    def write_order(name: str) -> int:
        return _WRITE_ORDER.get(posixpath.basename(name), 0)

    return [list(wave) for _, wave in groupby(sorted(names, key=write_order), write_order)]


def _in_parallel(operation: Callable[[T], None], items: Iterable[T]) -> None:
    with ThreadPoolExecutor(objects.THREADS, thread_name_prefix="transfer") as pool:
        list(pool.map(operation, items))
