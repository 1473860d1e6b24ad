"""A listing: the catalogue of some videos with their annotations, and the file that stores the two."""

import io
from collections import Counter
from collections.abc import Sequence
from copy import copy
from typing import Self
from zipfile import BadZipFile, ZipFile, ZipInfo

import pyarrow as pa
import pyarrow.compute as pc

from filmgate import storage
from filmgate.base.errors import Damaged
from filmgate.config.outputs import LABELS
from filmgate.data.annotations import Label, annotations_table, by_video
from filmgate.data.catalogue import Entry, catalogue_table, entries_of
from filmgate.data.compressed_table import CompressedTable
from filmgate.storage.backend import File

FORMAT = 1
_TABLES = ("catalogue", "annotations")


class Listing:
    """The two tables that every source gives. A project holds all its listings at once, so they are compressed."""

    def __init__(self, catalogue: pa.Table, annotations: pa.Table) -> None:
        self._catalogue = CompressedTable(catalogue)
        self._annotations = CompressedTable(annotations)

    @property
    def catalogue(self) -> pa.Table:
        """A row for each video, in the schema `CATALOGUE`."""
        return self._catalogue.table()

    @property
    def annotations(self) -> pa.Table:
        """A row for each statement about one of them, in the schema `ANNOTATIONS`."""
        return self._annotations.table()

    @classmethod
    def of(cls, entries: Sequence[Entry]) -> Self:
        """The tables of some entries, in their order."""
        return cls(catalogue_table(entries), annotations_table(entry.annotations for entry in entries))

    def __len__(self) -> int:
        return self._catalogue.rows

    def entries(self) -> list[Entry]:
        """Each row of the catalogue, with its annotations."""
        return entries_of(self.catalogue, by_video(self.annotations))

    def with_annotations(self, annotations: pa.Table) -> Self:
        """The same videos, with other annotations."""
        other = copy(self)
        other._annotations = CompressedTable(annotations)
        return other

    def without_labels(self) -> Self:
        """The same videos, of which nothing is said."""
        place = self.catalogue.column_names.index("complete")
        nothing = pa.array([[]] * len(self), self.catalogue["complete"].type)
        return type(self)(self.catalogue.set_column(place, "complete", nothing), self.annotations[:0])

    def files(self) -> set[File]:
        """The files that hold the videos' frames."""
        _, *columns = pc.list_flatten(self.catalogue["files"]).flatten()
        return set(map(File, *(column.to_pylist() for column in columns)))

    def label_counts(self) -> Counter[Label]:
        """How many annotations each class of the label head has, by the name or the number that the user gave."""
        rows = self.annotations.filter(pc.equal(self.annotations["output"], LABELS))
        pairs = zip(rows["name"].to_pylist(), rows["class"].to_pylist(), strict=True)
        return Counter(number if name is None else name for name, number in pairs)

    def encode(self) -> bytes:
        """A zip of the format's number and both tables. The same tables give the same bytes."""
        data = io.BytesIO()
        with ZipFile(data, "w") as archive:
            archive.writestr(ZipInfo("format"), str(FORMAT))
            for name, table in zip(_TABLES, (self._catalogue, self._annotations), strict=True):
                archive.writestr(ZipInfo(f"{name}.arrow"), table.as_file())
        return data.getvalue()

    @classmethod
    def read(cls, uri: str) -> Self:
        """Opens what `encode` gave. Raises `Damaged` if the file is gone, or does not match its own checksums."""
        try:
            with ZipFile(io.BytesIO(storage.read_bytes(uri))) as archive:
                if int(archive.read("format")) != FORMAT:
                    raise ValueError("it is of another format")
                return cls(*(pa.ipc.open_file(archive.read(f"{name}.arrow")).read_all() for name in _TABLES))
        except (FileNotFoundError, BadZipFile, KeyError, ValueError, RuntimeError, EOFError) as error:
            raise Damaged(f"{uri} is damaged or gone ({error}). The next run lists its videos again.") from None
