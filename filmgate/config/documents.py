"""YAML and JSON text as plain values."""

import json
import re
from typing import Any

import yaml

from filmgate import storage
from filmgate.base.errors import InputError

MAX_BYTES = 1 << 20


class _Loader(yaml.SafeLoader):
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
    try:
        try:
            settings = json.loads(text, object_pairs_hook=lambda pairs: _without_duplicates(pairs, source))
        except json.JSONDecodeError:
            settings = yaml.load(_as_typed(text, source), _Loader)
        _expect_small(settings, source)
        return settings
    except RecursionError:
        raise InputError(f"{source}: it nests too deeply") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{source}{line}: not valid YAML or JSON: {error.problem}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{source}: not valid YAML or JSON: {error}") from None


def _as_typed(text: str, source: str) -> str:
    """Without the code fence and the no-break spaces that come with text copied from a page."""
    if re.search(r"[\[{]{200}|(- ){200}", text):  # the parser would take minutes to say so
        raise InputError(f"{source}: it nests too deeply")
    return re.sub(
        r"(?m)^```\w*(?=\r?$)", "", re.sub(r"(?m)(^|(?<=[:-]))[ \xa0]+|\xa0(?=:)", lambda x: " " * len(x[0]), text)
    )


def read(uri: str) -> Any:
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
    """Aliases can make a short text stand for a huge or an endless structure."""
    values = [(settings, 0)]
    for value, depth in values:
        inner = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
        values += [(each, depth + 1) for each in inner]
        if len(values) > MAX_BYTES or depth > 50:
            raise InputError(f"{source}: it nests too deeply, or its aliases repeat without end")


def _without_duplicates(pairs: list[tuple[str, Any]], source: str) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise InputError(f"{source}: {key} is given twice")
        mapping[key] = value
    return mapping
