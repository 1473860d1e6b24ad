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
    labels: str = soccernet.LABELS
    classes: Sequence[str] = soccernet.CLASSES
    frame_rate: float = soccernet.FRAME_RATE

    @classmethod
    def of(cls, config: Config) -> Self:
        """The rules of the config's first spotting output."""
        for name, task in config.outputs.items():
            if isinstance(task, SpottingConfig):
                return cls(task.key or name, task.classes or soccernet.CLASSES, task.frame_rate)
        raise InputError("--format soccernet with --config needs an output of type spotting")

    def grid(self, spots: list[Event], half: int) -> np.ndarray:
        """[frames, classes] confidences. Of two on one frame the later stays, as in SoccerNet's scorer."""
        numbers, size = {name: at for at, name in enumerate(self.classes)}, int(HALF_SECONDS * self.frame_rate)
        grid = np.full((size, len(numbers)), NOTHING)
        for spot in spots:
            if spot.half == half and spot.label in numbers:
                # A negative frame counts from the end there too.
                frame = int(self.frame_rate * (min(max(spot.position, -(10**9)), 10**9) / 1000))
                grid[min(max(frame, -size), size - 1), numbers[spot.label]] = spot.confidence
        return grid


def score_games(predictions: str, truth: Sequence[str], rules: ScoringRules) -> dict[str, float]:
    """The games scored are those with predictions. `truth` has the labels' root folders."""
    totals, scored, unknown = np.zeros(1, np.int64), dict[str, str](), Counter[str]()
    for source, game, data in _results(predictions):
        labels = _labels_of(game, truth, rules.labels, source)
        if scored.setdefault(labels, source) != source:
            raise InputError(f"{scored[labels]} and {source} are both for the game of {labels}")
        true = _read(soccernet.read_labels, storage.read_bytes(labels), labels)
        found = _read(soccernet.read_results, data, source)
        unknown.update(spot.label for spot in found if spot.label not in rules.classes)
        for half in HALVES:
            frames, classes = np.nonzero(rules.grid(true, half) > 0)
            totals = totals + count_matches(frames, classes, rules.grid(found, half), rules.frame_rate)
    if not scored:
        raise InputError(f"{predictions}: expected league/season/game/{RESULTS} in it, found none")
    if unknown:
        warn(f"{counted(unknown.total(), 'prediction')} of no known class left out, such as {min(unknown)!r}")
    say(f"Scored {counted(len(scored), 'game')}")
    return {name: float(formula(totals[None])[0]) for name, formula in FORMULAS.items()}


def _results(location: str) -> Iterator[tuple[str, str, bytes]]:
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
                if basename(name := member.filename.replace("\\", "/")) == RESULTS:
                    yield f"{location}:{name}", dirname(name).strip("/"), archive.read(member)
    except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise InputError(f"{location}: expected a folder or a zip of predictions: {error}") from None


def _labels_of(game: str, roots: Sequence[str], name: str, source: str) -> str:
    """The predictions may sit in a folder of their own, as when a folder is zipped whole."""
    places = [storage.join(root, folder, name) for root in roots for folder in (game, soccernet.game_name(game))]
    if found := next(filter(storage.stat, places), None):
        return found
    raise InputError(
        f"{source}: expected this game's labels at {places[0]}. --truth is the folder that holds the leagues."
    )


def _read(read: Callable[[bytes], list[Event]], data: bytes, source: str) -> list[Event]:
    try:
        return read(data)
    except ValueError as error:
        raise InputError(f"{source}: {error}") from None
