"""`filmgate run` and `filmgate demo`."""

from typing import get_args

from filmgate import storage
from filmgate.config import Config, load_config
from filmgate.config.gate import Metric
from pipeline.commands.common import (
    DEFAULT_WORKDIR,
    AsJson,
    ConfigFile,
    Overrides,
    Workdir,
    answer,
    failures,
    metric_line,
)


def run(
    config: ConfigFile,
    workdir: Workdir = DEFAULT_WORKDIR,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Run the whole pipeline on this machine."""
    with failures(as_json):
        _run(load_config(config, overrides or ()), storage.resolve(workdir), as_json)


def demo(workdir: Workdir = DEFAULT_WORKDIR, overrides: Overrides = None, as_json: AsJson = False) -> None:
    """Make a small data set (once), and run the pipeline on it."""
    from pipeline.demo import demo_config

    with failures(as_json):
        workdir = storage.resolve(workdir)
        _run(load_config(demo_config(workdir), overrides or ()), workdir, as_json)


def _run(config: Config, workdir: str, as_json: bool) -> None:
    from filmgate.registry import Registry
    from pipeline.local import run_locally

    snapshot = run_locally(config, workdir)
    key, unchanged, registry = snapshot.key, snapshot.unchanged, Registry(snapshot.registry)
    outcome, champion = registry.outcome(key), registry.champion()
    assert outcome, "a run that ends well records its outcome"
    stored = registry.model(outcome.model)
    result = {
        "status": "unchanged" if unchanged else outcome.status,
        "version": champion.number if champion else None,
        "reason": outcome.verdict.reason,
        "metrics": dict.fromkeys(get_args(Metric)) | outcome.verdict.metrics,
        "videos": outcome.videos,
        "report": registry.report(key),
        "model": stored.folder if stored.is_whole else outcome.candidate,
        "registry": registry.location,
    }
    headline = outcome.status.capitalize()
    if unchanged:
        headline = f"Unchanged since the run of {outcome.created:%Y-%m-%d %H:%M} UTC, whose model was {outcome.status}"
    lines = [
        f"{headline}. {outcome.verdict.reason}",
        f"  test      {metric_line(outcome.verdict.metrics)}",
        f"  champion  {f'version {champion.number} in {registry.location}' if champion else 'none'}",
        f"  model     {result['model']}",
        f"  report    {result['report']}",
    ]
    answer(as_json, result, "\n".join(lines))
