"""`filmgate predict`."""

from typing import Annotated

import typer

from filmgate import storage
from filmgate.cli.common import AsJson, answer, failures
from filmgate.runtime import InputError, counted


def predict(
    model: Annotated[str, typer.Option(metavar="DIR", help="A registry, for its champion, or a model's folder.")],
    inputs: Annotated[list[str], typer.Option("--input", metavar="PATTERN", help="The videos; may be repeated.")],
    output: Annotated[str, typer.Option(metavar="PATH", help="A CSV file to write; for events, a folder.")],
    top_k: Annotated[
        int | None, typer.Option(min=1, help="Classes for each video (20), or segments for each class (100,000).")
    ] = None,
    segments: Annotated[bool, typer.Option("--segments", help="Rank 5-second segments for each class.")] = False,
    classes: Annotated[
        str | None, typer.Option(metavar="FILE.csv", help="With --segments, only the classes in its Index column.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write each video's best classes, or each class's best segments, in Kaggle's format; or each game's events."""
    from filmgate.data.sources import find_files
    from filmgate.inference.predict import predict as predict_videos
    from filmgate.registry import find_model
    from filmgate.tasks.segments.prediction import predict_segments

    with failures(as_json):
        if classes and not segments:
            raise InputError("--classes is for --segments")
        stored, output = find_model(storage.resolve(model)), storage.resolve(output)
        files = find_files(map(storage.resolve_pattern, inputs), stored.card.records)
        if segments:
            chosen = storage.resolve(classes) if classes else None
            count = predict_segments(stored, files, output, top_k, chosen)
        else:
            count = predict_videos(stored, files, output, top_k)
    answer(as_json, {"videos": count, "output": output}, f"Wrote predictions for {counted(count, 'video')} to {output}")
