"""Prints the config reference, so that the docs never restate a default by hand."""

import json
from collections.abc import Iterable, Iterator
from typing import get_origin

from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from filmgate.config import Config
from filmgate.config.mistakes import ANY_NAME
from filmgate.config.section import Section, alternatives, is_section

INTRODUCTION = """\
# Config reference

<!-- Made from the schema by `make generated`. -->

A config is YAML or JSON, of at most 1 MB. Only `data.train` is required:

```yaml
data:
  train: yt8m/train/*.tfrecord
  test: yt8m/validate/*.tfrecord
  vocabulary: yt8m/vocabulary.csv
```

Relative paths start at the config file's folder. `--set KEY=VALUE` overrides one setting, as in
`--set train.epochs=5`; a path given that way starts at the current folder. [Training](training.md) says how
unset model and training settings are chosen.
"""


def reference() -> str:
    return "\n".join([INTRODUCTION, *_section("", Config, "")])


def _section(name: str, section: type[Section], description: str | None) -> Iterator[str]:
    fields = {field.alias or key: field for key, field in section.model_fields.items()}
    inner = {key: next(filter(is_section, alternatives(field.annotation)), None) for key, field in fields.items()}
    rows = [
        _row(key, field, section.by_type() if key == "type" else ()) for key, field in fields.items() if not inner[key]
    ]
    yield from [f"## `{name}`", "", _one_line(description or section.__doc__), ""] if name else []
    yield from _table(rows)
    for kind, subclass in section.by_type().items():
        if rows := [_row(key, field) for key, field in subclass.model_fields.items() if key not in fields]:
            yield from [f"### With `type: {kind}`", "", *_table(rows)]
    for key, each in inner.items():
        if each:
            named = f"{key}.{ANY_NAME}" if get_origin(fields[key].annotation) is dict else key
            yield from _section(f"{name}.{named}".lstrip("."), each, fields[key].description)


def _table(rows: list[str]) -> list[str]:
    return ["| Key | Default | Meaning |", "|---|---|---|", *rows, ""] if rows else []


def _row(key: str, field: FieldInfo, types: Iterable[str] = ()) -> str:
    default = "required" if field.is_required() else json.dumps(to_jsonable_python(field.default)).strip('"')
    shown = {"required": "required", "null": "unset", "[]": "none", "{}": "none"}.get(default, f"`{default}`")
    choices = [f"`{choice}`" for choice in (*alternatives(field.annotation), *types) if isinstance(choice, str)]
    listed = f" Choices: {', '.join(choices)}." if choices else ""
    return f"| `{key}` | {shown} | {_one_line(field.description)}{listed} |"


def _one_line(text: str | None) -> str:
    return " ".join((text or "").split())


if __name__ == "__main__":
    print(reference(), end="")
