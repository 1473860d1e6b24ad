"""Fixes what a run starts from. It is never cached."""

from dataclasses import replace

from filmgate import storage
from filmgate.components.snapshot.released import adopt_outcome
from filmgate.config import YT8M_CLASSES, Config, DataConfig, RecordFormat, load_config, split_overrides
from filmgate.data.sources import Vocabulary, find_files, named_classes, require_columns, with_class_ids
from filmgate.data.sources.contents import Contents
from filmgate.data.store import part_name, released_part_name
from filmgate.registry import Registry
from filmgate.registry.decisions import way_back
from filmgate.registry.publishing import repair
from filmgate.runtime import Damaged, InputError, counted, fingerprint, say
from filmgate.runtime.devices import training_devices
from filmgate.runtime.journal import Journal
from filmgate.runtime.manifests import Snapshot, Source
from filmgate.runtime.placement import Placement

MAX_VOCABULARY_BYTES = 256 << 20


def step(config: str, workdir: str, overrides: str, run: str, output: str) -> str:
    with Journal(workdir, run).step("snapshot") as publish:
        snapshot = take_snapshot(load_config(config, split_overrides(overrides)), workdir)
        publish(snapshot, output)
    return "unchanged" if snapshot.unchanged else "changed"


def take_snapshot(config: Config, workdir: str) -> Snapshot:
    workdir = storage.resolve(workdir)
    if placement := Placement.current():
        placement.admit(config, workdir)
    listed, registry = list_sources(config.data), Registry(config.registry_in(workdir))
    require_columns([source.file for source in listed], (each.key or name for name, each in config.inputs.items()))
    damage = repair(registry)
    # The champion is read first: a push that lands in between is then seen as an outcome, not missed.
    champion = registry.champion()
    model = registry.model(champion.model) if champion else None
    if damage and model:
        raise Damaged(f"The champion cannot be used. {model.describe(damage)}. {way_back(registry)}")
    sources, vocabulary = with_classes(listed, config.data, model.card.vocabulary if model else None)
    from_data = not config.data.vocabulary and any(each.name for each in vocabulary.classes)
    contents = Contents(workdir)
    devices = training_devices(config.train) if config.train.scaling == "more" else None
    # Names that come from the data are among its contents. Their ids depend on the champion, so they stay out.
    classes = None if from_data else vocabulary.model_dump(exclude_defaults=True)
    held = sorted({(contents.of(source.file), source.role) for source in listed})
    key = fingerprint("run", held, classes, config.cache_key(), list(config.outputs), devices)
    outcome = registry.outcome(key) or adopt_outcome(registry, key, config, sources, vocabulary)
    sources = with_parts(sources, config.data.records, workdir, contents)
    size = sum(source.file.size for source in sources)
    current = f"the champion is version {champion.number}" if champion else "no champion yet"
    say(f"Snapshot: {counted(len(sources), 'file')}, {size / 1e6:,.1f} MB; {current}")
    return Snapshot(
        key=key,
        unchanged=outcome is not None and not (outcome.verdict.is_held and registry.hold() is None),
        config=config.model_copy(update={"webhook": None}),  # a secret, and the config is stored with the model
        workdir=workdir,
        registry=registry.location,
        sources=sources,
        vocabulary=vocabulary,
        vocabulary_from_data=from_data,
        champion=champion.number if champion else None,
        shares=registry.shares(),
        devices=devices,
    )


def list_sources(data: DataConfig) -> list[Source]:
    sources, mistakes = [], []
    for role, patterns in data.patterns.items():
        try:
            sources += [Source(file, role) for file in find_files(patterns, data.records)]
        except InputError as refusal:
            mistakes.append(f"data.{role}: {refusal}")
    if mistakes:
        raise InputError("\n".join(mistakes))
    return sources


def with_parts(sources: list[Source], form: RecordFormat, workdir: str, contents: Contents) -> list[Source]:
    """Names each source's part. A part that the first release packed keeps its name."""
    packed, named = set(storage.names(storage.join(workdir, "parts"))), []
    for source in sources:
        name = part_name(contents.of(source.file), form)
        if name not in packed and (released := released_part_name(source.file, form)) in packed:
            contents.released_parts[name] = released
        named.append(replace(source, part=contents.released_parts.get(name, name)))
    contents.save()
    return named


def with_classes(
    sources: list[Source], data: DataConfig, earlier: Vocabulary | None = None
) -> tuple[list[Source], Vocabulary]:
    """The vocabulary, and the sources with ids for any label names. Without a file, those names are the classes."""
    named = None if data.vocabulary else named_classes((source.file for source in sources), earlier)
    vocabulary = named or read_vocabulary(data)
    return [Source(with_class_ids(source.file, vocabulary), source.role) for source in sources], vocabulary


def champion_classes(config: Config, workdir: str) -> Vocabulary | None:
    registry = Registry(config.registry_in(storage.resolve(workdir)))
    return registry.model(champion.model).card.vocabulary if (champion := registry.champion()) else None


def read_vocabulary(data: DataConfig) -> Vocabulary:
    if data.vocabulary is None:
        return Vocabulary.unnamed(data.num_classes or YT8M_CLASSES)
    file = storage.stat(data.vocabulary)
    if file is None or file.size > MAX_VOCABULARY_BYTES:
        limit = f"expected a CSV file of at most {MAX_VOCABULARY_BYTES >> 20} MB"
        raise InputError(f"data.vocabulary: {data.vocabulary}: {limit if file else 'no such file'}")
    vocabulary = Vocabulary.parse(storage.read_bytes(file.uri), file.uri)
    if data.num_classes not in (None, len(vocabulary)):
        raise InputError(f"data.num_classes is {data.num_classes}, but {file.uri} lists {len(vocabulary)} classes")
    return vocabulary
