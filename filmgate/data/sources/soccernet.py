"""SoccerNet's folders: `league/season/game/` holds `{1,2}_<features>.npy` and `Labels*.json`."""

import glob
import re
from collections import defaultdict
from collections.abc import Iterable
from posixpath import basename

from filmgate import storage
from filmgate.config.data import RecordFormat
from filmgate.data.sources.row_groups import Row, RowGroup
from filmgate.data.sources.soccernet_json import HALVES, game_name, read_labels
from filmgate.data.sources.timed_labels import UNREADABLE, TimedLabel, format_timed_labels
from filmgate.runtime.errors import InputError
from filmgate.storage.backend import File

HALF_NAME = re.compile(r"^([12])_(.+)\.npy$")


def halves_under(pattern: str) -> list[File]:
    """The feature files at any depth under a folder, or under the folders that a pattern matches."""
    return storage.match(storage.join(glob.escape(pattern) if storage.exists(pattern) else pattern, "**", "[12]_*.npy"))


def read_games(files: Iterable[File], form: RecordFormat) -> list[RowGroup]:
    """A bundle for each game, so that a new game packs nothing but itself."""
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
