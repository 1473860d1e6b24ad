"""From a snapshot of video files to one whose features are all in the work folder."""

from collections.abc import Sequence
from dataclasses import replace

from filmgate.components.extract.encoding import encode_missing
from filmgate.config.data import Role
from filmgate.config.extract import ExtractConfig
from filmgate.config.schema import Config
from filmgate.data.sources.clips import FeatureFolder
from filmgate.data.sources.contents import Contents
from filmgate.data.sources.rows import RowGroup, is_video
from filmgate.data.video import id_hash
from filmgate.encoders.cards import Extraction
from filmgate.encoders.configs import describe
from filmgate.runtime.console import say
from filmgate.runtime.journal import Journal
from filmgate.runtime.manifests import Snapshot, with_worker_image
from filmgate.runtime.tensorflow_setup import require_step_gpus
from filmgate.runtime.versioned import fingerprint
from filmgate.storage.backend import File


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

    groups = snapshot.files(set(snapshot.part_names))
    clips = {name: video_files(group) for name, group in groups.items()}
    contents = Contents(snapshot.workdir)
    everything = {contents.of(file): file for files in clips.values() for file in files}
    encode_missing(everything, FeatureFolder.within(snapshot.workdir, extraction), flags)
    if theirs and theirs.fingerprint() != extraction.fingerprint():
        say("Extract: the champion has other encoders, and is judged through its own")
        found = {(contents.of(file), each.role) for each in sources for file in clips[each.part]}
        tested = {content: everything[content] for content, role in found if _may_be_tested(content, role, snapshot)}
        encode_missing(tested, FeatureFolder.within(snapshot.workdir, theirs), flags)
    return snapshot


def video_files(group: File) -> list[File]:
    rows = group.rows() if isinstance(group, RowGroup) else []
    return [row.array for row in rows if row.array and is_video(row.array.uri) and not row.fault]


def choose_extraction(config: Config, earlier: Extraction | None = None) -> Extraction:
    """A name on the hub keeps the weights that it had in the `earlier` extraction, whatever is published later."""
    known = {card.name: card for card in ((earlier.image, earlier.sound) if earlier else ()) if card and card.revision}
    settings = config.extract
    rate, fewest = settings.sampling(config.tasks)
    image = known.get(settings.encoder) or describe(settings.encoder)
    sound = known.get(settings.audio) or describe(settings.audio, "sound") if settings.audio else None
    return Extraction(image=image, sound=sound, frames_per_second=rate, min_frames=fewest)


def _may_be_tested(content: str, role: Role, snapshot: Snapshot) -> bool:
    data = snapshot.config.data
    if role == "test" or data.group_key or not snapshot.shares:
        return True
    share = snapshot.shares.test_fraction if data.test_fraction is None else data.test_fraction
    return (role == "segments" or not data.test) and id_hash(content) / 2**64 < share
