"""A model as it is stored, in a work folder or a registry alike."""

import io
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from filmgate import storage
from filmgate.config import Architecture, RecordFormat, Split
from filmgate.data import Fields, Layout
from filmgate.data.sources import Vocabulary
from filmgate.runtime import MANIFEST, Document

EXPORT = "export"
WEIGHTS = "model.keras"
TUNED_WEIGHTS = "segments.keras"
"""In a model that was fine-tuned."""
SEEN = "seen.npy"
CONFIG = "config.json"


class ModelCard(Document):
    fingerprint: str
    architecture: Architecture
    parameters: int
    fields: Fields = Fields()
    layout: Layout
    records: RecordFormat
    vocabulary: Vocabulary
    videos: dict[Split, int]
    frames: dict[Split, int]
    class_counts: list[int]
    feature_means: list[float]
    feature_variances: list[float]


@dataclass(frozen=True)
class StoredModel:
    folder: str

    def path(self, name: str) -> str:
        return storage.join(self.folder, name)

    @property
    def is_whole(self) -> bool:
        return storage.exists(self.path(MANIFEST)) and storage.exists(self.path(SEEN))

    @cached_property
    def card(self) -> ModelCard:
        return ModelCard.read(self.path(MANIFEST))

    def seen(self) -> np.ndarray:
        """The sorted id hashes of the videos that it was trained or validated on."""
        return np.load(io.BytesIO(storage.read_bytes(self.path(SEEN))))
