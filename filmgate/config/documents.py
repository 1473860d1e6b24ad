"""YAML and JSON text as plain values."""

import json
import re
from typing import Any

import yaml

from filmgate import storage
from filmgate.base.errors import InputError

MAX_BYTES = 1 << 20


class _Loader(yaml.SafeLoader):
    """YAML's safe loader, which also refuses a key that is given twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


# YAML 1.1 reads `1e-4` as text.
_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"^[-+]?[\d.]+[eE][-+]?\d+$"), None)
# The Model Garden tags its lists so. No other tag of Python's is read.
_Loader.add_constructor("tag:yaml.org,2002:python/tuple", _Loader.yaml_constructors["tag:yaml.org,2002:seq"])


def parse(text: str, source: str) -> Any:
    """The values in JSON or YAML text. Raises an `InputError` that names `source` if it is neither."""
    try:
        try:
            settings = json.loads(text, object_pairs_hook=lambda pairs: _without_duplicates(pairs, source))
        except json.JSONDecodeError:
            settings = yaml.load(_without_page_marks(text, source), _Loader)
        _expect_small(settings, source)
        return settings
    except RecursionError:
        raise InputError(f"{source}: it nests too deeply") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{source}{line}: not valid YAML or JSON: {error.problem}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{source}: not valid YAML or JSON: {error}") from None


def _without_page_marks(text: str, source: str) -> str:
    """The text without the code fence and the no-break spaces that come with text copied from a page."""
    if re.search(r"[\[{]{200}|(- ){200}", text):  # the parser would take minutes to say so
        raise InputError(f"{source}: it nests too deeply")
    # Only where YAML needs a space: in an indent, after `:` or `-`, and before `:`.
    text = re.sub(r"(?m)(^|(?<=[:-]))[ \xa0]+|\xa0(?=:)", lambda spaces: " " * len(spaces[0]), text)
    return re.sub(r"(?m)^```\w*(?=\r?$)", "", text)


def read(uri: str) -> Any:
    """The values in a JSON or YAML file. Raises `InputError` if it is missing, too large or not valid."""
    file = storage.stat(uri)
    if file is None:
        raise InputError(f"{uri}: no such config file")
    if file.size > MAX_BYTES:
        raise InputError(f"{uri}: a config file holds at most {MAX_BYTES:,} bytes, and this has {file.size:,}")
    try:
        return parse(storage.read_bytes(uri).decode("utf-8-sig"), uri)
    except UnicodeDecodeError:
        raise InputError(f"{uri}: not UTF-8 text; save it as UTF-8") from None


def _expect_small(settings: Any, source: str) -> None:
    """Refuses a huge or an endless structure, which a short text can stand for through aliases."""
    values = [(settings, 0)]
    for value, depth in values:  # the list grows as it is walked
        if isinstance(value, dict):
            values += [(item, depth + 1) for item in value.values()]
        elif isinstance(value, list | tuple):
            values += [(item, depth + 1) for item in value]
        if len(values) > MAX_BYTES or depth > 50:
            raise InputError(f"{source}: it nests too deeply, or its aliases repeat without end")


def _without_duplicates(pairs: list[tuple[str, Any]], source: str) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise InputError(f"{source}: {key} is given twice")
        mapping[key] = value
    return mapping
