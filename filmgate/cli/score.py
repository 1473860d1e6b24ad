"""`filmgate score`."""

from typing import Annotated, Literal

import typer

from filmgate import storage
from filmgate.cli.common import DEFAULT_WORKDIR, AsJson, OptionalConfig, ProjectWorkdir, answer, failures, metric_line
from filmgate.config import Config, DataConfig, load_config
from filmgate.runtime import InputError


def score(
    predictions: Annotated[
        str, typer.Option(metavar="PATH", help="A CSV in Kaggle's format; for soccernet, a folder or a zip.")
    ],
    truth: Annotated[
        list[str],
        typer.Option(metavar="PATTERN", help="Labelled videos; for soccernet, the labels' root. May be repeated."),
    ],
    kind: Annotated[
        Literal["videos", "segments", "soccernet"], typer.Option("--format", help="What was predicted.")
    ] = "videos",
    config: OptionalConfig = None,
    workdir: ProjectWorkdir = DEFAULT_WORKDIR,
    as_json: AsJson = False,
) -> None:
    """Score predictions against labels."""
    with failures(as_json):
        where = storage.resolve(predictions)
        metrics = (
            _of_games(where, truth, config) if kind == "soccernet" else _of_records(where, truth, config, kind, workdir)
        )
    answer(as_json, metrics, metric_line(metrics))


def _of_games(predictions: str, truth: list[str], config: str | None) -> dict[str, float]:
    from filmgate.tasks.events.scoring import ScoringRules, score_games

    rules = ScoringRules.of(load_config(config)) if config else ScoringRules()
    return score_games(predictions, list(map(storage.resolve, truth)), rules)


def _of_records(predictions: str, truth: list[str], config: str | None, kind: str, workdir: str) -> dict[str, float]:
    from filmgate.components.snapshot.stage import champion_classes, list_sources, with_classes
    from filmgate.data.sources import find_files, named_classes, with_class_ids
    from filmgate.tasks.labels.kaggle import score_videos
    from filmgate.tasks.segments.kaggle import score_segments

    patterns = tuple(map(storage.resolve_pattern, truth))
    settings = load_config(config) if config else Config(data=DataConfig(train=patterns))
    data = settings.data
    files, form = find_files(patterns, data.records), data.records
    if named_classes(files):
        if not config:
            raise InputError("The truth gives its labels by name, so give the --config that says which id each has")
        _, vocabulary = with_classes(list_sources(data), data, champion_classes(settings, workdir))
        files = [with_class_ids(file, vocabulary) for file in files]
    return {"videos": score_videos, "segments": score_segments}[kind](predictions, files, form)
