"""SoccerNet's folders and files: `league/season/game/` holds `{1,2}_<features>.npy` and `Labels*.json`."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from posixpath import basename
from typing import Any, NamedTuple

from filmgate import storage
from filmgate.base.errors import InputError
from filmgate.config import RecordFormat
from filmgate.data.timed_labels import UNREADABLE, TimedLabel, format_timed_labels
from filmgate.sources.rows import Row, RowGroup
from filmgate.storage import File

LABELS = "Labels-v2.json"
RESULTS = "results_spotting.json"
FRAME_RATE = 2
HALVES = (1, 2)
CLASSES = (
    "Penalty",
    "Kick-off",
    "Goal",
    "Substitution",
    "Offside",
    "Shots on target",
    "Shots off target",
    "Clearance",
    "Ball out of play",
    "Throw-in",
    "Foul",
    "Indirect free-kick",
    "Direct free-kick",
    "Corner",
    "Yellow card",
    "Red card",
    "Yellow->red card",
)
HALF_NAME = re.compile(r"^([12])_(.+)\.npy$")


class Event(NamedTuple):
    half: int
    position: int
    """Milliseconds into the half."""
    label: str
    confidence: float = 1


def game_name(folder: str) -> str:
    """`league/season/game`, wherever the data's root is."""
    return "/".join(folder.strip("/").split("/")[-3:])


def read_labels(data: bytes) -> list[Event]:
    """`position` decides where there is one, since `gameTime` has whole seconds and may disagree with it."""

    def spot(entry: dict[str, Any]) -> Event:
        half, _, clock = str(entry["gameTime"]).partition("-")
        if "position" in entry:
            return Event(int(half), int(entry["position"]), str(entry["label"]))
        minutes, seconds = map(int, clock.split(":"))
        return Event(int(half), 1000 * (60 * minutes + seconds), str(entry["label"]))

    return _entries(data, "annotations", spot)


def read_results(data: bytes) -> list[Event]:
    def spot(entry: dict[str, Any]) -> Event:
        return Event(int(entry["half"]), int(entry["position"]), str(entry["label"]), float(entry["confidence"]))

    return _entries(data, "predictions", spot)


def _entries(data: bytes, key: str, spot: Callable[[dict[str, Any]], Event]) -> list[Event]:
    """A `ValueError` says what is wrong."""
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"expected JSON: {error}") from None
    if not (isinstance(document, dict) and isinstance(document.get(key), list)):
        raise ValueError(f"expected a list under {key!r}")
    spots = []
    for number, entry in enumerate(document[key], 1):
        try:
            spots.append(spot(entry))
        except KeyError as error:
            raise ValueError(f"entry {number} of {key!r} has no {error}") from None
        except (ValueError, TypeError, OverflowError) as error:
            raise ValueError(f"entry {number} of {key!r} cannot be read: {error}") from None
    return spots


def results_file(game: str, spots: Iterable[Event]) -> bytes:
    predictions = [
        {
            "gameTime": f"{half} - {position // 60_000:02}:{position // 1000 % 60:02}",
            "label": label,
            "position": str(position),
            "half": str(half),
            "confidence": str(confidence),
        }
        for half, position, label, confidence in spots
    ]
    return json.dumps({"UrlLocal": game, "predictions": predictions}).encode()


def read_games(files: Iterable[File], form: RecordFormat) -> list[RowGroup]:
    """A row group for each game, so that a new game packs nothing but itself."""
    games: dict[str, dict[tuple[int, str], File]] = defaultdict(dict)
    for file in files:
        if named := HALF_NAME.match(basename(file.uri)):
            games[storage.parent(file.uri)][int(named[1]), named[2]] = file
    if not games:
        return []
    features = _chosen({name for arrays in games.values() for _, name in arrays}, form, min(games))
    return [_game(folder, arrays, features) for folder, arrays in sorted(games.items())]


def _chosen(found: set[str], form: RecordFormat, example: str) -> str:
    wanted = {name.removesuffix(".npy") for name in form.features} or found
    if len(wanted) > 1 or not wanted <= found:
        listed = ", ".join(sorted(found))
        raise InputError(f"Games such as {example} have the features {listed}. Name one in data.records.features.")
    return min(wanted)


def _game(folder: str, arrays: dict[tuple[int, str], File], features: str) -> RowGroup:
    names = [name for name in storage.names(folder) if name.startswith("Labels") and name.endswith(".json")]
    labels, game, items = {name: _marks(storage.join(folder, name)) for name in names}, game_name(folder), []
    for half in sorted({half for half, _ in arrays}):
        array, fields = arrays.get((half, features)), {name: texts[half] for name, texts in labels.items()}
        fault = "" if array else f"expected {half}_{features}.npy"
        items.append(Row(half, f"{game}/{half}", array, fields=fields, fault=fault, group=game))
    return RowGroup.of(folder, items)


def _marks(uri: str) -> dict[int, str]:
    """The text of each half's field."""
    try:
        spots = read_labels(storage.read_bytes(uri))
    except ValueError as error:
        return dict.fromkeys(HALVES, f"{UNREADABLE}{error}")
    return {
        half: format_timed_labels(TimedLabel(x.position / 1000, x.label) for x in spots if x.half == half)
        for half in HALVES
    }
