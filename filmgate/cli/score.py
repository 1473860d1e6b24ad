"""`filmgate score`."""

from dataclasses import replace
from typing import Annotated, Literal

import typer

from filmgate import storage
from filmgate.base.errors import InputError
from filmgate.cli.common import DEFAULT_WORKDIR, AsJson, OptionalConfig, ProjectWorkdir, answer, failures, metric_line
from filmgate.config import Config, DataConfig, load_config
from filmgate.data.vocabulary import Vocabulary
from filmgate.sources.clips import DecodedOnly
from filmgate.sources.rows import RowGroup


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
    from filmgate.components.snapshot.stage import champion_classes
    from filmgate.sources.class_numbers import numbers_are_names
    from filmgate.sources.classes import named_classes, with_class_ids
    from filmgate.sources.files import find_files
    from filmgate.sources.listing import list_sources, reading_for, with_classes
    from filmgate.tasks.labels.kaggle import score_videos
    from filmgate.tasks.segments.kaggle import score_segments

    patterns = tuple(map(storage.resolve_pattern, truth))
    settings = load_config(config) if config else Config(data=DataConfig(train=patterns))
    form = settings.data.records if kind == "segments" else settings.data.records.model_copy(update={"kind": "fields"})
    reading = replace(reading_for(settings, "segments" if kind == "segments" else "test"), required=())
    files, earlier = find_files(patterns, form, reading), champion_classes(settings, workdir)
    if any(getattr(file, "labels", None) for file in files):
        if config:
            _, vocabulary = with_classes(list_sources(settings, values=False), settings, earlier)
        elif named_classes(files) and not (earlier and earlier.is_named):
            raise InputError(
                "The truth gives its labels by name, so give the --config or --workdir that knows their ids"
            )
        else:
            has_names = named_classes(files) or (earlier and numbers_are_names(files, earlier))
            vocabulary = earlier if earlier and has_names else Vocabulary.unnamed(1)
        files = with_class_ids(files, vocabulary, from_data=vocabulary.is_named and not settings.data.vocabulary)
    decoder = DecodedOnly(*settings.sampling)
    files = [replace(file, clips=decoder) if isinstance(file, RowGroup) and file.has_clips else file for file in files]
    return {"videos": score_videos, "segments": score_segments}[kind](predictions, files, form)
