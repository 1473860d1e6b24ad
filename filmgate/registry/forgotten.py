"""The record of the videos that were erased, which is all that stays of them."""

import uuid
from collections.abc import Iterable

from filmgate import storage
from filmgate.storage.documents import Document

FORGOTTEN = "forgotten"
"""A folder with a file for each `filmgate forget`, so that two at once lose nothing."""


class _Forgotten(Document):
    hashes: list[int]


def forgotten_hashes(registry: str) -> frozenset[int]:
    """The hashes of the ids and the contents of every video that a project has forgotten."""
    folder = storage.join(registry, FORGOTTEN)
    hashes: set[int] = set()
    for name in storage.names(folder):
        hashes.update(_Forgotten.read(storage.join(folder, name)).hashes)
    return frozenset(hashes)


def record_forgotten(registry: str, hashes: Iterable[int]) -> None:
    """From now on, no run reads a video whose id or content has one of these hashes."""
    _Forgotten(hashes=sorted(hashes)).create(storage.join(registry, FORGOTTEN, f"{uuid.uuid4().hex}.json"))
