"""Files of TFRecords, whose ids and labels lie inside the records."""

import re
from collections.abc import Iterable, Iterator, Mapping
from posixpath import basename

from blake3 import blake3

from filmgate import storage
from filmgate.config.data import RecordFormat
from filmgate.config.outputs import LABELS, EventConfig
from filmgate.data.annotations import Annotation
from filmgate.data.catalogue import Entry
from filmgate.data.field_types import as_string, find_value
from filmgate.data.listing import Listing
from filmgate.data.problems import BadRecord
from filmgate.data.timed_labels import parse_timed_labels
from filmgate.data.video import Video
from filmgate.sources.records.decode import MADE_ID, Record, decode, id_key_of
from filmgate.sources.records.tfrecord import is_zipped, position_of, read_records
from filmgate.sources.request import Request
from filmgate.sources.shards import Shard
from filmgate.sources.source import Match, Source
from filmgate.storage.backend import File

_SHARD_NAME = re.compile(r"\.tfrec", re.IGNORECASE)


class RecordSource(Source):
    """Each file is one shard. Listing it would mean reading it all, so its entries are lifted out as it is packed."""

    @classmethod
    def choose(cls, match: Match, request: Request) -> list[File]:
        """Of a folder or its splits, the files named as records. Of a glob that matches any such, all its files."""
        named = match.named(_SHARD_NAME)
        if named and named != match.files and match.is_glob:
            return match.files
        if named or match.media:
            return named
        return [file for file in match.in_split_folders if _SHARD_NAME.search(basename(file.uri))]

    def entries(self) -> Iterable[Entry]:
        (shard,) = self.shards()
        return (entry for entry, _ in self.read(shard, self.request.form))

    def shards(self) -> Iterator[Shard]:
        yield Shard(type(self), self.files[0], self.role, forgotten=self.request.forgotten)

    @classmethod
    def read(cls, shard: Shard, form: RecordFormat) -> Iterator[tuple[Entry, Video | BadRecord]]:
        with storage.open_file(shard.file.uri) as stream:
            is_plain_file = storage.is_local(shard.file.uri) and not is_zipped(stream)
            for number, data in enumerate(read_records(stream), 1):
                try:
                    if isinstance(data, BadRecord):
                        raise data
                    record = decode(data, form, position_of(data, stream) if is_plain_file else None)
                except BadRecord as fault:
                    yield Entry(number, fault.video_id or ""), fault
                else:
                    yield _entry_of(number, record, form.frame_rate), record

    @classmethod
    def with_events(cls, listing: Listing, events: Mapping[str, EventConfig]) -> Listing:
        """A record has its events as text. Packing keeps every such field, so declaring one later packs nothing."""
        if not events:
            return listing
        return Listing.of([_with_events(entry, events) for entry in listing.entries()])


def _entry_of(number: int, record: Record, frame_rate: float) -> Entry:
    annotations = [Annotation(label) for label in record.labels]
    for start, length, label, score in record.ratings:
        annotations.append(Annotation(label, start / frame_rate, (start + length) / frame_rate, score > 0.5, score))
    entry = Entry(number, record.id, annotations=annotations, complete=(LABELS,), fields=record.fields)
    if record.frames.size and MADE_ID.fullmatch(record.id):
        # Such an id is a hash of the whole record, labels included.
        return entry._replace(identity="content", content=blake3(record.frames.tobytes()).hexdigest())
    return entry


def _with_events(entry: Entry, events: Mapping[str, EventConfig]) -> Entry:
    for name, output in events.items():
        key = output.key or name
        value = find_value(entry.fields, key)
        text = "" if value is None else as_string(value).strip()
        if not text:
            continue
        try:
            marks = parse_timed_labels(text)
        except ValueError as error:
            return entry._replace(fault=f"{key}: {error}")
        annotations = [Annotation(label, seconds, seconds, output=name) for seconds, label in marks]
        entry = entry._replace(annotations=[*entry.annotations, *annotations], complete=[*entry.complete, name])
    return entry


def first_id_key(uri: str) -> str | None:
    """The key under which the first record of a file has its id, if it is a file of records."""
    with storage.open_file(uri) as stream:
        record = next(read_records(stream), None)
    return id_key_of(record) if isinstance(record, bytes) else None
