"""What a run listed, kept for its later steps. Those open no table again, and new files wait for the next run."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import google_crc32c
from blake3 import blake3

from filmgate import storage
from filmgate.base.console import counted, warn
from filmgate.base.digests import format_checksum
from filmgate.base.errors import Replaced
from filmgate.base.fingerprints import fingerprint
from filmgate.config.data import RecordFormat
from filmgate.data.class_changes import changed_vocabulary
from filmgate.data.listing import Listing
from filmgate.data.problems import name_some
from filmgate.data.store.part import looks_whole, part_name
from filmgate.encoders.cards import Extraction
from filmgate.features.cache import FeatureFolder
from filmgate.features.readers import with_features
from filmgate.runs.manifests import LISTINGS, Snapshot, StoredShard
from filmgate.sources.answers import Answers
from filmgate.sources.class_choice import Labelling
from filmgate.sources.contents import Contents
from filmgate.sources.finding import source_named
from filmgate.sources.shards import Shard, ValuesFile, total_bytes
from filmgate.storage.backend import File
from filmgate.storage.integrity import keep_if_whole


def store_shards(shards: Sequence[Shard], form: RecordFormat, workdir: str, contents: Contents) -> list[StoredShard]:
    """Names each shard's part, and keeps its listing in the work folder. The shards were listed with `contents`."""
    folder = storage.join(workdir, LISTINGS)
    has_listings = any(shard.listing is not None for shard in shards)
    kept = storage.checksums(folder) if has_listings else {}
    stored = []
    for shard in with_features(shards):
        part = _part_name(shard, form, contents)
        listing = part if shard.listing is None else _keep(shard.listing, folder, kept)
        values = fingerprint(listing, "values") if shard.values else ""
        if shard.values and not keep_if_whole(storage.join(workdir, "parts", part), looks_whole):
            storage.copy(shard.values.uri, storage.join(folder, values))
        is_listed = shard.listing is not None
        source = shard.source.__name__
        stored.append(
            StoredShard(
                shard.file, shard.role, part, source, listing, is_listed, values, shard.has_clips, shard.is_archive
            )
        )
    contents.save(starts=[shard.listing.catalogue["id"][0].as_py() for shard in shards if shard.listing])
    return stored


def _part_name(shard: Shard, form: RecordFormat, contents: Contents) -> str:
    """Made from the bytes behind the frames alone. Ids count only through the hashes by which the part is sorted."""
    if shard.listing is None:
        return part_name(contents.of(shard.file), form)
    keys = sorted(set(shard.listing.catalogue["key"].to_pylist()))
    extraction = shard.clips.extraction.fingerprint() if isinstance(shard.clips, FeatureFolder) else ""
    return part_name(fingerprint(shard.source.__name__, keys, extraction), form)


def _keep(listing: Listing, folder: str, kept: dict[str, str]) -> str:
    """Stores a listing under a hash of its bytes, which it returns. `kept` has the checksums of those in the folder."""
    data = listing.encode()
    name = fingerprint(blake3(data).hexdigest())
    if kept.get(name) != format_checksum(len(data), google_crc32c.value(data)):
        storage.write_bytes(storage.join(folder, name), data)
    return name


def store_answers(answers: Answers, workdir: str) -> str:
    """Keeps a run's answers among the listings, and returns their name there; "" if there are none."""
    if not answers.rows:
        return ""
    data = answers.encode()
    name = fingerprint(blake3(data).hexdigest())
    storage.write_bytes(storage.join(workdir, LISTINGS, name), data)
    return name


def labelling_of(snapshot: Snapshot) -> Labelling:
    """What the snapshot decided of the classes, with its answers."""
    uri = storage.join(snapshot.workdir, LISTINGS, snapshot.answers)
    answers = Answers.read(uri) if snapshot.answers else Answers()
    listed = snapshot.listed_vocabulary or snapshot.vocabulary
    vocabulary, new_ids = changed_vocabulary(listed, snapshot.config.data.classes)
    return Labelling(listed, vocabulary, snapshot.vocabulary_from_data, new_ids, answers)


def load_shard(
    stored: StoredShard, workdir: str, extraction: Extraction | None = None, forgotten: Iterable[int] = ()
) -> Shard:
    """A shard as the run listed it. With an `extraction`, its video files are read from the work folder's features."""
    folder = storage.join(workdir, LISTINGS)
    listing = Listing.read(storage.join(folder, stored.listing)) if stored.is_listed else None
    values = ValuesFile(storage.join(folder, stored.values)) if stored.values else None
    shard = Shard(
        source_named(stored.source),
        stored.file,
        stored.role,
        listing,
        values,
        forgotten=frozenset(forgotten),
        is_archive=stored.is_archive,
    )
    if extraction is None:
        return shard
    return with_features([shard], FeatureFolder.within(workdir, extraction))[0]


def without_files(snapshot: Snapshot, gone: set[File]) -> Snapshot:
    """The snapshot, less the videos of files that were removed or changed after it listed them.

    It refuses to go on without most of what `data.train`, or another list of patterns, gave.
    """
    listed = [load_shard(stored, snapshot.workdir) for stored in snapshot.sources]
    remaining = []
    sources = []
    for stored, shard in zip(snapshot.sources, listed, strict=True):
        if shard.file in gone:
            continue
        if shard.files() & gone:
            stored, shard = _without(stored, shard, gone, snapshot.workdir)
        sources.append(stored)
        remaining.append(shard)

    bytes_left = _bytes_by_role(remaining)
    uris = sorted(file.uri for file in gone)
    if any(bytes_left.get(role, 0) < size / 2 for role, size in _bytes_by_role(listed).items()):
        raise Replaced.file(uris[0])
    warn(f"going on without {counted(len(uris), 'file')} removed or changed since the run began: {name_some(uris)}")
    return snapshot.model_copy(update={"sources": sources, "gone": snapshot.gone + uris})


def _without(stored: StoredShard, shard: Shard, gone: set[File], workdir: str) -> tuple[StoredShard, Shard]:
    entries = [entry for entry in shard.entries() if gone.isdisjoint(entry.files.values())]
    shard = shard.with_entries(entries)
    assert shard.listing is not None
    part = fingerprint(stored.part, "only", sorted({entry.key for entry in entries}))
    listing = _keep(shard.listing, storage.join(workdir, LISTINGS), kept={})
    return replace(stored, file=shard.file, part=part, listing=listing), shard


def _bytes_by_role(shards: Iterable[Shard]) -> dict[str, int]:
    by_role = defaultdict(list)
    for shard in shards:
        by_role[shard.role].append(shard)
    return {role: total_bytes(own) for role, own in by_role.items()}
