"""`filmgate check`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer
from rich.progress import Progress, SpinnerColumn, TextColumn

from filmgate import storage
from filmgate.base.console import console, counted
from filmgate.base.errors import InputError
from filmgate.cli.common import DEFAULT_WORKDIR, AsJson, OptionalConfig, ProjectWorkdir, answer, failures
from filmgate.config import Config, DataConfig, load_config
from filmgate.data import Problem, describe
from filmgate.data.problems import name_some
from filmgate.runs.step import reporting

if TYPE_CHECKING:
    from filmgate.components.preprocess.check import CheckResult
    from filmgate.registry import Registry
    from filmgate.sources.class_choice import Labelling
    from filmgate.sources.contents import Contents
    from filmgate.sources.shards import Shard

SHOWN_SOURCES = 5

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
        settings = load_config(config) if config else Config(data=DataConfig(train=given))
        result = checked(settings, given, workdir)
    answer(as_json, vars(result), summary(result))
    with reporting():
        if result.refusal:
            raise InputError(result.refusal)


def checked(config: Config, patterns: Sequence[str], workdir: str) -> "CheckResult":
    """Checks the files that some patterns match or, with none, the config's in their roles."""
    import pyarrow as pa

    from filmgate.components.preprocess import check as checking
    from filmgate.config.defaults import choose_architecture
    from filmgate.features.checking import CheckedContents
    from filmgate.sources.skipped import skipped_files

    pa.set_memory_pool(pa.system_memory_pool())  # Arrow's own keeps what it frees, where NumPy cannot use it
    if config.data.unlabelled and not (config.data.train or any(map(storage.match, config.data.annotations))):
        # The answers' folder is made with the first answer.
        config = config.model_copy(update={"data": config.data.model_copy(update={"annotations": ()})})
    with _counter() as count_video, CheckedContents(storage.resolve(workdir), config, count_video) as contents:
        shards, labelling, registry = list_project(config, workdir, patterns, contents)
        awaits_answers = all(shard.is_archive for shard in shards) and not labelling.answers.rows
        as_run = not (patterns or awaits_answers)
        result = checking.check(shards, config, labelling, registry, as_run, decoder=contents)
    if result.splits and result.layout and not result.refusal:
        choose_architecture(config.resolved_model, result.layout, result.splits["train"])
    data = config.data
    named = patterns or [pattern for of_role in data.patterns.values() for pattern in of_role]
    others = {storage.resolve(workdir), registry.location, data.vocabulary or registry.location, *data.annotations}
    return replace(result, skipped=skipped_files(named, shards, others))


@contextmanager
def _counter() -> Iterator[Callable[[], None]]:
    """On a terminal, shows how many videos have been decoded. Yields what counts one more."""
    columns = (SpinnerColumn(), TextColumn("Checking videos: {task.completed:,.0f}"))
    with Progress(*columns, console=console(), transient=True, disable=not console().is_terminal) as progress:
        task = progress.add_task("", total=None, visible=False)
        yield partial(progress.update, task, advance=1, visible=True)


def list_project(
    config: Config, workdir: str, patterns: Sequence[str] = (), contents: "Contents | None" = None
) -> tuple[list["Shard"], "Labelling", "Registry"]:
    """What a run would list, its classes and its registry, with nothing written. `patterns` replace its data."""
    from filmgate.components.snapshot.stage import champion_classes
    from filmgate.registry import Registry
    from filmgate.registry.forgotten import forgotten_hashes
    from filmgate.sources.class_choice import with_classes
    from filmgate.sources.contents import Contents
    from filmgate.sources.finding import find_shards, project_shards
    from filmgate.sources.request import Request

    workdir = storage.resolve(workdir)
    contents = contents or Contents(workdir, read_only=True)
    registry = Registry(config.registry_in(workdir))
    forgotten = forgotten_hashes(registry.location)
    champion = None if patterns else champion_classes(config, workdir)
    if patterns:
        listed = find_shards(patterns, Request.of(config, "train", contents, forgotten))
    else:
        listed = project_shards(config, contents, forgotten, champion, whole_archive=True)
    shards, labelling = with_classes(listed, config, champion, forgotten=forgotten)
    return shards, labelling, registry


def summary(result: "CheckResult") -> str:
    """The result as lines for a person. The last says whether there are problems, unless a run would stop."""
    details = result.columns[:SHOWN_SOURCES]
    if len(result.columns) > SHOWN_SOURCES:
        details.append(f"and {len(result.columns) - SHOWN_SOURCES:,} more")
    if result.skipped:
        suffixes = name_some([f"{suffix} ({count:,})" for suffix, count in result.skipped.items()])
        details.append(f"passed over {counted(sum(result.skipped.values()), 'file')}: {suffixes}")
    if result.videos:
        labels_a_video = result.labels / max(1, result.videos - result.unlabelled)
        details.append(str(result.layout))
        details.append(f"{labels_a_video:.2f} labels a video, from {counted(result.classes, 'class')}")
    for title, counts in (("commonest", result.commonest), ("rarest", result.rarest)):
        if counts:
            details.append(f"{title}: " + ", ".join(f"{name} ({count:,})" for name, count in counts.items()))
    if result.timed:
        details.append("the labels have times, so the model finds moments")
    if result.exclusive:
        details.append(
            f"{counted(len(result.exclusive), 'class')} exclude each other, so a video gets one of them or none"
        )
    if result.groups:
        details.append(f"{counted(result.groups, 'group')} by {result.grouped_by}, each kept on one side")
    elif result.videos:
        details.append(
            "no groups: if several videos come from one source, the scores will be too high (see data.group_key)"
        )
    if result.frames + result.added_frames > result.videos:
        added = f", and {result.added_frames / result.videos:.1f} more since short clips are sampled faster"
        details.append(f"{result.frames / result.videos:.1f} frames a video{added if result.added_frames else ''}")
    if result.segments:
        details.append(counted(result.segments, "segment rating"))
    if result.splits:
        details.append(", ".join(f"{split} {count:,}" for split, count in result.splits.items()))
    if not result.refusal:
        details += result.notices

    lines = [f"{counted(result.videos, 'video')} in {counted(result.files, 'file')}"]
    lines += [f"  {detail}" for detail in details]
    if result.refusal:
        return "\n".join(lines)
    if result.problems:
        lines.append(describe(result.problems))
    elif result.labels or result.splits:
        lines.append("No problems.")
    else:
        lines.append("No problems, but no labels were found.")
    return "\n".join(lines)
