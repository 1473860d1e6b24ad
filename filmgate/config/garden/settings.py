"""The Garden's keys as a user gave them, with a record of which ones took effect."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any, TypeVar

from pydantic import ConfigDict, TypeAdapter, ValidationError

from filmgate import storage
from filmgate.base.console import warn
from filmgate.base.errors import InputError
from filmgate.config.garden.keys import FIXED, FLAT, IGNORED, SETTINGS, WARMUP
from filmgate.config.mistakes import nearest

T = TypeVar("T")


class Settings:
    """The given keys. It records which are read, so that it can warn of those that had no effect."""

    def __init__(self) -> None:
        self.is_flat = False
        """Whether the model was described in the older layout."""
        self._values: dict[str, Any] = {}
        self._spellings: dict[str, str] = {}
        self._read: set[str] = set()
        self._ignored: dict[str, str] = {}

    def update(self, document: Mapping[str, Any], source: str, folder: str = ".") -> None:
        """Takes a file's or an override's keys, which replace those given before."""
        given, mistakes = dict(_leaves(document)), []
        # Today's names come last, so that they win.
        for spelling in [*(key for key in FLAT if key in given), *(key for key in given if key not in FLAT)]:
            try:
                self._take(spelling, given, folder)
            except ValueError as error:
                mistakes.append(f"{spelling}{error}")
        if mistakes:
            count = [f"{len(mistakes)} mistakes"] if len(mistakes) > 1 else []
            raise InputError(f"{source}: " + "\n  ".join(count + mistakes))

    def __bool__(self) -> bool:
        return bool(self._values or self._ignored)

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def __getitem__(self, key: str) -> Any:
        self._read.add(key)
        return self._values.get(key, SETTINGS[key].default)

    def ignore(self, key: str, reason: str) -> None:
        """Puts a key in the notice, unless it is one of the Garden's that was not given."""
        if key in self or key not in SETTINGS:
            self._read.add(key)
            self._ignored[self._spellings.get(key, key)] = reason

    def report(self) -> None:
        """Names, in one notice, every given key that has had no effect."""
        unread = [self._spellings[key] for key in self._values if key not in self._read]
        grouped = defaultdict(list)
        for key, reason in (self._ignored | dict.fromkeys(unread, "not used with these settings")).items():
            grouped[reason].append(key)
        lines = [f"  {', '.join(keys)}: {reason}" for reason, keys in grouped.items()]
        if lines:
            warn("\n".join(["these settings have no effect here:", *lines]))

    def _take(self, spelling: str, given: Mapping[str, Any], folder: str) -> None:
        key, value = FLAT.get(spelling, spelling), given[spelling]
        if (key, value) == (WARMUP, None):
            key = f"{WARMUP}.type"
        if key in SETTINGS:
            value = _checked(value, SETTINGS[key].kind)
            if self._values.get(key, value) != value and (loser := self._spellings[key]) in given.keys() - {spelling}:
                self._ignored[loser] = f"{spelling} says otherwise"
            self._values[key] = _patterns(value, folder) if key.endswith(".input_path") else value
            self._spellings[key] = spelling
            self.is_flat |= spelling in FLAT and spelling.startswith("task.model.")
        elif fixed := _matching(FIXED, key):
            if value not in (None, fixed.value):
                raise ValueError(f": {value!r:.80} is not supported, since {fixed.reason}")
        elif reason := _matching(IGNORED, key):
            self._ignored[key] = reason
        elif child := next((name for name in SETTINGS if name.startswith(f"{key}.")), None):
            if value is not None:
                raise ValueError(f" is a section, with keys such as {child}; got {value!r:.80}")
        else:
            known = [name for name in (*SETTINGS, *FLAT, *FIXED, *IGNORED) if "*" not in name]
            raise ValueError(f" is not a setting that filmgate knows; did you mean {nearest(key, known)}?")


def _leaves(document: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in document.items():
        if isinstance(value, dict) and f"{prefix}{name}" not in SETTINGS:
            yield from _leaves(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _matching(table: Mapping[str, T], key: str) -> T | None:
    return next((entry for pattern, entry in table.items() if fnmatchcase(key, pattern)), None)


def _checked(value: Any, kind: Any) -> Any:
    try:
        checked = TypeAdapter(kind, config=ConfigDict(allow_inf_nan=False)).validate_python(value)
    except ValidationError as error:
        raise ValueError(f": {error.errors()[0]['msg'].removeprefix('Input ')}; got {value!r:.80}") from None
    if isinstance(value, bool) and type(checked) in (int, float):
        raise ValueError(": expected a number, not true or false")
    return checked


def _patterns(paths: tuple[str, ...], folder: str) -> list[str]:
    """The Garden starts a relative path at the current folder. One that matches nothing there starts at the file's."""
    patterns = []
    for pattern in filter(None, (piece.strip() for path in paths for piece in path.split(","))):
        here, beside = storage.resolve_pattern(pattern), storage.resolve_pattern(pattern, folder)
        patterns.append(here if here == beside or storage.match(here) else beside)
    return patterns
