"""From a file and `KEY=VALUE` overrides to a checked config with absolute paths."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from pydantic import ValidationError

from filmgate import storage
from filmgate.base.errors import InputError
from filmgate.config import documents
from filmgate.config.garden.keys import SECTIONS
from filmgate.config.garden.settings import Settings
from filmgate.config.garden.translation import for_pipeline
from filmgate.config.mistakes import explain
from filmgate.config.schema import Config


def _folder_or_name(name: str, folder: str) -> str:
    """`OWNER/MODEL` is a Hugging Face name, unless there is such a folder."""
    location = storage.resolve(name, folder)
    return name if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) and not storage.exists(location) else location


_PATHS: dict[str, Callable[[str, str], str]] = {
    "registry": storage.resolve,
    "distill.teacher": storage.resolve,
    "data.vocabulary": storage.resolve,
    "extract.encoder": _folder_or_name,
    "extract.audio": _folder_or_name,
    **dict.fromkeys(("data.train", "data.validate", "data.test", "data.segments"), storage.resolve_pattern),
}


@dataclass(frozen=True)
class Layer:
    """The settings of one file or override."""

    settings: Any
    source: str
    folder: str = "."
    """Where its relative paths start."""

    @classmethod
    def of_file(cls, path: str) -> Self:
        uri = storage.resolve(path)
        return cls(documents.read(uri), uri, storage.parent(uri))


def load_config(source: str, overrides: Sequence[str] = ()) -> Config:
    """Reads a config, ours or the Model Garden's, from a file or from its own text.

    Relative paths start at the file's folder; those in text or in an override, at the current one.
    """
    is_text = ("\n" in source or ": " in source or source.startswith("{")) and not os.path.exists(source)  # noqa: PTH110
    first = Layer(documents.parse(source, "config"), "config") if is_text else Layer.of_file(source)
    garden, own = split_garden([first, *(Layer(parse_override(each), first.source) for each in overrides)])
    if not garden:
        return checked(own, first.source)
    config = checked(merge(for_pipeline(garden, own), own), first.source)
    garden.report()
    return config


def split_garden(layers: Iterable[Layer]) -> tuple[Settings, dict[str, Any]]:
    """What the layers say in the Model Garden's sections, and what in ours. Later layers win."""
    garden, own = Settings(), dict[str, Any]()
    for layer in layers:
        if not isinstance(layer.settings, dict):
            raise InputError(f"{layer.source}: expected settings such as `data: {{train: PATTERN}}`")
        theirs = {name: value for name, value in layer.settings.items() if str(name).partition(".")[0] in SECTIONS}
        garden.update(theirs, layer.source, layer.folder)
        ours = {name: value for name, value in layer.settings.items() if name not in theirs}
        own = merge(own, _with_absolute_paths(ours, layer.folder))
    return garden, own


def checked(settings: dict[str, Any], source: str) -> Config:
    try:
        return _with_frame_rate(Config.model_validate(settings))
    except ValidationError as error:
        raise InputError(f"{source}: {explain(error, Config)}") from None


def _with_frame_rate(config: Config) -> Config:
    """An output that counts frames takes the rate at which they are extracted, unless it states its own."""
    outputs = dict(config.outputs)
    for name, each in outputs.items() if (rate := config.extract.frames_per_second) else ():
        if "frame_rate" in type(each).model_fields.keys() - each.model_fields_set:
            outputs[name] = each.model_copy(update={"frame_rate": rate})
        elif getattr(each, "frame_rate", rate) != rate:
            raise InputError(f"outputs.{name}.frame_rate differs from extract.frames_per_second. Leave one out.")
    return config.model_copy(update={"outputs": outputs}) if rate else config


def parse_override(override: str) -> dict[str, Any]:
    """`a.b=1` as `{"a": {"b": 1}}`."""
    key, equals, text = (piece.strip() for piece in override.partition("="))
    if not (key and equals):
        raise InputError(f"An override is KEY=VALUE, such as train.epochs=5; got {override!r}")
    is_path = key in _PATHS or key.endswith(".input_path")
    is_bare = not text.startswith(("[", '"', "'")) and text not in ("", "null", "true", "false")
    value: Any = text if is_path and is_bare else documents.parse(text, key)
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


def _with_absolute_paths(value: Any, folder: str, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _with_absolute_paths(item, folder, f"{key}.{name}".lstrip(".")) for name, item in value.items()}
    if key in _PATHS and isinstance(value, list):
        return [_with_absolute_paths(item, folder, key) for item in value]
    if key in _PATHS and isinstance(value, str) and value:
        return _PATHS[key](value, folder)
    return value
