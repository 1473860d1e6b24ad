"""The ledger: the side that each video of a project has been on, whatever it is called today."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self
from zipfile import BadZipFile

import numpy as np

from filmgate import storage
from filmgate.base.errors import Damaged, Failure
from filmgate.base.fingerprints import fingerprint
from filmgate.data.sketch import SKETCH_WIDTH

LEDGER = "ledger.npz"
FORMAT = 1
NO_SIDE = 3
"""Follows the places of the splits in `SPLITS`, of which the lower always wins."""


@dataclass(frozen=True, eq=False)
class Ledger:
    """Hashes of ids, contents and groups, each with its side; and a sketch of each video file, to know a near copy."""

    keys: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))
    """Distinct and rising."""
    sides: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int8))
    sketched: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))
    """The hash of each video that has a sketch."""
    sketches: np.ndarray = field(default_factory=lambda: np.zeros((0, SKETCH_WIDTH), np.float32))
    aliases: np.ndarray = field(default_factory=lambda: np.zeros((0, 2), np.uint64))
    """The hash of an id beside that of a content that has had it, for videos that are known by their content."""
    history: tuple[str, ...] = ()
    """The fingerprints of the data that changed it, oldest first."""
    starts_over: bool = False
    """Of what a dataset adds: whether its sides were dealt again, and replace all those of the registry."""

    @classmethod
    def in_folder(cls, folder: str) -> Self:
        """The ledger of a registry, or what a dataset adds to it. Empty if there is none."""
        uri = storage.join(folder, LEDGER)
        try:
            arrays = np.load(io.BytesIO(storage.read_bytes(uri)))
            if arrays["format"] > FORMAT:
                raise Failure(
                    f"{uri} is in format {arrays['format']}, and this filmgate reads up to {FORMAT}: upgrade it"
                )
            stored = {name: arrays[name] for name in ("keys", "sides", "sketched", "sketches", "aliases")}
            return cls(**stored, history=tuple(arrays["history"].tolist()), starts_over=bool(arrays["starts_over"]))
        except FileNotFoundError:
            return cls()
        except (BadZipFile, KeyError, ValueError, EOFError) as error:
            advice = "Restore it, or delete it to have the sides drawn again"
            raise Damaged(f"{uri} is damaged: {error}. {advice}.") from None

    def save(self, folder: str) -> None:
        """Writes it into a registry or a dataset."""
        data = io.BytesIO()
        arrays: dict[str, Any] = vars(self) | {"history": np.array(self.history, str), "format": FORMAT}
        np.savez(data, **arrays)
        storage.write_bytes(storage.join(folder, LEDGER), data.getvalue())

    def sides_of(self, keys: np.ndarray) -> np.ndarray:
        """The side of each key, or `NO_SIDE`."""
        if not len(self.keys):
            return np.full(len(keys), NO_SIDE, np.int8)
        places = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.where(self.keys[places] == keys, self.sides[places], NO_SIDE).astype(np.int8)

    def contents_of(self, id_hashes: Sequence[int]) -> list[int]:
        """The hashes of the contents that have had some ids."""
        return self.aliases[np.isin(self.aliases[:, 0], np.array(id_hashes, np.uint64)), 1].tolist()

    def state_for(self, data: str) -> str:
        """A fingerprint of how it bears on some data. Recording that very data does not change it."""
        return fingerprint(self.history[:-1] if self.history[-1:] == (data,) else self.history)

    def with_added(self, other: Self) -> Self:
        """Both ledgers' keys. One that has been on two sides keeps the lower, so a trained video is never tested."""
        keys, places = np.unique(np.concatenate([self.keys, other.keys]), return_inverse=True)
        sides = np.full(len(keys), NO_SIDE, np.int8)
        np.minimum.at(sides, places, np.concatenate([self.sides, other.sides]))
        kept = ~np.isin(self.sketched, other.sketched)
        sketched = np.concatenate([self.sketched[kept], other.sketched])
        sketches = np.concatenate([self.sketches[kept], other.sketches])
        history = self.history if self.history[-1:] == other.history else self.history + other.history
        aliases = np.unique(np.concatenate([self.aliases, other.aliases]), axis=0)
        return type(self)(keys, sides, sketched, sketches, aliases, history)

    def without_sides(self) -> Self:
        """The ledger with no video or group on any side."""
        return replace(self, keys=self.keys[:0], sides=self.sides[:0])

    def without_sketches_of(self, hashes: np.ndarray) -> Self:
        """The ledger with nothing left of some videos but their hashes."""
        kept = ~np.isin(self.sketched, hashes)
        return replace(self, sketched=self.sketched[kept], sketches=self.sketches[kept])


def record_sides(dataset_folder: str, registry: str) -> None:
    """Adds a dataset's videos to the registry's ledger, unless they are the last that it took."""
    ledger = Ledger.in_folder(registry)
    added = Ledger.in_folder(dataset_folder)
    if added.history and ledger.history[-1:] != added.history:
        kept = ledger.without_sides() if added.starts_over else ledger
        kept.with_added(added).save(registry)
