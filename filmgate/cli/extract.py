"""`filmgate extract`."""

import json
from typing import Annotated

import typer

from filmgate import storage
from filmgate.base.console import counted, libraries_silenced, warn
from filmgate.cli.common import AsJson, OptionalConfig, Overrides, answer, failures
from filmgate.config.loading import load_config
from filmgate.data import describe


def extract(
    inputs: Annotated[list[str], typer.Option("--input", metavar="PATTERN", help="Video files, a folder or a table.")],
    output: Annotated[str, typer.Option(metavar="DIR", help="Where the features go. Those already there are kept.")],
    config: OptionalConfig = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Turn video files into features, in a folder that `data.train` can name."""
    from filmgate.components.extract.standalone import extract_to

    with failures(as_json), libraries_silenced():
        patterns = [storage.resolve_pattern(pattern) for pattern in inputs]
        given = [f"data.train={json.dumps(patterns)}", *(overrides or ())]
        result = extract_to(storage.resolve(output), patterns, load_config(config or "{}", given))
    if result.problems:
        warn(f"left out:\n{describe(result.problems)}")
    answer(as_json, vars(result), f"{result.table} lists the features of {counted(result.videos, 'video')}.")
