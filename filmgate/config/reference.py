"""Prints the config reference, so that the docs never restate a default by hand."""

import json
from collections.abc import Iterator
from typing import get_origin

from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from filmgate.config.mistakes import ANY_NAME, settings
from filmgate.config.schema import Config
from filmgate.config.section import alternatives, is_section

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
    return "\n".join([INTRODUCTION, *_section("", "")])


def _section(name: str, description: str) -> Iterator[str]:
    fields = {key: field for key, field in settings(Config) if key.rpartition(".")[0] == name}
    sections = {key: next(filter(is_section, alternatives(field.annotation)), None) for key, field in fields.items()}
    if rows := [_row(key, field) for key, field in fields.items() if not sections[key]]:
        yield from [f"## `{name}`", "", description, ""] if name else []
        yield from ["| Key | Default | Meaning |", "|---|---|---|", *rows, ""]
    for key, section in sections.items():
        if section:
            named = f"{key}.{ANY_NAME}" if get_origin(fields[key].annotation) is dict else key
            yield from _section(named, _one_line(fields[key].description or section.__doc__))


def _row(key: str, field: FieldInfo) -> str:
    default = "required" if field.is_required() else json.dumps(to_jsonable_python(field.default)).strip('"')
    shown = {"required": "required", "null": "unset", "[]": "none", "{}": "none"}.get(default, f"`{default}`")
    choices = [f"`{choice}`" for choice in alternatives(field.annotation) if isinstance(choice, str)]
    listed = f" Choices: {', '.join(choices)}." if choices else ""
    return f"| `{key.rpartition('.')[2]}` | {shown} | {_one_line(field.description)}{listed} |"


def _one_line(text: str | None) -> str:
    return " ".join((text or "").split())


if __name__ == "__main__":
    print(reference(), end="")
