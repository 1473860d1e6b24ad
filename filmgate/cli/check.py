"""`filmgate check`."""

from typing import TYPE_CHECKING, Annotated

import typer

from filmgate import storage
from filmgate.cli.common import DEFAULT_WORKDIR, AsJson, OptionalConfig, ProjectWorkdir, answer, failures
from filmgate.config import Config, DataConfig, load_config
from filmgate.data import Problem, describe
from filmgate.runtime import InputError, counted, reporting

if TYPE_CHECKING:
    from filmgate.components.preprocess.check import CheckResult

Patterns = Annotated[
    list[str] | None, typer.Argument(metavar="PATTERN...", help="Record files. Without any, those of the config.")
]


def check(
    patterns: Patterns = None,
    config: OptionalConfig = None,
    workdir: ProjectWorkdir = DEFAULT_WORKDIR,
    as_json: AsJson = False,
) -> None:
    """Validate and summarise record files. Nothing is trained or written."""
    from filmgate.components.preprocess import check as checking
    from filmgate.components.snapshot.stage import list_sources, with_classes
    from filmgate.components.train.defaults import choose_architecture
    from filmgate.data.sources import find_files, require_columns
    from filmgate.registry import Registry
    from filmgate.runtime.manifests import Source

    with failures(as_json, lambda failure: {"videos": 0, "problems": [Problem.of_all(str(failure))]}):
        if not (patterns or config):
            raise InputError("Give the files to check, or --config")
        given = tuple(map(storage.resolve_pattern, patterns or ()))
        settings = load_config(config) if config else Config(data=DataConfig(train=given))
        data = settings.data
        listed = [Source(file, "train") for file in find_files(given, data.records)] if given else list_sources(data)
        sources, vocabulary = with_classes(listed, data)
        require_columns([each.file for each in listed], (each.key or name for name, each in settings.inputs.items()))
        shares = Registry(settings.registry_in(storage.resolve(workdir))).shares()
        result = checking.check(sources, settings, len(vocabulary), shares, as_run=not given)
        if result.splits and result.layout and not result.refusal:
            choose_architecture(settings.resolved_model, result.layout, result.splits["train"])
    answer(as_json, vars(result), _summary(result))
    with reporting():
        if result.refusal:
            raise InputError(result.refusal)


def _summary(found: "CheckResult") -> str:
    lines = [f"{counted(found.videos, 'video')} in {counted(found.files, 'file')}"]
    if found.videos:
        lines.append(f"  {found.layout}")
        lines.append(f"  {found.labels / found.videos:.2f} labels a video, from {counted(found.classes, 'class')}")
    if found.frames > found.videos:
        lines.append(f"  {found.frames / found.videos:.1f} frames a video")
    if found.segments:
        lines.append(f"  {counted(found.segments, 'segment rating')}")
    if found.splits:
        lines.append("  " + ", ".join(f"{split} {count:,}" for split, count in found.splits.items()))
    if not found.refusal:
        lines += [f"  {notice}" for notice in found.notices]
        lines.append(describe(found.problems) if found.problems else "No problems.")
    return "\n".join(lines)
