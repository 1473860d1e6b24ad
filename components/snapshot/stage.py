"""Fixes what a run starts from. It is never cached."""

from dataclasses import replace

from filmgate import storage
from filmgate.base.console import counted, say
from filmgate.base.errors import Damaged
from filmgate.base.fingerprints import fingerprint
from filmgate.config import Config, RecordFormat, load_config, split_overrides
from filmgate.data.store import part_name
from filmgate.data.vocabulary import Vocabulary
from filmgate.hardware.devices import training_devices
from filmgate.hardware.placement import Placement
from filmgate.registry import Outcome, Registry, find_model
from filmgate.registry.decisions import recovery_advice
from filmgate.registry.documents import Resolution
from filmgate.registry.publishing import repair
from filmgate.runs.journal import Journal
from filmgate.runs.listed import keep_rows
from filmgate.runs.manifests import Snapshot
from filmgate.sources.contents import Contents
from filmgate.sources.listing import Source, extraction_of, list_sources, table_notices, with_classes
from filmgate.sources.rows import total_bytes, without_rows


def step(config: str, workdir: str, overrides: str, run: str, output: str) -> str:
    with Journal(workdir, run).step("snapshot") as publish:
        snapshot = take_snapshot(load_config(config, split_overrides(overrides)), workdir)
        publish(snapshot, output)
    return "unchanged" if snapshot.unchanged else "changed videos" if snapshot.has_clips else "changed"


def take_snapshot(config: Config, workdir: str, trial: bool = False) -> Snapshot:
    """That of a `trial` leaves the test files unopened, and the registry as it is."""
    workdir = storage.resolve(workdir)
    if placement := Placement.current():
        placement.admit(config, workdir)
    contents, registry = Contents(workdir), Registry(config.registry_in(workdir))
    listed = list_sources(config.without_test_files() if trial else config, contents.starts, values=False)
    if trial:  # the test files may be among the training files too
        tested = {file.uri for pattern in config.data.test for file in storage.match(pattern)}
        listed = [each for each in listed if each.role == "segments" or each.file.uri not in tested]
    damage = [] if trial else repair(registry)
    # The champion is read first: a push that lands in between is then seen as an outcome, not missed.
    champion = registry.champion()
    model = registry.model(champion.model) if champion else None
    if damage and model:
        raise Damaged(f"The champion cannot be used. {model.describe(damage)}. {recovery_advice(registry)}")
    sources, vocabulary = with_classes(listed, config, model.card.vocabulary if model else None, workdir)
    from_data = not config.data.vocabulary and vocabulary.is_named
    devices = training_devices(config.train) if config.train.scaling == "more" else None
    # Names that come from the data are among its contents. Their ids depend on the champion, so they stay out.
    classes = None if from_data else vocabulary
    has_clips, extraction = any(getattr(each.file, "has_clips", False) for each in listed), extraction_of(listed)
    contents.read_new(source.file for source in listed)
    held = [
        contents.of_data(listed),
        extraction and extraction.fingerprint(),
        has_clips and (_encoders(config, contents), config.sampling),
    ]
    settings = config.cache_key() | {"gate": config.resolved_gate.cache_key()}
    if not has_clips:
        del settings["extract"]
    place = config.distill.teacher if config.distill else None
    teacher = find_model(place) if place else None
    if teacher:  # the champion stays out of the key, even as the teacher
        settings["teacher"] = "champion" if place == registry.location else teacher.card.fingerprint
    key = fingerprint("run", held, classes, settings, list(config.outputs), devices)
    key, outcome = _under_todays_defaults(key, config, registry)
    size = total_bytes(source.file for source in sources)
    sources = with_parts(sources, config.data.records, workdir, contents)
    current = f"the champion is version {champion.number}" if champion else "no champion yet"
    count = counted(len({source.file.uri for source in sources}), "source" if has_clips else "file")
    say(f"Snapshot: {count}, {size / 1e6:,.1f} MB; {current}")
    return Snapshot(
        key=key,
        unchanged=outcome is not None and not _is_open(outcome, registry),
        config=config.model_copy(update={"webhook": None}),  # a secret, and the config is stored with the model
        workdir=workdir,
        registry=registry.location,
        sources=sources,
        vocabulary=vocabulary,
        vocabulary_from_data=from_data,
        champion=champion.number if champion else None,
        shares=registry.shares(),
        teacher=teacher.folder if teacher else None,
        devices=devices,
        has_clips=has_clips,
        extraction=extraction,
        notices=table_notices(listed),
    )


def _under_todays_defaults(key: str, config: Config, registry: Registry) -> tuple[str, Outcome | None]:
    """The run's key, and the outcome that the registry has under it.

    Some defaults depend on the size of the data, which only an earlier run on the same data can tell. If they now come
    to other values than they did in that run, those values join the key.
    """
    outcome = registry.outcome(key)
    if outcome is None or outcome.resolution is None:
        return key, outcome
    earlier = outcome.resolution
    today = Resolution.of(config, earlier.layout, earlier.videos, earlier.frames)
    if today == earlier:
        return key, outcome
    key = fingerprint(key, today.fingerprint)
    return key, registry.outcome(key)


def _is_open(outcome: Outcome, registry: Registry) -> bool:
    """Whether the same data and config may end otherwise now: a hold has been released, or lost files are back."""
    return bool(outcome.verdict.gone) or (outcome.verdict.is_held and registry.hold() is None)


def _encoders(config: Config, contents: Contents) -> list[str | None]:
    """The digests of the weights of encoders that are folders. A name on the hub keeps the champion's weights."""
    names = filter(None, (config.extract.encoder, config.extract.audio))
    files = (storage.stat(storage.join(name, "model.safetensors")) for name in names)
    return [contents.of(file) if file else None for file in files]


def with_parts(sources: list[Source], form: RecordFormat, workdir: str, contents: Contents) -> list[Source]:
    """Names each source's part. Its rows are kept in the work folder, and are not among what is returned."""
    files = [contents.with_digests(source.file) for source in sources]
    keep_rows(workdir, files)
    named = []
    for source, file in zip(sources, files, strict=True):
        clips = getattr(file, "clips", None)
        name = part_name(contents.of(file) + (str(clips.layout) if clips else ""), form)
        named.append(replace(source, file=without_rows(file), part=name))
    contents.save(sources)
    return named


def champion_classes(config: Config, workdir: str) -> Vocabulary | None:
    registry = Registry(config.registry_in(storage.resolve(workdir)))
    return registry.model(champion.model).card.vocabulary if (champion := registry.champion()) else None
