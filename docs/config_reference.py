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
    """The whole page, in Markdown."""
    return "\n".join([INTRODUCTION, *_section("", Config, "")])


def _section(name: str, section: type[Section], description: str | None) -> Iterator[str]:
    """The lines on the section with this dotted name: its settings, those of each `type`, then its inner sections."""
    if name:
        yield from [f"## `{name}`", "", _one_line(description or section.__doc__), ""]
    fields = {field.alias or key: field for key, field in section.model_fields.items()}
    inner_sections = {}
    rows = []
    for key, field in fields.items():
        inner = next(filter(is_section, alternatives(field.annotation)), None)
        if inner:
            inner_sections[key] = inner
        else:
            rows.append(_row(key, field, section.by_type() if key == "type" else ()))
    yield from _table(rows)

    for kind, subclass in section.by_type().items():
        own_rows = [_row(key, field) for key, field in subclass.model_fields.items() if key not in fields]
        if own_rows:
            yield from [f"### With `type: {kind}`", "", *_table(own_rows)]

    for key, inner in inner_sections.items():
        inner_name = f"{name}.{key}" if name else key
        if get_origin(fields[key].annotation) is dict:
            inner_name += f".{ANY_NAME}"
        yield from _section(inner_name, inner, fields[key].description)


def _table(rows: list[str]) -> list[str]:
    return ["| Key | Default | Meaning |", "|---|---|---|", *rows, ""] if rows else []


def _row(key: str, field: FieldInfo, types: Iterable[str] = ()) -> str:
    """A setting's row. `types` are choices besides those in its annotation."""
    meaning = _one_line(field.description)
    choices = [f"`{choice}`" for choice in (*alternatives(field.annotation), *types) if isinstance(choice, str)]
    if choices:
        meaning += f" Choices: {', '.join(choices)}."
    return f"| `{key}` | {_default(field)} | {meaning} |"


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    text = json.dumps(to_jsonable_python(field.default)).strip('"')
    if text == "null":
        return "unset"
    if text in ("[]", "{}"):
        return "none"
    return f"`{text}`"


def _one_line(text: str | None) -> str:
    return " ".join((text or "").split())


if __name__ == "__main__":
    print(reference(), end="")
