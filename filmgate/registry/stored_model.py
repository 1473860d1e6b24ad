"""A model as it is stored, in a work folder or a registry alike."""

import hashlib
import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar
from zipfile import ZipFile

import numpy as np
from pydantic import Field

from filmgate import storage
from filmgate.base.errors import Damaged
from filmgate.base.fingerprints import fingerprint
from filmgate.config import Architecture, RecordFormat, Split
from filmgate.config.tags import TagsConfig
from filmgate.data import Fields, Layout
from filmgate.data.vocabulary import Vocabulary
from filmgate.encoders.cards import Extraction
from filmgate.registry.migrations import damage_in_format_1, upgrade_model
from filmgate.registry.thresholds import THRESHOLDS, Thresholds
from filmgate.storage.documents import MANIFEST, Document, Upgrade
from filmgate.storage.integrity import CHECKSUMS, mismatches, read_checksums

EXPORT = "export"
WEIGHTS = "model.keras"
TUNED_WEIGHTS = "segments.keras"
"""In a model that was fine-tuned."""
SEEN = "seen.npy"
CONFIG = "config.json"
CLASS_NAMES = "assets.extra/classes.json"
"""In the export: each output's class or category names, by id."""


class ModelCard(Document):
    """A stored model's manifest: what the model is, what it reads, and the statistics of its training data."""

    format: int = 3
    fingerprint: str
    identity: list[str] = Field(default_factory=list)
    """Hashes by which the same weights are recognised under another fingerprint. Format 1 has none."""
    architecture: Architecture
    parameters: int
    fields: Fields = Fields()
    layout: Layout
    records: RecordFormat
    extraction: Extraction | None = None
    """What turns a video file into its features, if it was trained on such."""
    vocabulary: Vocabulary
    vocabulary_from_data: bool = False
    """Whether the classes are the names that the data gave, and not a list that the user did."""
    tags: TagsConfig = TagsConfig()
    videos: dict[Split, int]
    frames: dict[Split, int]
    class_counts: list[int]
    feature_means: list[float]
    feature_variances: list[float]

    upgrade: ClassVar[Upgrade] = upgrade_model

    def feature_distance(self, means: np.ndarray) -> float:
        """How far feature `means` [width] are from the train split's, in standard deviations (root mean square)."""
        spreads = np.sqrt(self.feature_variances)
        least_spread = 1e-3 * spreads.max(initial=0) + 1e-12
        distances = (means - self.feature_means) / np.maximum(spreads, least_spread)
        return float(np.sqrt(np.sum(distances**2) / max(1, len(distances))))


@dataclass(frozen=True)
class StoredModel:
    """A model's folder: its card, its Keras weights, its export and their checksums. Making one reads nothing."""

    folder: str

    def path(self, name: str) -> str:
        """The location of a file in the folder."""
        return storage.join(self.folder, name)

    @property
    def exists(self) -> bool:
        """Whether the folder is there, damaged or not."""
        return storage.exists(self.folder)

    def damage(self) -> list[str]:
        """The names of the files that are missing or changed. It reads them all on a disk, and none in a bucket."""
        actual = storage.checksums(self.folder) if self.exists else {}
        expected = read_checksums(self.folder)
        if expected is not None:
            return mismatches(expected, actual)
        try:
            # Only format 1 was stored without checksums.
            if ModelCard.read(self.path(MANIFEST)).format > 1 or CHECKSUMS in actual:
                return [CHECKSUMS]
        except (Damaged, FileNotFoundError):
            return [MANIFEST]
        return damage_in_format_1(self.folder, actual)

    def require_whole(self) -> None:
        """Raises `Damaged` if any file is missing or changed."""
        damage = self.damage()
        if damage:
            raise Damaged(f"{self.describe(damage)}.")

    def describe(self, damage: Sequence[str]) -> str:
        """A sentence, with no full stop, on the files that `damage()` has returned."""
        if not self.exists:
            return f"The model {self.folder} is gone"
        return f"The model {self.folder} is damaged: {', '.join(damage)} is missing or has changed"

    def identity(self) -> set[str]:
        """The model's fingerprint and its weights' hashes. Two models with the same weights share at least one."""
        return {self.card.fingerprint, *(self.card.identity or weight_digests(self.folder))}

    @cached_property
    def card(self) -> ModelCard:
        """The model's manifest."""
        return ModelCard.read(self.path(MANIFEST))

    @cached_property
    def thresholds(self) -> Thresholds:
        """The fitted thresholds in the export, which are empty if it has none."""
        return Thresholds.find(self.path(f"{EXPORT}/{THRESHOLDS}")) or Thresholds()

    def seen(self) -> np.ndarray:
        """The sorted hashes of the video ids and the groups that it was trained or validated on."""
        return np.load(io.BytesIO(storage.read_bytes(self.path(SEEN))))


def weight_digests(folder: str) -> list[str]:
    """A hash of the values in each `.keras` file of a folder. The files themselves also hold names and times."""
    uris = [storage.join(folder, name) for name in (WEIGHTS, TUNED_WEIGHTS)]
    return [_weight_digest(uri) for uri in uris if storage.exists(uri)]


def _weight_digest(uri: str) -> str:
    import h5py

    with storage.fetched(uri) as path, ZipFile(path) as archive:
        weights = h5py.File(io.BytesIO(archive.read("model.weights.h5")))
    names: list[str] = []
    weights.visit(names.append)
    hashes = []
    for name in names:
        if isinstance(weights[name], h5py.Dataset):
            array = weights[name][()]
            hashes.append(hashlib.sha256(array.tobytes()).hexdigest())
    return fingerprint(hashes)
