"""The features of video files: kept in a folder by the files' bytes, or made as they are read."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from posixpath import basename, splitext
from typing import TYPE_CHECKING, Any, Protocol
from zipfile import ZipFile

import numpy as np
from pydantic import Field

from filmgate import storage
from filmgate.base.errors import Damaged
from filmgate.data.layout import Feature, Layout
from filmgate.data.problems import BadRecord
from filmgate.encoders.assembly import Features
from filmgate.encoders.cards import Extraction
from filmgate.media.messages import PASSING_FAULTS
from filmgate.sources.rows import Row
from filmgate.storage.documents import Document

if TYPE_CHECKING:
    from filmgate.encoders.extractor import Extractor

EXTRACTION = "extraction.json"
FEATURES = "features"
"""The folder of stored features, in a work folder and beside the table that `filmgate extract` writes."""
# Fields of a video file. No table's column can have these keys.
CONTENT, SECONDS, FRAME_RATE, NO_SOUND = "_content", "_seconds", "_frame_rate", "_no_sound"


class StoredExtraction(Document):
    """Describes a folder that `filmgate extract` wrote."""

    format: int = 2
    extraction: Extraction
    inputs: list[str] = Field(default_factory=list)
    """The patterns from which its table was last written whole."""
    table_digest: str = ""
    """The digest that the table then had. Any other means that the user has edited it."""
    listed: list[str] = Field(default_factory=list)
    """The digest of each video that has been put in the table, even if the user has since taken it out."""


class ClipFeatures(Protocol):
    @property
    def layout(self) -> Layout: ...

    def read(self, rows: Sequence[Row]) -> Iterator[Features | BadRecord]:
        """The features or the fault of each row's video, in order."""

    def digest(self, row: Row) -> str:
        """The digest of a row's video file, or nothing where no split depends on it."""


def layout_of(extraction: Extraction) -> Layout:
    """The names have the extraction's fingerprint, so the features of two encoders never pass for each other."""
    cards = {"image": extraction.image, "sound": extraction.sound}
    tag = extraction.fingerprint()[:8]
    return Layout("frame", tuple(Feature(f"{name}-{tag}", card.width, False) for name, card in cards.items() if card))


def frames_of(found: Features) -> np.ndarray:
    return found.image if found.sound is None else np.concatenate([found.image, found.sound], axis=1)


@dataclass(frozen=True)
class FeatureFolder:
    """An `.npz` for each video file, with its features or its fault, under the file's digest."""

    folder: str
    extraction: Extraction

    @classmethod
    def within(cls, root: str, extraction: Extraction) -> "FeatureFolder":
        return cls(storage.join(root, FEATURES, extraction.fingerprint()[:20]), extraction)

    @property
    def layout(self) -> Layout:
        return layout_of(self.extraction)

    def digests(self) -> set[str]:
        """Of the video files for which something is stored."""
        return {name.removesuffix(".npz") for name in storage.names(self.folder)}

    def path(self, digest: str) -> str:
        return storage.join(self.folder, f"{digest}.npz")

    def write(self, digest: str, result: Features | BadRecord) -> None:
        arrays: dict[str, Any]
        if isinstance(result, BadRecord):
            arrays = {"fault": [result.kind, result.detail]}
        else:
            arrays = vars(result) | {"thumbnail": np.frombuffer(result.thumbnail, np.uint8)}
        data = io.BytesIO()
        np.savez(data, **{name: array for name, array in arrays.items() if array is not None})
        storage.write_bytes(self.path(digest), data.getvalue())

    def get(self, digest: str) -> Features | BadRecord:
        """What is stored for a video file. Raises `Damaged` if that is damaged or gone."""
        try:
            return self._parse(storage.read_bytes(self.path(digest)))
        except (FileNotFoundError, Damaged):
            raise Damaged(f"{self.path(digest)} is damaged or gone. Run the extraction again to make it.") from None

    def _parse(self, data: bytes) -> Features | BadRecord:
        try:
            if ZipFile(io.BytesIO(data)).testzip():
                raise Damaged("an array does not match its checksum")
            arrays = np.load(io.BytesIO(data))
            if "fault" in arrays:
                return BadRecord(*arrays["fault"].tolist())
            return Features(
                image=arrays["image"],
                sound=arrays["sound"] if self.extraction.sound else None,
                seconds=arrays["seconds"].item(),
                frames_per_second=arrays["frames_per_second"].item(),
                no_sound=arrays["no_sound"].item(),
                thumbnail=arrays["thumbnail"].tobytes(),
            )
        except Exception as error:  # a garbled header can make the zip and array parsers raise nearly anything
            raise Damaged(str(error)) from None

    def is_settled(self, digest: str) -> bool:
        """Whether encoding the video again would change nothing: its features, or a fault of its own, are whole."""
        try:
            result = self.get(digest)
        except Damaged:
            return False
        return not (isinstance(result, BadRecord) and result.kind in PASSING_FAULTS)

    def digest(self, row: Row) -> str:
        """A row of the table that `filmgate extract` wrote names the stored features, and so the digest."""
        return row.digest or splitext(basename(row.files[0].uri))[0]

    def read(self, rows: Sequence[Row]) -> Iterator[Features | BadRecord]:
        for row in rows:
            try:
                yield self.get(self.digest(row))
            except Damaged:
                if row.video_file:
                    raise
                # These features are the user's input, and there is no video to make them from.
                yield BadRecord("damaged features", "it is damaged. Run `filmgate extract` again to make it")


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

    def read(self, rows: Sequence[Row]) -> Iterator[Features | BadRecord]:
        return self.extractor.extract(_local_paths(rows), self.on_progress)

    def digest(self, row: Row) -> str:
        return ""


class DecodedOnly:
    """Decodes each file to find its faults and its length, with no encoder, and so gives features of no width."""

    layout = Layout("frame", ())

    def __init__(self, frames_per_second: float, min_frames: int) -> None:
        self._settings = frames_per_second, min_frames

    def read(self, rows: Sequence[Row]) -> Iterator[Features | BadRecord]:
        from filmgate.encoders.probe import probe

        return probe(_local_paths(rows), *self._settings)

    def digest(self, row: Row) -> str:
        return storage.digest(row.files[0])


def _local_paths(rows: Iterable[Row]) -> Iterator[str]:
    for row in rows:
        with ExitStack() as stack:
            # An object that goes during its download is then reported as unreadable, as a local file would be.
            path = "/nonexistent"
            with suppress(FileNotFoundError):
                path = str(stack.enter_context(storage.fetched(row.files[0].uri)))
            yield path
