"""The features of video files: kept in a folder by the files' bytes, or made as they are read."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from posixpath import basename, splitext
from typing import TYPE_CHECKING, Any, Protocol
from zipfile import BadZipFile

import numpy as np

from filmgate import storage
from filmgate.data.layout import Feature, Layout
from filmgate.data.problems import BadRecord
from filmgate.data.sources.rows import is_video
from filmgate.encoders.assembly import Features
from filmgate.encoders.cards import Extraction
from filmgate.runtime.errors import Damaged
from filmgate.runtime.versioned import Document
from filmgate.storage.backend import File

if TYPE_CHECKING:
    from filmgate.encoders.extractor import Extractor

EXTRACTION = "extraction.json"
FEATURES = "features"
"""The folder of stored features, in a work folder and beside the table that `filmgate extract` writes."""
# Fields of a video file. No table's column can have these keys.
CONTENT, SECONDS, FRAME_RATE, NO_SOUND = "_content", "_seconds", "_frame_rate", "_no_sound"


class StoredExtraction(Document):
    extraction: Extraction


class ClipFeatures(Protocol):
    @property
    def layout(self) -> Layout: ...

    def read(self, files: Sequence[File]) -> Iterator[Features | BadRecord]: ...


def layout_of(extraction: Extraction) -> Layout:
    """The names have the extraction's fingerprint, so the features of two encoders never pass for each other."""
    cards = {"image": extraction.image, "sound": extraction.sound}
    tag = extraction.fingerprint()[:8]
    return Layout("frame", tuple(Feature(f"{name}-{tag}", card.width, False) for name, card in cards.items() if card))


def frames_of(found: Features) -> np.ndarray:
    return found.image if found.sound is None else np.concatenate([found.image, found.sound], axis=1)


def content_of(file: File) -> str:
    """The checksum of a video file, which is also the name of its stored features."""
    return storage.checksum(file) if is_video(file.uri) else splitext(basename(file.uri))[0]


@dataclass(frozen=True)
class FeatureFolder:
    """An `.npz` for each video file, with its features or its fault."""

    folder: str
    extraction: Extraction

    @classmethod
    def within(cls, root: str, extraction: Extraction) -> "FeatureFolder":
        return cls(storage.join(root, FEATURES, extraction.fingerprint()[:20]), extraction)

    @property
    def layout(self) -> Layout:
        return layout_of(self.extraction)

    def contents(self) -> set[str]:
        return {name.removesuffix(".npz") for name in storage.names(self.folder)}

    def path(self, content: str) -> str:
        return storage.join(self.folder, f"{content}.npz")

    def write(self, content: str, found: Features | BadRecord) -> None:
        values: dict[str, Any] = (
            {"fault": [found.kind, found.detail]}
            if isinstance(found, BadRecord)
            else vars(found) | {"thumbnail": np.frombuffer(found.thumbnail, np.uint8)}
        )
        np.savez(data := io.BytesIO(), **{name: x for name, x in values.items() if x is not None})
        storage.write_bytes(self.path(content), data.getvalue())

    def get(self, content: str) -> Features | BadRecord:
        try:
            with np.load(io.BytesIO(storage.read_bytes(self.path(content)))) as found:
                if "fault" in found:
                    return BadRecord(*found["fault"].tolist())
                facts = (found[name].item() for name in ("seconds", "frames_per_second", "no_sound"))
                return Features(found["image"], found.get("sound"), *facts, found["thumbnail"].tobytes())  # type: ignore[call-arg]
        except (BadZipFile, OSError, ValueError, KeyError, EOFError):
            storage.remove(self.path(content))
            raise Damaged(f"{self.path(content)} is damaged or gone. Run the extraction again to make it.") from None

    def read(self, files: Sequence[File]) -> Iterator[Features | BadRecord]:
        return map(self.get, map(content_of, files))


def extracted_beside(table: str) -> FeatureFolder | None:
    """For a table that `filmgate extract` wrote, its features."""
    stored = StoredExtraction.find(storage.join(folder := storage.parent(table), EXTRACTION))
    return FeatureFolder.within(folder, stored.extraction) if stored else None


@dataclass(frozen=True)
class LiveFeatures:
    extractor: "Extractor"
    on_progress: Callable[[object], None] = lambda progress: None
    """Called after each batch of frames. It may raise, to give up."""

    @property
    def layout(self) -> Layout:
        return layout_of(self.extractor.extraction)

    def read(self, files: Sequence[File]) -> Iterator[Features | BadRecord]:
        return self.extractor.extract(_local_paths(files), self.on_progress)


class DecodedOnly:
    """Decodes each file to find its faults and its length, with no encoder, and so gives features of no width."""

    layout = Layout("frame", ())

    def __init__(self, frames_per_second: float, min_frames: int) -> None:
        self._settings = frames_per_second, min_frames

    def read(self, files: Sequence[File]) -> Iterator[Features | BadRecord]:
        from filmgate.encoders.probe import probe

        return probe(_local_paths(files), *self._settings)


def _local_paths(files: Iterable[File]) -> Iterator[str]:
    for file in files:
        with storage.fetched(file.uri) as path:
            yield str(path)
