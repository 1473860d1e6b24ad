"""SoccerNet's label and result files."""

import json
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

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
