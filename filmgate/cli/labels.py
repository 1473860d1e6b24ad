"""`filmgate labels`."""

from typing import Annotated

import typer

from filmgate import storage
from filmgate.base.console import counted
from filmgate.base.errors import InputError
from filmgate.cli.check import list_project
from filmgate.cli.common import DEFAULT_WORKDIR, AsJson, ConfigFile, ProjectWorkdir, answer, failures
from filmgate.config import load_config
from filmgate.data import describe
from filmgate.runs.step import reporting


def labels(
    config: ConfigFile,
    output: Annotated[str, typer.Option(metavar="FILE.csv", help="The table to write; Parquet if it is named so.")],
    workdir: ProjectWorkdir = DEFAULT_WORKDIR,
    as_json: AsJson = False,
) -> None:
    """Write every label as it was understood, with its video's split. Nothing is decoded or trained."""
    from filmgate.components.preprocess.labels import write_labels

    with failures(as_json):
        settings = load_config(config)
        output = storage.resolve(output)
        shards, labelling, registry = list_project(settings, workdir)
        inputs = {shard.file.uri for shard in shards} | {row.source for row in labelling.answers.rows}
        if output in inputs or output == settings.data.vocabulary:
            raise InputError(f"--output {output} is one of the input files")
        written = write_labels(shards, settings, labelling, registry, output)
    message = f"Wrote {counted(written.annotations, 'annotation')} of {counted(written.videos, 'video')} to {output}"
    if written.unlabelled:
        message += f". Not labelled: {written.unlabelled:,}"
    answer(as_json, vars(written), message)
    with reporting():
        if written.problems:
            raise InputError(f"These bad records have no rows there:\n{describe(written.problems)}")
