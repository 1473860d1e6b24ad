"""From a file and `KEY=VALUE` overrides to a checked config with absolute paths."""

import os
import re
from collections.abc import Callable, Sequence
from typing import Any

from pydantic import ValidationError

from filmgate import storage
from filmgate.config import documents
from filmgate.config.mistakes import explain
from filmgate.config.schema import Config
from filmgate.errors import Refusal

_PATHS: dict[str, Callable[[str, str], str]] = {
    "registry": storage.resolve,
    "data.vocabulary": storage.resolve,
    **dict.fromkeys(("data.train", "data.validate", "data.test", "data.segments"), storage.resolve_pattern),
}


def load_config(source: str, overrides: Sequence[str] = ()) -> Config:
    """Reads a config from a file, or from its own text.

    Relative paths start at the file's folder; those in text or in an override, at the current one.
    """
    if ("\n" in source or ": " in source or source.startswith("{")) and not os.path.exists(source):  # noqa: PTH110
        return build_config(documents.parse(source, "config"), "config", ".", overrides)
    uri = storage.resolve(source)
    return build_config(documents.read(uri), uri, storage.parent(uri), overrides)


def build_config(settings: Any, source: str, folder: str, overrides: Sequence[str] = ()) -> Config:
    if not isinstance(settings, dict):
        raise Refusal(f"{source}: expected settings such as `data: {{train: PATTERN}}`")
    settings = _anchored(settings, folder)
    for override in overrides:
        settings = merge(settings, _anchored(parse_override(override), "."))
    try:
        return Config.model_validate(settings)
    except ValidationError as error:
        raise Refusal(f"{source}: {explain(error, Config)}") from None


def parse_override(override: str) -> dict[str, Any]:
    """`a.b=1` as `{"a": {"b": 1}}`."""
    key, equals, text = (piece.strip() for piece in override.partition("="))
    if not (key and equals):
        raise Refusal(f"An override is KEY=VALUE, such as train.epochs=5; got {override!r}")
    is_path = key in _PATHS and not text.startswith(("[", '"', "'")) and text not in ("", "null")
    value: Any = text if is_path else documents.parse(text, key)
    for name in reversed(key.split(".")):
        value = {name: value}
    return dict(value)


def split_overrides(text: str) -> list[str]:
    """`a.b=1,c=[2, 3]` as its overrides. A line break separates them too."""
    return [each for each in re.split(r"\n|,(?=\s*[\w.]+=)", text) if each.strip()]


def merge(base: Any, update: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(update, dict)):
        return update
    return base | {key: merge(base.get(key), value) for key, value in update.items()}


def _anchored(value: Any, folder: str, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _anchored(item, folder, f"{key}.{name}".lstrip(".")) for name, item in value.items()}
    if key in _PATHS and isinstance(value, list):
        return [_anchored(item, folder, key) for item in value]
    if key in _PATHS and isinstance(value, str) and value:
        return _PATHS[key](value, folder)
    return value
