"""Scores `results_spotting.json` files against SoccerNet's labels, a game at a time."""

import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from posixpath import basename, dirname
from typing import Self

import numpy as np

from filmgate import storage
from filmgate.base.console import counted, say, warn
from filmgate.base.errors import InputError
from filmgate.config import Config
from filmgate.config.outputs import SpottingConfig
from filmgate.sources import soccernet
from filmgate.sources.soccernet import HALVES, RESULTS, Event
from filmgate.tasks.events.metrics import FORMULAS, NOTHING, count_matches

HALF_SECONDS = 7200
"""SoccerNet's scorer moves whatever comes later to the last frame before this."""


@dataclass(frozen=True)
class ScoringRules:
    """Which labels, classes and frame rate to score by. The defaults are SoccerNet's."""

    labels: str = soccernet.LABELS
    """The name of each game's file of labels."""
    classes: Sequence[str] = soccernet.CLASSES
    frame_rate: float = soccernet.FRAME_RATE

    @classmethod
    def of(cls, config: Config) -> Self:
        """The rules of the config's first spotting output."""
        for name, output in config.outputs.items():
            if isinstance(output, SpottingConfig):
                return cls(output.key or name, output.classes or soccernet.CLASSES, output.frame_rate)
        raise InputError("--format soccernet with --config needs an output of type spotting")

    def grid(self, events: list[Event], half: int) -> np.ndarray:
        """The events of one half as [frames, classes] confidences, with `NOTHING` where there is none.

        Of two on one frame the later stays, as in SoccerNet's scorer.
        """
        class_ids = {name: class_id for class_id, name in enumerate(self.classes)}
        frames = int(HALF_SECONDS * self.frame_rate)
        grid = np.full((frames, len(class_ids)), NOTHING)
        for event in events:
            if event.half == half and event.label in class_ids:
                milliseconds = _clamped(event.position, -(10**9), 10**9)
                frame = int(self.frame_rate * (milliseconds / 1000))
                # A negative frame counts from the end there too.
                grid[_clamped(frame, -frames, frames - 1), class_ids[event.label]] = event.confidence
        return grid


def _clamped(value: int, lowest: int, highest: int) -> int:
    return min(max(value, lowest), highest)


def score_games(predictions: str, truth: Sequence[str], rules: ScoringRules) -> dict[str, float]:
    """Tight and loose Average-mAP of a folder or a zip of `predictions`, on the games that it has.

    `truth` has the labels' root folders.
    """
    totals = np.zeros(1, np.int64)
    scored: dict[str, str] = {}  # each file of predictions, by its game's file of labels
    unknown: Counter[str] = Counter()
    for source, game, data in _result_files(predictions):
        labels = _labels_file(game, truth, rules.labels, source)
        if scored.setdefault(labels, source) != source:
            raise InputError(f"{scored[labels]} and {source} are both for the game of {labels}")
        true_events = _read(soccernet.read_labels, storage.read_bytes(labels), labels)
        predicted = _read(soccernet.read_results, data, source)
        unknown.update(event.label for event in predicted if event.label not in rules.classes)
        for half in HALVES:
            frames, classes = np.nonzero(rules.grid(true_events, half) > 0)
            totals = totals + count_matches(frames, classes, rules.grid(predicted, half), rules.frame_rate)
    if not scored:
        raise InputError(f"{predictions}: expected league/season/game/{RESULTS} in it, found none")
    if unknown:
        warn(f"{counted(unknown.total(), 'prediction')} of no known class left out, such as {min(unknown)!r}")
    say(f"Scored {counted(len(scored), 'game')}")
    return {name: float(formula(totals[None])[0]) for name, formula in FORMULAS.items()}


def _result_files(location: str) -> Iterator[tuple[str, str, bytes]]:
    """Each file's name for messages, its folder within the predictions, and its content."""
    if not storage.exists(location):
        raise InputError(f"{location}: no such folder or zip of predictions")
    if storage.stat(location) is None:
        for uri in sorted(entry.uri for entry in storage.walk(location) if basename(entry.uri) == RESULTS):
            yield uri, dirname(uri).removeprefix(location).strip("/"), storage.read_bytes(uri)
        return
    try:
        with storage.open_file(location) as stream, zipfile.ZipFile(stream) as archive:
            for member in archive.infolist():
                name = member.filename.replace("\\", "/")
                if basename(name) == RESULTS:
                    yield f"{location}:{name}", dirname(name).strip("/"), archive.read(member)
    except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise InputError(f"{location}: expected a folder or a zip of predictions: {error}") from None


def _labels_file(game: str, roots: Sequence[str], name: str, source: str) -> str:
    """The path of a game's labels, which are in a file of this `name` under one of the `roots`."""
    # The predictions may sit in a folder of their own, as when a folder is zipped whole.
    folders = (game, soccernet.game_name(game))
    places = [storage.join(root, folder, name) for root in roots for folder in folders]
    for place in places:
        if storage.stat(place):
            return place
    raise InputError(
        f"{source}: expected this game's labels at {places[0]}. --truth is the folder that holds the leagues."
    )


def _read(read: Callable[[bytes], list[Event]], data: bytes, source: str) -> list[Event]:
    try:
        return read(data)
    except ValueError as error:
        raise InputError(f"{source}: {error}") from None
