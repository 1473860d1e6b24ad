"""`filmgate check`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from filmgate import storage
from filmgate.base.console import counted
from filmgate.base.errors import InputError
from filmgate.cli.common import DEFAULT_WORKDIR, AsJson, OptionalConfig, ProjectWorkdir, answer, failures
from filmgate.config import Config, DataConfig, load_config
from filmgate.data import Problem, describe
from filmgate.runs.step import reporting

if TYPE_CHECKING:
    from filmgate.components.preprocess.check import CheckResult

Patterns = Annotated[
    list[str] | None,
    typer.Argument(metavar="PATTERN...", help="Records, tables or folders. Without any, those of the config."),
]


def check(
    patterns: Patterns = None,
    config: OptionalConfig = None,
    workdir: ProjectWorkdir = DEFAULT_WORKDIR,
    as_json: AsJson = False,
) -> None:
    """Validate and summarise the data. Nothing is trained or written."""
    with failures(as_json, lambda failure: {"videos": 0, "problems": [Problem.of_all(str(failure))]}):
        if not (patterns or config):
            raise InputError("Give the files to check, or --config")
        given = tuple(map(storage.resolve_pattern, patterns or ()))
        result = checked(load_config(config) if config else Config(data=DataConfig(train=given)), given, workdir)
    answer(as_json, vars(result), summary(result))
    with reporting():
        if result.refusal:
            raise InputError(result.refusal)


def checked(config: Config, patterns: Sequence[str], workdir: str) -> "CheckResult":
    """Of the files that some patterns match or, with none, of the config's in their roles."""
    from filmgate.components.preprocess import check as checking
    from filmgate.components.snapshot.stage import champion_classes
    from filmgate.config.defaults import choose_architecture
    from filmgate.registry import Registry
    from filmgate.sources.files import find_files
    from filmgate.sources.listing import Source, list_sources, reading_for, with_classes

    files = find_files(patterns, config.data.records, reading_for(config, "train"))
    listed = [Source.of(file, "train") for file in files] or list_sources(config)
    sources, vocabulary = with_classes(listed, config, None if patterns else champion_classes(config, workdir))
    registry = Registry(config.registry_in(storage.resolve(workdir)))
    result = checking.check(sources, config, vocabulary, registry.shares(), as_run=not patterns)
    if result.splits and result.layout and not result.refusal:
        choose_architecture(config.resolved_model, result.layout, result.splits["train"])
    return result


def summary(found: "CheckResult") -> str:
    lines = [f"{counted(found.videos, 'video')} in {counted(found.files, 'file')}"]
    lines += [f"  {line}" for line in found.columns]
    if found.videos:
        lines.append(f"  {found.layout}")
        lines.append(f"  {found.labels / found.videos:.2f} labels a video, from {counted(found.classes, 'class')}")
    for title, counts in ("commonest", found.commonest), ("rarest", found.rarest):
        lines += [f"  {title}: " + ", ".join(f"{name} ({count:,})" for name, count in counts.items())] if counts else []
    if found.frames > found.videos:
        lines.append(f"  {found.frames / found.videos:.1f} frames a video")
    if found.segments:
        lines.append(f"  {counted(found.segments, 'segment rating')}")
    if found.splits:
        lines.append("  " + ", ".join(f"{split} {count:,}" for split, count in found.splits.items()))
    if not found.refusal:
        lines += [f"  {notice}" for notice in found.notices]
        verdict = "No problems." if found.labels or found.splits else "No problems, but no labels were found."
        lines.append(describe(found.problems) if found.problems else verdict)
    return "\n".join(lines)
