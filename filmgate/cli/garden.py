"""`filmgate garden`."""

from typing import Annotated, Literal

import typer

from filmgate import storage
from filmgate.base.console import say
from filmgate.base.errors import InputError
from filmgate.cli.common import DEFAULT_WORKDIR, AsJson, Workdir, answer, failures
from filmgate.config.garden.experiment import Mode, load_experiment
from filmgate.garden.model_dir import ModelDir


def garden(
    mode: Annotated[Mode, typer.Option(help="What to do.")],
    model_dir: Annotated[str, typer.Option("--model_dir", metavar="DIR", help="Where checkpoints and curves go.")],
    experiment: Annotated[Literal["yt8m_experiment"], typer.Option(help="Whose defaults to use.")] = "yt8m_experiment",
    files: Annotated[
        list[str] | None, typer.Option("--config_file", metavar="FILE", help="YAML or JSON; may be repeated.")
    ] = None,
    overrides: Annotated[
        list[str] | None, typer.Option("--params_override", metavar="TEXT", help="a.b=1,c=2, or YAML, JSON or a file.")
    ] = None,
    workdir: Workdir = DEFAULT_WORKDIR,
    unsupported: Annotated[
        list[str] | None, typer.Option("--tpu", "--tf_data_service", "--gin_file", "--gin_params", hidden=True)
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Train or evaluate with the flags and the configs of the TensorFlow Model Garden."""
    from filmgate.garden.results import Output

    with failures(as_json):
        if any(unsupported or ()):
            raise InputError("--tpu, --tf_data_service and Gin are not supported: training runs on CPUs and GPUs")
        settings = load_experiment(files or (), overrides or (), mode)
        folder = ModelDir(storage.resolve(model_dir))
        output = Output(say if as_json else typer.echo)

        from filmgate.garden.modes import run_mode

        run_mode(mode, settings, folder, storage.resolve(workdir), output)
    checkpoint = folder.checkpoint(output.step)
    answer(as_json, {"step": output.step, "checkpoint": checkpoint, **output.last}, f"Checkpoint: {checkpoint}")
