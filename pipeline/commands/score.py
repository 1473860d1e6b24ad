"""`filmgate score`."""

from typing import Annotated, Literal

import typer

from filmgate import storage
from filmgate.config import load_config
from filmgate.config.data import RecordFormat
from pipeline.commands.common import AsJson, OptionalConfig, answer, failures, metric_line


def score(
    predictions: Annotated[str, typer.Option(metavar="FILE", help="Predictions in Kaggle's format.")],
    truth: Annotated[list[str], typer.Option(metavar="PATTERN", help="Labelled record files; may be repeated.")],
    kind: Annotated[Literal["videos", "segments"], typer.Option("--format", help="What was predicted.")] = "videos",
    config: OptionalConfig = None,
    as_json: AsJson = False,
) -> None:
    """Score a predictions file against labelled records."""
    from filmgate.records.files import find_files
    from pipeline.scoring import score_videos
    from pipeline.segment_scoring import score_segments

    with failures(as_json):
        form = load_config(config).data.records if config else RecordFormat()
        files = find_files(map(storage.resolve_pattern, truth))
        metrics = {"videos": score_videos, "segments": score_segments}[kind](storage.resolve(predictions), files, form)
    answer(as_json, metrics, metric_line(metrics))
