"""Pydantic's complaints, reworded to name the key and the nearest valid choice."""

from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from typing import get_origin

from pydantic import ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from filmgate.config.section import Section, alternatives, is_section

ANY_NAME = "NAME"
"""Stands for the user's own name in a key such as `inputs.NAME.type`."""
# What was given for these may be a secret, and a message ends up in logs and journals.
_NEVER_QUOTED = ("webhook", "preprocess", "preprocess.beam", "tracking", "tracking.uri", "cluster.webhook_secret")
_RETIRED = {
    "defaults": "every project gets today's",
    "model.loss": "it scored no better than plain cross-entropy",
    "train.class_balance": "it scored lower than drawing each video once a pass",
}
"""Each setting that a release had, and why it is gone."""


def settings(section: type[Section], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Every dotted key under a section with its field, those of nested sections included."""
    for name, field in section.model_fields.items():
        key = prefix + (field.alias or name)
        yield key, field
        inner_prefix = f"{key}.{ANY_NAME}." if get_origin(field.annotation) is dict else f"{key}."
        for inner in filter(is_section, alternatives(field.annotation)):
            for variant in (inner, *inner.by_type().values()):
                yield from settings(variant, inner_prefix)


def explain(error: ValidationError, root: type[Section]) -> str:
    """A message with one line for each mistake that validating the section `root` found."""
    known = dict(settings(root))
    lines = [_line(detail, known) for detail in error.errors()]
    lines = list(dict.fromkeys(lines))  # without repeats
    if len(lines) == 1:
        return lines[0]
    return "\n  ".join([f"{len(lines)} mistakes", *lines])


def nearest(word: str, choices: Iterable[str]) -> str:
    """The choice that is most like `word`. A dotted key in the wrong section counts as close as a misspelt one."""
    typed = word.lower()

    def likeness(choice: str) -> float:
        whole = SequenceMatcher(None, typed, choice).ratio()
        last_name = SequenceMatcher(None, typed.rpartition(".")[2], choice.rpartition(".")[2]).ratio()
        return whole + last_name

    return max(choices, key=likeness)


def _line(detail: ErrorDetails, known: dict[str, FieldInfo]) -> str:
    """One of pydantic's complaints as a line for the user. `known` has the field of every dotted key."""
    key = ".".join(name for name in detail["loc"] if isinstance(name, str) and name != "[key]")
    names = key.split(".")
    own_name = names[1] if len(names) > 1 else ANY_NAME
    known = {name.replace(ANY_NAME, own_name): field for name, field in known.items()}
    value = detail["input"]
    kind = detail["type"]
    if kind == "extra_forbidden" and key in _RETIRED:
        return f"`{key}` is no longer a setting, since {_RETIRED[key]}. Delete that line"
    if kind == "extra_forbidden" and key in known:
        return f"{key} must be written as nested keys, each under the one before"
    if kind == "extra_forbidden":
        return f"{key} is not a setting; did you mean {nearest(key, known)}?"
    if kind == "missing":
        return f"{key} is required"
    is_quoted = key not in _NEVER_QUOTED and not isinstance(value, dict)
    received = f"; got {value!r:.80}" if is_quoted else ""
    if kind == "model_type":
        children = [name for name in known if name.startswith(f"{key}.")]
        return f"{key} is a section, with keys such as {children[0]}{received}"
    message = detail["msg"].removeprefix("Value error, ").removeprefix("Input ")
    line = f"{key}: {message}{received}" if key else f"{message}{received}"
    if kind == "literal_error" and key in known:
        choices = [choice for choice in alternatives(known[key].annotation) if isinstance(choice, str)]
        if choices:
            line += f". Did you mean {nearest(str(value), choices)}?"
    return line
