"""`filmgate run` and `filmgate demo`."""

from filmgate import storage
from filmgate.cli.common import DEFAULT_WORKDIR, AsJson, ConfigFile, Overrides, Workdir, answer, failures, metric_line
from filmgate.config import Config, load_config


def run(
    config: ConfigFile, workdir: Workdir = DEFAULT_WORKDIR, overrides: Overrides = None, as_json: AsJson = False
) -> None:
    """Run the whole pipeline on this machine."""
    with failures(as_json):
        _run(load_config(config, overrides or ()), storage.resolve(workdir), as_json)


def demo(workdir: Workdir = DEFAULT_WORKDIR, overrides: Overrides = None, as_json: AsJson = False) -> None:
    """Make a small data set (once), and run the pipeline on it."""
    from filmgate.data.synthetic import demo_config

    with failures(as_json):
        workdir = storage.resolve(workdir)
        _run(load_config(demo_config(workdir), overrides or ()), workdir, as_json)


def _run(config: Config, workdir: str, as_json: bool) -> None:
    from filmgate.pipeline.local import run_locally
    from filmgate.runtime.summary import RunSummary

    summary = RunSummary.of(run_locally(config, workdir))
    measured = {name: value for name, value in summary.metrics.items() if value is not None}
    lines = [
        f"{summary.headline}. {summary.reason}",
        f"  test      {metric_line(measured)}",
        f"  champion  {f'version {summary.version} in {summary.registry}' if summary.version else 'none'}",
        f"  model     {summary.model}",
        f"  report    {summary.report}",
    ]
    answer(as_json, summary.model_dump(exclude={"format", "headline"}), "\n".join(lines))
