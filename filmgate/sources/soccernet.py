"""SoccerNet's folders and files: `league/season/game/` holds `{1,2}_<features>.npy` and `Labels*.json`."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from posixpath import basename
from typing import Any, NamedTuple, Self

from filmgate import storage
from filmgate.base.errors import InputError
from filmgate.data.annotations import Annotation
from filmgate.data.catalogue import WHOLE, Entry
from filmgate.sources.request import Request
from filmgate.sources.source import Match, Source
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
    """A label or a detection, as SoccerNet's files have it."""

    half: int
    position: int
    """Milliseconds into the half."""
    label: str
    confidence: float = 1


def game_name(folder: str) -> str:
    """`league/season/game`, wherever the data's root is."""
    return "/".join(folder.strip("/").split("/")[-3:])


def read_labels(data: bytes) -> list[Event]:
    """The events of a label file. A `ValueError` says what is wrong.

    `position` decides where there is one, since `gameTime` has whole seconds and may disagree with it.
    """

    def spot(entry: dict[str, Any]) -> Event:
        half, _, clock = str(entry["gameTime"]).partition("-")
        if "position" in entry:
            return Event(int(half), int(entry["position"]), str(entry["label"]))
        minutes, seconds = map(int, clock.split(":"))
        return Event(int(half), 1000 * (60 * minutes + seconds), str(entry["label"]))

    return _entries(data, "annotations", spot)


def read_results(data: bytes) -> list[Event]:
    """The detections of a file of results. A `ValueError` says what is wrong."""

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
    """The JSON of one game's detections."""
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


class SoccerNetSource(Source):
    """One game, whose halves are two videos. It is a shard of its own, so a new game packs nothing but itself."""

    @classmethod
    def choose(cls, match: Match, request: Request) -> list[File]:
        return [file for file in match.media if HALF_NAME.match(basename(file.uri))]

    @classmethod
    def of(cls, chosen: Mapping[File, Match], request: Request) -> list[Self]:
        games = defaultdict(list)
        for file in chosen:
            games[storage.parent(file.uri)].append(file)
        held = {_half_and_features(file)[1] for file in chosen}
        wanted = _wanted_features(request) or held
        if games and (len(wanted) > 1 or not wanted <= held):
            listed = ", ".join(sorted(held))
            advice = "Name one in data.records.features."
            raise InputError(f"Games such as {min(games)} have the features {listed}. {advice}")
        return [cls(folder, files, request) for folder, files in sorted(games.items())]

    def entries(self) -> Iterator[Entry]:
        arrays = {_half_and_features(file): file for file in self.files}
        (features,) = _wanted_features(self.request) or {features for _, features in arrays}
        label_files = [name for name in storage.names(self.uri) if re.fullmatch(r"Labels.*\.json", name)]
        events, fault = self._events(label_files)
        game = game_name(self.uri)
        for half in sorted({half for half, _ in arrays}):
            array = arrays.get((half, features))
            yield Entry(
                half,
                f"{game}/{half}",
                files={WHOLE: array} if array else {},
                annotations=[
                    _annotation(event, output) for output in events for event in events[output] if event.half == half
                ],
                complete=list(events),
                fields=dict.fromkeys(label_files, ""),  # so that a mistyped key is told what there is
                group=game,
                fault=fault if array else f"expected {half}_{features}.npy",
            )

    def _events(self, label_files: list[str]) -> tuple[dict[str, list[Event]], str]:
        """The events of each output whose label file the game has, and the fault of any that cannot be read."""
        events = {}
        for name, output in self.request.events.items():
            key = output.key or name
            try:
                if key in label_files:
                    events[name] = read_labels(storage.read_bytes(storage.join(self.uri, key)))
            except ValueError as error:
                return {}, f"{key}: {error}"
        return events, ""


def _half_and_features(file: File) -> tuple[int, str]:
    match = HALF_NAME.match(basename(file.uri))
    assert match
    return int(match[1]), match[2]


def _wanted_features(request: Request) -> set[str]:
    return {name.removesuffix(".npy") for name in request.form.features}


def _annotation(event: Event, output: str) -> Annotation:
    """Its name is one that a cell of a table could hold too."""
    name = " ".join(re.sub("[;|]", ",", event.label).split()) or "?"
    seconds = max(event.position, 0) / 1000
    return Annotation(name, seconds, seconds, output=output)
