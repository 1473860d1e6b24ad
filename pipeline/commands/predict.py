"""`filmgate predict`."""

from typing import Annotated

import typer

from filmgate import storage
from filmgate.console import counted
from pipeline.commands.common import AsJson, answer, failures


def predict(
    model: Annotated[str, typer.Option(metavar="DIR", help="A registry, for its champion, or a model's folder.")],
    inputs: Annotated[list[str], typer.Option("--input", metavar="PATTERN", help="Record files; may be repeated.")],
    output: Annotated[str, typer.Option(metavar="FILE.csv", help="Where to write the predictions.")],
    top_k: Annotated[int, typer.Option(min=1, help="Classes for each video.")] = 20,
    as_json: AsJson = False,
) -> None:
    """Write each video's best classes, in Kaggle's format."""
    from filmgate.records.files import find_files
    from filmgate.registry import find_model
    from pipeline.prediction import predict_videos

    with failures(as_json):
        stored, output = find_model(storage.resolve(model)), storage.resolve(output)
        count = predict_videos(stored, find_files(map(storage.resolve_pattern, inputs)), output, top_k)
    answer(
        as_json,
        {"videos": count, "output": output},
        f"Wrote predictions for {counted(count, 'video')} to {output}",
    )
