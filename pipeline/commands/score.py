"""`filmgate score`."""

from typing import Annotated, Literal

import typer

from filmgate import storage
from filmgate.config import load_config
from filmgate.config.data import DataConfig
from filmgate.errors import Refusal
from pipeline.commands.common import AsJson, OptionalConfig, answer, failures, metric_line


def score(
    predictions: Annotated[str, typer.Option(metavar="FILE", help="Predictions in Kaggle's format.")],
    truth: Annotated[list[str], typer.Option(metavar="PATTERN", help="Labelled record files; may be repeated.")],
    kind: Annotated[Literal["videos", "segments"], typer.Option("--format", help="What was predicted.")] = "videos",
    config: OptionalConfig = None,
    as_json: AsJson = False,
) -> None:
    """Score a predictions file against labelled records."""
    from components.snapshot.stage import list_sources, with_classes
    from filmgate.sources.bundle import named_classes, with_class_ids
    from filmgate.sources.files import find_files
    from pipeline.scoring import score_videos
    from pipeline.segment_scoring import score_segments

    with failures(as_json):
        patterns = tuple(map(storage.resolve_pattern, truth))
        data = load_config(config).data if config else DataConfig(train=patterns)
        files, form = find_files(patterns, data.records), data.records
        if named_classes(files):
            if not config:
                raise Refusal("The truth gives its labels by name, so give the --config that says which id each has")
            _, vocabulary = with_classes(list_sources(data), data)
            files = [with_class_ids(file, vocabulary) for file in files]
        metrics = {"videos": score_videos, "segments": score_segments}[kind](storage.resolve(predictions), files, form)
    answer(as_json, metrics, metric_line(metrics))
