"""The catalogue: a row for each video, which says what it is called and where its frames are."""

from collections.abc import Callable, Mapping, Sequence
from posixpath import splitext
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from filmgate.base.digests import checksum_in, strong_hash_in
from filmgate.config.data import ClassChanges
from filmgate.data.annotations import Annotation
from filmgate.data.video import MIDDLE_BITS, Value, id_hash
from filmgate.storage.backend import File

WHOLE = ""
"""Among a video's files, the key of one that holds all of its features."""

Identity = Literal["id", "path", "content"]


class Inline(NamedTuple):
    """Where features that a table itself gave lie in the file to which they were copied."""

    offset: int
    dtype: str
    shape: Sequence[int]


class Entry(NamedTuple):
    """One video as its source lists it: a row of the catalogue, with the annotations that are about it."""

    number: int
    """Its line, or its record's number from 1, for messages."""
    id: str
    files: Mapping[str, File] = MappingProxyType({})
    """Its file under `WHOLE`, or a file for each feature by name."""
    within: str = ""
    """Where it is in a file that holds many videos, such as the name of an HDF5 dataset."""
    values: np.ndarray | Inline | None = None
    """In place of files, the features that the source gave with its row. Once listed, where they were copied to."""
    annotations: Sequence[Annotation] = ()
    complete: Sequence[str] = ()
    """The outputs for which a class with no annotation is absent. For any other, such a class is unknown."""
    fields: Mapping[str, Value] = MappingProxyType({})
    group: str = ""
    """Names the videos that must stay on one side, such as the halves of a game."""
    identity: Identity = "id"
    """What tells it from other videos: its `id`; its `path`, which another folder may also have; or its `content`."""
    content: str = ""
    """A strong hash of the bytes behind it. Empty until a run has read them, and for a record with an id."""
    clip: str = ""
    """The digest of the video file that it is, or that its features were made from."""
    fault: str = ""
    """Why the row cannot be used, if it cannot."""

    @property
    def hash(self) -> int:
        """64 bits that decide the video's split, and the bucket in which the gate resamples it. No label is in them."""
        if self.clip:
            own = id_hash(checksum_in(self.clip))
        elif self.identity == "content":
            own = id_hash(self.content)
        else:
            own = id_hash(self.id)
        if not self.group:
            return own
        return id_hash(self.group) & ~MIDDLE_BITS | own & MIDDLE_BITS

    @property
    def strong_hash(self) -> int:
        """64 bits that tell it from a different video with the same `hash`; 0 where the id alone does that."""
        if self.clip:
            return int(strong_hash_in(self.clip)[:16] or "0", 16)
        return 0 if self.identity == "id" else id_hash(self.content)

    @property
    def key(self) -> str:
        """Names its frames within a part."""
        return f"{self.hash:x}-{self.content or self.number}"

    def with_changed_classes(self, new_ids: Sequence[int], changes: ClassChanges) -> "Entry":
        """The entry after `data.classes`. `new_ids` has each class's, or -1 if it is dropped; empty if none moves."""
        annotations = []
        for annotation in self.annotations:
            label = annotation.label
            if isinstance(label, str):
                name = changes.apply(label)
                annotations += [annotation._replace(label=name)] if name else []
            elif not 0 <= label < len(new_ids):
                annotations.append(annotation)
            elif new_ids[label] >= 0:
                annotations.append(annotation._replace(label=new_ids[label]))
        return self._replace(annotations=annotations)

    def is_among(self, hashes: frozenset[int]) -> bool:
        """Whether its id, or its content where that is known, has one of these hashes."""
        return bool(hashes) and (id_hash(self.id) in hashes or self.hash in hashes)

    @property
    def stem(self) -> str:
        """The name of its one file, less the folder and the suffix."""
        return splitext(self.files[WHOLE].uri.rpartition("/")[2])[0]


_FILE = pa.struct({"feature": pa.string(), "uri": pa.string(), "size": pa.int64(), "stamp": pa.string()})
_FIELD = pa.struct({"key": pa.string(), "type": pa.string(), "value": pa.binary()})
CATALOGUE = pa.schema(
    {
        "number": pa.int64(),
        "id": pa.string(),
        "files": pa.list_(_FILE),
        "within": pa.string(),
        "values": pa.struct({"offset": pa.int64(), "dtype": pa.string(), "shape": pa.list_(pa.int64())}),
        "complete": pa.list_(pa.string()),
        "fields": pa.list_(_FIELD),
        "group": pa.string(),
        "identity": pa.string(),
        "content": pa.string(),
        "clip": pa.string(),
        "fault": pa.string(),
        "hash": pa.uint64(),
        "strong_hash": pa.uint64(),
        "key": pa.string(),
    }
)
"""The columns are the attributes of an `Entry`."""

_FIELD_TYPES: dict[str, Callable[[bytes], Value]] = {"float": float, "int": int, "bytes": bytes, "str": bytes.decode}


def catalogue_table(entries: Sequence[Entry]) -> pa.Table:
    """A row for each entry. Their annotations go into a table of their own."""
    columns = {name: [getattr(entry, name) for entry in entries] for name in CATALOGUE.names}
    columns["files"] = [_pack_files(files) for files in columns["files"]]
    columns["fields"] = [_pack_fields(fields) for fields in columns["fields"]]
    return pa.table(columns, schema=CATALOGUE)


def entries_of(catalogue: pa.Table, annotations: Mapping[int, Sequence[Annotation]]) -> list[Entry]:
    """The rows of a catalogue, each with the annotations that are under its row number."""
    stored = [name for name in CATALOGUE.names if name in Entry._fields]
    entries = []
    for number, row in enumerate(catalogue.select(stored).to_pylist()):
        row["files"] = {file.pop("feature"): File(**file) for file in row["files"]}
        row["fields"] = unpack_fields(row["fields"])
        if row["values"]:
            row["values"] = Inline(**row["values"])
        entries.append(Entry(**row, annotations=annotations.get(number, ())))
    return entries


def text_field(catalogue: pa.Table, key: str) -> pa.Array:
    """Each video's field under a key, as text; "" where it has none."""
    fields = catalogue["fields"].combine_chunks()
    matches = pc.equal(fields.flatten().field("key"), key)
    if not matches.true_count:
        return pa.repeat("", len(catalogue))
    texts = [""] * len(catalogue)
    rows = fields.value_parent_indices().filter(matches).to_pylist()
    for row, value in zip(rows, fields.flatten().field("value").filter(matches).to_pylist(), strict=True):
        texts[row] = value.decode(errors="backslashreplace")
    return pa.array(texts, pa.string())


def first_files(catalogue: pa.Table) -> pa.Array:
    """The location of each video's first file; "" where it has none."""
    files = catalogue["files"].combine_chunks()
    firsts = pa.array(files.offsets.to_numpy()[:-1], mask=files.value_lengths().to_numpy() == 0)
    return files.values.field("uri").take(firsts).fill_null("")


def unpack_fields(packed: Sequence[Mapping[str, Any]]) -> dict[str, Value]:
    """One video's fields by key, from its cell in the catalogue."""
    return {field["key"]: _FIELD_TYPES[field["type"]](field["value"]) for field in packed}


def _pack_files(files: Mapping[str, File]) -> list[tuple[str, str, int, str]]:
    return [(feature, file.uri, file.size, file.stamp) for feature, file in files.items()]


def _pack_fields(fields: Mapping[str, Value]) -> list[tuple[str, str, bytes]]:
    packed = []
    for key, value in sorted(fields.items()):
        data = value if isinstance(value, bytes) else str(value).encode()
        packed.append((key, type(value).__name__, data))
    return packed
