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


class GardenSettings:
    """The Garden's keys that were given. `settings[key]` is the given value, or else the Garden's default.

    It records which keys are read, so that it can warn of those that had no effect.
    """

    def __init__(self) -> None:
        self.is_flat = False
        """Whether the model was described in the older layout."""
        self._values: dict[str, Any] = {}
        self._spellings: dict[str, str] = {}  # each key as the user wrote it, which may be in the older layout
        self._read: set[str] = set()
        self._ignored: dict[str, str] = {}  # why each of these has no effect

    def update(self, document: Mapping[str, Any], source: str, folder: str = ".") -> None:
        """Takes a file's or an override's keys, which replace those given before."""
        given = dict(_leaves(document))
        older_names = [key for key in FLAT if key in given]
        current_names = [key for key in given if key not in FLAT]
        mistakes = []
        for spelling in older_names + current_names:  # today's names come last, so that they win
            try:
                self._take(spelling, given, folder)
            except ValueError as error:
                mistakes.append(f"{spelling}{error}")
        if len(mistakes) > 1:
            mistakes.insert(0, f"{len(mistakes)} mistakes")
        if mistakes:
            raise InputError(f"{source}: " + "\n  ".join(mistakes))

    def __bool__(self) -> bool:
        return bool(self._values or self._ignored)

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def __getitem__(self, key: str) -> Any:
        self._read.add(key)
        return self._values.get(key, SETTINGS[key].default)

    def ignore(self, key: str, reason: str) -> None:
        """Adds a key to the warning that `report` gives, unless it is one of the Garden's that was not given."""
        if key in self or key not in SETTINGS:
            self._read.add(key)
            self._ignored[self._spellings.get(key, key)] = reason

    def report(self) -> None:
        """Names, in one warning, every given key that has had no effect."""
        unread = [self._spellings[key] for key in self._values if key not in self._read]
        reasons = self._ignored | dict.fromkeys(unread, "not used with these settings")
        grouped = defaultdict(list)
        for key, reason in reasons.items():
            grouped[reason].append(key)
        lines = [f"  {', '.join(keys)}: {reason}" for reason, keys in grouped.items()]
        if lines:
            warn("\n".join(["these settings have no effect here:", *lines]))

    def _take(self, spelling: str, given: Mapping[str, Any], folder: str) -> None:
        """Takes one of the given keys. The message of a `ValueError` is written to follow the key."""
        key = FLAT.get(spelling, spelling)
        value = given[spelling]
        if key == WARMUP and value is None:
            key = f"{WARMUP}.type"
        if key not in SETTINGS:
            self._take_without_effect(key, value)
            return
        value = _checked(value, SETTINGS[key].kind)
        if key in self._values and self._values[key] != value:
            earlier_spelling = self._spellings[key]
            if earlier_spelling != spelling and earlier_spelling in given:
                self._ignored[earlier_spelling] = f"{spelling} says otherwise"
        self._values[key] = _patterns(value, folder) if key.endswith(".input_path") else value
        self._spellings[key] = spelling
        if spelling in FLAT and spelling.startswith("task.model."):
            self.is_flat = True

    def _take_without_effect(self, key: str, value: Any) -> None:
        """Passes over a key that is not one of `SETTINGS`, or raises `ValueError` if that would mislead."""
        fixed = _matching(FIXED, key)
        if fixed:
            if value not in (None, fixed.value):
                raise ValueError(f": {value!r:.80} is not supported, since {fixed.reason}")
            return
        reason = _matching(IGNORED, key)
        if reason:
            self._ignored[key] = reason
            return
        children = [name for name in SETTINGS if name.startswith(f"{key}.")]
        if not children:
            known = [name for name in (*SETTINGS, *FLAT, *FIXED, *IGNORED) if "*" not in name]
            raise ValueError(f" is not a setting that filmgate knows; did you mean {nearest(key, known)}?")
        if value is not None:
            raise ValueError(f" is a section, with keys such as {children[0]}; got {value!r:.80}")


def _leaves(document: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value in nested settings, after its dotted key."""
    for name, value in document.items():
        if isinstance(value, dict) and f"{prefix}{name}" not in SETTINGS:
            yield from _leaves(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _matching(table: Mapping[str, T], key: str) -> T | None:
    """The entry of the first pattern in the table that matches the key, or None."""
    return next((entry for pattern, entry in table.items() if fnmatchcase(key, pattern)), None)


def _checked(value: Any, kind: Any) -> Any:
    try:
        checked = TypeAdapter(kind, config=ConfigDict(allow_inf_nan=False)).validate_python(value)
    except ValidationError as error:
        message = error.errors()[0]["msg"].removeprefix("Input ")
        raise ValueError(f": {message}; got {value!r:.80}") from None
    if isinstance(value, bool) and type(checked) in (int, float):
        raise ValueError(": expected a number, not true or false")
    return checked


def _patterns(paths: tuple[str, ...], folder: str) -> list[str]:
    """The absolute patterns in an `input_path`, each of whose items may list several with commas.

    The Garden starts a relative path at the current folder. One that matches nothing there starts at `folder`.
    """
    patterns = []
    for piece in ",".join(paths).split(","):
        pattern = piece.strip()
        if not pattern:
            continue
        from_current = storage.resolve_pattern(pattern)
        from_folder = storage.resolve_pattern(pattern, folder)
        if from_current == from_folder or storage.match(from_current):
            patterns.append(from_current)
        else:
            patterns.append(from_folder)
    return patterns
