"""From a snapshot of video files to one whose features are all in the work folder."""

from collections.abc import Sequence
from dataclasses import replace

from filmgate import storage
from filmgate.base.console import say
from filmgate.base.digests import checksum_in
from filmgate.base.fingerprints import fingerprint
from filmgate.components.extract.encoding import encode_missing
from filmgate.config.data import Role
from filmgate.config.extract import ExtractConfig
from filmgate.config.schema import Config
from filmgate.data.store.part import looks_whole
from filmgate.data.video import id_hash
from filmgate.encoders.cards import Extraction
from filmgate.encoders.configs import describe
from filmgate.hardware.tensorflow_setup import require_step_gpus
from filmgate.registry.migrations import adopt_features
from filmgate.runs.journal import Journal
from filmgate.runs.listed import listed_files, without_files
from filmgate.runs.manifests import Snapshot, with_worker_image
from filmgate.sources.clips import FeatureFolder
from filmgate.sources.rows import Row, rows_of
from filmgate.storage.integrity import keep_if_whole

ClipRows = dict[str, list[Row]]
"""For each part's name, the rows of its video files."""


def step(snapshot_path: str, run: str, image: str, output: str) -> None:
    snapshot = Snapshot.read(snapshot_path)
    with Journal(snapshot.workdir, run).step("extract") as publish:
        require_step_gpus("extract")
        publish(extract(snapshot, with_worker_image(snapshot, image).config.preprocess.beam), output)


def extract(snapshot: Snapshot, flags: Sequence[str] | None = None) -> Snapshot:
    """`flags` are Beam's, by default the config's. A snapshot with no video files comes back as it is."""
    if not snapshot.has_clips:
        return snapshot
    config, champion = snapshot.config, snapshot.champion_model()
    flags, theirs = config.preprocess.beam if flags is None else flags, champion.card.extraction if champion else None
    # Beside features that are already extracted, video files go through the same encoders.
    given = config.extract != ExtractConfig()
    extraction = snapshot.extraction if snapshot.extraction and not given else choose_extraction(config, theirs)
    sources = [replace(each, part=fingerprint(each.part, extraction.fingerprint())) for each in snapshot.sources]
    snapshot = snapshot.model_copy(update={"extraction": extraction, "sources": sources})

    while True:
        rows = _clip_rows(snapshot)
        unsettled = _encode_for_candidate(snapshot, rows, FeatureFolder.within(snapshot.workdir, extraction), flags)
        if theirs and theirs.fingerprint() != extraction.fingerprint():
            _encode_for_champion(snapshot, rows, FeatureFolder.within(snapshot.workdir, theirs), flags)
        gone = storage.gone(row.files[0] for part_rows in rows.values() for row in part_rows)
        if not gone:
            return _with_passing_faults(snapshot, rows, unsettled)
        # Once more, since a copy of a file that has gone may now stand in for it.
        snapshot = without_files(snapshot, gone)


def _clip_rows(snapshot: Snapshot) -> ClipRows:
    return {part: [row for row in rows_of(file) if row.video_file] for part, file in listed_files(snapshot).items()}


def _encode_for_candidate(snapshot: Snapshot, rows: ClipRows, folder: FeatureFolder, flags: Sequence[str]) -> set[str]:
    """Returns the digests of the clips that could not be decoded, for a reason that may pass."""
    clips = {row.digest: row for part_rows in rows.values() for row in part_rows}
    # Only the features that are about to be packed need to be whole.
    unpacked = [part for part in rows if rows[part] and not keep_if_whole(snapshot.folder("parts", part), looks_whole)]
    needed = {row.digest for part in unpacked for row in rows[part]}
    adopt_features(folder, clips, keep_old_names=False)
    encoded = encode_missing(clips, folder, flags, checked=needed)
    return {digest for digest in encoded if not folder.is_settled(digest)}


def _encode_for_champion(snapshot: Snapshot, rows: ClipRows, folder: FeatureFolder, flags: Sequence[str]) -> None:
    say("Extract: the champion has other encoders, and is judged through its own")
    adopt_features(folder, {row.digest for part_rows in rows.values() for row in part_rows}, keep_old_names=False)
    tested: dict[str, Row] = {}
    for source in snapshot.sources:
        tested |= {row.digest: row for row in rows[source.part] if _may_be_tested(row.digest, source.role, snapshot)}
    encode_missing(tested, folder, flags)


def _with_passing_faults(snapshot: Snapshot, rows: ClipRows, unsettled: set[str]) -> Snapshot:
    """Renames each part that will lack such a clip, so that no later run takes it for the whole one."""
    sources = []
    for source in snapshot.sources:
        lacking = sorted(unsettled.intersection(row.digest for row in rows[source.part]))
        sources.append(replace(source, part=fingerprint(source.part, "lacking", lacking)) if lacking else source)
    return snapshot.model_copy(update={"sources": sources})


def choose_extraction(config: Config, earlier: Extraction | None = None) -> Extraction:
    """A name on the hub keeps the weights that it had in the `earlier` extraction, whatever is published later."""
    known = {card.name: card for card in ((earlier.image, earlier.sound) if earlier else ()) if card and card.revision}
    settings = config.extract
    rate, fewest = config.sampling
    image = known.get(settings.encoder) or describe(settings.encoder)
    sound = known.get(settings.audio) or describe(settings.audio, "sound") if settings.audio else None
    return Extraction(image=image, sound=sound, frames_per_second=rate, min_frames=fewest)


def _may_be_tested(digest: str, role: Role, snapshot: Snapshot) -> bool:
    data = snapshot.config.data
    if role == "test" or data.group_key or not snapshot.shares:
        return True
    share = snapshot.shares.test_fraction if data.test_fraction is None else data.test_fraction
    return (role == "segments" or not data.test) and id_hash(checksum_in(digest)) / 2**64 < share
