"""`filmgate score`."""

from typing import Annotated, Literal

import typer

from filmgate import storage
from filmgate.base.errors import InputError
from filmgate.cli.common import DEFAULT_WORKDIR, AsJson, OptionalConfig, ProjectWorkdir, answer, failures, metric_line
from filmgate.config import Config, DataConfig, load_config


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
        if kind == "soccernet":
            metrics = _of_games(where, truth, config)
        else:
            metrics = _of_kaggle_file(where, truth, config, workdir, of_segments=kind == "segments")
    answer(as_json, metrics, metric_line(metrics))


def _of_games(predictions: str, truth: list[str], config: str | None) -> dict[str, float]:
    from filmgate.tasks.events.scoring import ScoringRules, score_games

    rules = ScoringRules.of(load_config(config)) if config else ScoringRules()
    return score_games(predictions, list(map(storage.resolve, truth)), rules)


def _of_kaggle_file(
    predictions: str, truth: list[str], config_file: str | None, workdir: str, of_segments: bool
) -> dict[str, float]:
    from filmgate.components.snapshot.stage import champion_classes
    from filmgate.inference.truth import Truth
    from filmgate.tasks.labels.kaggle import score_videos
    from filmgate.tasks.segments.kaggle import score_segments

    if storage.stat(predictions) is None:
        raise InputError(f"{predictions}: no such predictions file")
    patterns = tuple(map(storage.resolve_pattern, truth))
    config = load_config(config_file) if config_file else Config(data=DataConfig(train=patterns))
    true = Truth(patterns, config, champion_classes(config, workdir), is_project=config_file is not None)
    if of_segments:
        return score_segments(predictions, true.ratings())
    return score_videos(predictions, true.labels())
