"""From the user's patterns to sources and their shards."""

from collections.abc import Iterable
from dataclasses import replace

from filmgate.base.errors import InputError
from filmgate.config.schema import Config
from filmgate.sources.contents import Contents
from filmgate.sources.folders import FolderSource
from filmgate.sources.records.source import RecordSource
from filmgate.sources.request import Request
from filmgate.sources.shards import Shard
from filmgate.sources.soccernet import SoccerNetSource
from filmgate.sources.source import Match, Source
from filmgate.sources.table.source import TableSource
from filmgate.storage.backend import File

SOURCES: list[type[Source]] = [RecordSource, TableSource, SoccerNetSource, FolderSource]
"""A pattern's files go to the first of these that chooses any. Files that none chooses are read as records."""


def source_named(name: str) -> type[Source]:
    """The kind of source that a snapshot has recorded by its name, which therefore may not change."""
    return {kind.__name__: kind for kind in SOURCES}[name]


def find_shards(patterns: Iterable[str], request: Request = Request()) -> list[Shard]:  # noqa: B008 (it is frozen)
    """The videos that some patterns name, each file once."""
    return _list(_find_sources(patterns, request))


def project_shards(
    config: Config, contents: Contents | None = None, forgotten: frozenset[int] = frozenset()
) -> list[Shard]:
    """The videos that a config names, each in its role. One refusal names the mistakes of every role."""
    shards = []
    mistakes: list[str] = []
    for role, patterns in config.data.patterns.items():
        if not patterns:
            continue
        request = Request.of(config, role, contents, forgotten)
        try:
            sources = _find_sources(patterns, request)
            # After a mistake, the rest are only looked for, since listing them may read every file.
            shards += [] if mistakes else _list(sources)
        except InputError as refusal:
            mistakes.append(f"data.{role}: {refusal}")
    if mistakes:
        raise InputError("\n".join(mistakes))
    return shards


def _find_sources(patterns: Iterable[str], request: Request) -> list[Source]:
    chosen: dict[type[Source], dict[File, Match]] = {kind: {} for kind in SOURCES}
    unmatched = []
    for pattern in patterns:
        match = Match(pattern)
        kind, files = _choose(match, request)
        if not files:
            unmatched.append(pattern)
        for file in files:
            chosen[kind].setdefault(file, match)
    if unmatched:
        raise InputError(f"No file matches {', '.join(unmatched)}")

    sources: list[Source] = []
    for kind, matches in chosen.items():
        in_order = sorted(matches, key=lambda file: file.uri)
        sources += kind.of({file: matches[file] for file in in_order}, request)
    return sources


def _choose(match: Match, request: Request) -> tuple[type[Source], list[File]]:
    for kind in SOURCES:
        files = kind.choose(match, request)
        if files:
            return kind, files
    return RecordSource, match.files


def _list(sources: Iterable[Source]) -> list[Shard]:
    shards = []
    for source in sources:
        first, *rest = source.shards()
        shards += [replace(first, description=source.description, notices=source.notices), *rest]
    return shards
