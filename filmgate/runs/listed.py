"""What a run listed, kept for its later steps. Files that arrive meanwhile wait for the next run."""

from collections.abc import Container, Iterable
from contextlib import suppress
from dataclasses import replace

from filmgate import storage
from filmgate.base.console import counted, warn
from filmgate.base.errors import Damaged, Replaced
from filmgate.base.fingerprints import fingerprint
from filmgate.data.problems import name_some
from filmgate.data.tables import TABLE_NAME
from filmgate.runs.manifests import LISTINGS, Snapshot
from filmgate.sources.classes import with_class_ids
from filmgate.sources.clips import FeatureFolder, extracted_beside
from filmgate.sources.contents import Contents
from filmgate.sources.listing import Source, list_sources
from filmgate.sources.rows import Row, RowGroup, total_bytes, without_rows
from filmgate.storage.backend import File
from filmgate.storage.documents import Document


class _Listing(Document):
    """The rows of one row group."""

    rows: list[Row]


def keep_rows(workdir: str, files: Iterable[File]) -> None:
    """Stores the rows of each row group, under the group's stamp. Features that lie in a table stay there."""
    groups = [file for file in files if isinstance(file, RowGroup) and not file.values]
    folder = storage.join(workdir, LISTINGS)
    kept = set(storage.names(folder)) if groups else set()
    for group in groups:
        if group.stamp not in kept:
            listing = _Listing(rows=group.rows())
            storage.write_bytes(storage.join(folder, group.stamp), listing.encode())


def listed_files(snapshot: Snapshot, parts: Container[str] | None = None) -> dict[str, File]:
    """The sources of some parts, or of all, by the parts' names. A row group comes with its rows."""
    sources = [source for source in snapshot.sources if parts is None or source.part in parts]
    files = {source.part: _kept(snapshot.workdir, source) for source in sources}
    listed_again = {} if all(files.values()) else _list_again(snapshot)
    ready = {}
    for source in sources:
        file = files[source.part] or listed_again.get(source.file)
        if file is None:
            raise _replaced(source.file)
        if isinstance(file, RowGroup) and file.has_clips and snapshot.extraction:
            file = replace(file, clips=FeatureFolder.within(snapshot.workdir, snapshot.extraction))
        ready[source.part] = file
    return ready


def _kept(workdir: str, source: Source) -> File | None:
    """None for a row group whose rows were not kept, or are damaged."""
    if source.first_id is None:
        return source.file
    uri = source.file.uri
    with suppress(Damaged, FileNotFoundError):
        group = RowGroup.of(uri, _Listing.read(storage.join(workdir, LISTINGS, source.file.stamp)).rows)
        if without_rows(group) == source.file:
            return replace(group, clips=extracted_beside(uri) if TABLE_NAME.search(uri) else None)
    return None


def _list_again(snapshot: Snapshot) -> dict[File, File]:
    """Today's sources, each under what a snapshot would keep of it."""
    has_test_files = any(source.role == "test" for source in snapshot.sources)
    config = snapshot.config if has_test_files else snapshot.config.without_test_files()
    starts = [source.first_id for source in snapshot.sources if source.first_id is not None]
    listed = [source.file for source in list_sources(config, starts)]
    contents = Contents(snapshot.workdir)
    files = map(contents.with_digests, with_class_ids(listed, snapshot.vocabulary, snapshot.vocabulary_from_data))
    return {without_rows(file): file for file in files}


def without_files(snapshot: Snapshot, gone: set[File]) -> Snapshot:
    """The snapshot, less the videos of files that were removed or changed after it listed them.

    It refuses to go on without most of what `data.train`, or another list of patterns, gave.
    """
    files = listed_files(snapshot)
    listed = [replace(source, file=files[source.part]) for source in snapshot.sources]
    remaining = [_without(source, gone) for source in listed if source.file not in gone]
    for role in {source.role for source in listed}:
        if _size(remaining, role) < _size(listed, role) / 2:
            raise _replaced(min(gone, key=lambda file: file.uri))

    keep_rows(snapshot.workdir, [source.file for source in remaining])
    uris = sorted(file.uri for file in gone)
    warn(f"going on without {counted(len(uris), 'file')} removed or changed since the run began: {name_some(uris)}")
    sources = [replace(source, file=without_rows(source.file)) for source in remaining]
    return snapshot.model_copy(update={"sources": sources, "gone": snapshot.gone + uris})


def _without(source: Source, gone: set[File]) -> Source:
    if not isinstance(source.file, RowGroup):
        return source
    rows = source.file.rows()
    lost = [row.number for row in rows if gone.intersection(row.files)]
    if not lost:
        return source
    group = source.file.with_rows([row for row in rows if not gone.intersection(row.files)])
    places = [number - source.first_row for number in lost]
    return replace(source, file=group, part=fingerprint(source.part, "without", places), first_row=group.first_number)


def _size(sources: Iterable[Source], role: str) -> int:
    return total_bytes(source.file for source in sources if source.role == role)


def _replaced(file: File) -> Replaced:
    return Replaced(f"{file.uri} has changed since this run listed it. Run again once it is written.")
