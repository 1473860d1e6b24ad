"""`filmgate compile`."""

from typing import Annotated

import typer

from filmgate import storage
from filmgate.cli.common import AsJson, OptionalConfig, answer, failures
from filmgate.config import load_config
from filmgate.runtime.placement import Placement


def compile_pipeline(
    output: Annotated[str, typer.Option(metavar="FILE", help="Where to write the pipeline.")] = "pipeline.yaml",
    config: OptionalConfig = None,
    image: Annotated[str | None, typer.Option(help="The default of the pipeline's `image` parameter.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write the pipeline for Kubeflow, with the config's hardware compiled in."""
    with failures(as_json):
        placement = Placement.of(load_config(config)) if config else Placement()
        from filmgate.pipeline.graph import DEFAULT_IMAGE, compile_to_yaml

        output = storage.resolve(output)
        storage.write_bytes(output, compile_to_yaml(placement, image or DEFAULT_IMAGE))
    answer(as_json, {"output": output}, f"Wrote {output}")
