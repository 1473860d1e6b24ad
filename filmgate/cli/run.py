"""`filmgate run` and `filmgate demo`."""

from collections.abc import Callable
from typing import Annotated

import typer

from filmgate import storage
from filmgate.base.console import libraries_silenced
from filmgate.cli.common import DEFAULT_WORKDIR, AsJson, ConfigFile, Overrides, Workdir, answer, failures, metric_line
from filmgate.config import Config, load_config


def run(
    config: ConfigFile, workdir: Workdir = DEFAULT_WORKDIR, overrides: Overrides = None, as_json: AsJson = False
) -> None:
    """Run the whole pipeline on this machine."""
    with failures(as_json):
        _run(load_config(config, overrides or ()), storage.resolve(workdir), as_json)


def demo(
    workdir: Workdir = DEFAULT_WORKDIR,
    videos: Annotated[bool, typer.Option("--videos", help="Draw clips, and tag one. It downloads an encoder.")] = False,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Make a small data set (once), and run the pipeline on it."""
    from filmgate.sources.synthetic import demo_config

    with failures(as_json):
        workdir = storage.resolve(workdir)
        if not videos:
            return _run(load_config(demo_config(workdir), overrides or ()), workdir, as_json)
        from filmgate.inference.model import load
        from filmgate.sources.drawn import NEW_CLIP, demo_folder

        folder = demo_folder(workdir)

        def tags(registry: str) -> dict[str, float]:
            with libraries_silenced():
                (tagged,) = load(registry).tag(storage.join(folder, NEW_CLIP))
            return {tag["name"]: tag["score"] for tag in tagged["tags"]}

        return _run(load_config(storage.join(folder, "config.yaml"), overrides or ()), workdir, as_json, tags)


def _run(config: Config, workdir: str, as_json: bool, tag: Callable[[str], dict[str, float]] | None = None) -> None:
    from filmgate.pipeline.local import run_locally
    from filmgate.runs.summary import RunSummary

    summary = RunSummary.of(run_locally(config, workdir))
    measured = {name: value for name, value in summary.metrics.items() if value is not None}
    lines = [
        f"{summary.headline}. {summary.reason}",
        f"  test      {metric_line(measured)}",
        f"  champion  {f'version {summary.version} in {summary.registry}' if summary.version else 'none'}",
        f"  model     {summary.model}",
        f"  report    {summary.report}",
    ]
    tagged = {"tags": tag(summary.registry)} if tag and summary.version else {}
    lines += [f"  a new clip of a star is tagged: {metric_line(tags) or 'nothing'}" for tags in tagged.values()]
    answer(as_json, summary.model_dump(exclude={"format", "headline"}) | tagged, "\n".join(lines))
