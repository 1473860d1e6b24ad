"""Fixes what a run starts from. It is never cached."""

from filmgate import storage
from filmgate.config import YT8M_CLASSES, Config, DataConfig, load_config, split_overrides
from filmgate.data.sources import Vocabulary, find_files, named_classes, with_class_ids, without_rows
from filmgate.registry import Registry
from filmgate.runtime import InputError, counted, fingerprint, say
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
    sources, vocabulary = with_classes(list_sources(config.data), config.data)
    classes = vocabulary.model_dump(exclude_defaults=True)
    key = fingerprint("run", [(without_rows(each.file), each.role) for each in sources], classes, config.cache_key())
    registry = Registry(config.registry_in(workdir))
    registry.repair()
    # The champion is read first: a push that lands in between is then seen as an outcome, not missed.
    champion, outcome = registry.champion(), registry.outcome(key)
    size = sum(source.file.size for source in sources)
    current = f"the champion is version {champion.number}" if champion else "no champion yet"
    say(f"Snapshot: {counted(len(sources), 'file')}, {size / 1e6:,.1f} MB; {current}")
    return Snapshot(
        key=key,
        unchanged=outcome is not None,
        config=config.model_copy(update={"webhook": None}),  # a secret, and the config is stored with the model
        workdir=workdir,
        registry=registry.location,
        sources=sources,
        vocabulary=vocabulary,
        champion=champion.number if champion else None,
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


def with_classes(sources: list[Source], data: DataConfig) -> tuple[list[Source], Vocabulary]:
    """The vocabulary, and the sources with ids for any label names. Without a file, those names are the classes."""
    named = None if data.vocabulary else named_classes(source.file for source in sources)
    vocabulary = named or read_vocabulary(data)
    return [Source(with_class_ids(source.file, vocabulary), source.role) for source in sources], vocabulary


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
