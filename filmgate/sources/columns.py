"""What each column of a table means. Where two readings are possible, it stops and names the setting that decides."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa

from filmgate.base.errors import InputError
from filmgate.base.names import column_key
from filmgate.config.data import RecordFormat
from filmgate.config.mistakes import nearest
from filmgate.data.tables import Table
from filmgate.sources.reading import Reading

ID_KEYS = ("id", "videoid")
OTHER_ID_KEYS = ("video", "clip", "clipid", "videoname", "clipname", "name", "youtubeid", "ytid", "vid", "uid", "key")
FILE_KEYS = ("file", "path", "filename", "filepath", "videopath", "videofile", "clippath", "featurepath", "fname")
LABEL_KEYS = (
    *("label", "class", "classes", "category", "categories", "type", "tag", "tags", "action", "actions", "event"),
    *("events", "target", "classname", "labelname", "classid", "labelid", "positivelabels", "eventlabel", "activity"),
)
START_KEYS = (
    "start",
    "starttime",
    "startseconds",
    "startsec",
    "timestart",
    "tstart",
    "onset",
    "begin",
    "time",
    "timestamp",
    "seconds",
)
END_KEYS = ("end", "endtime", "endseconds", "endsec", "timeend", "tend", "offset", "stop", "stoptime")
FEWEST_NUMBERED = 4
"""So many columns such as f0, f1, … are a feature."""


@dataclass(frozen=True)
class Columns:
    """The key of each column that has a role, or ""."""

    id: str
    file: str
    labels: str
    start: str
    end: str
    features: tuple[str, ...]
    """One column of lists, or a column for each dimension."""

    def describe(self, table: Table) -> str:
        names = dict(zip(table.header.keys, table.header.names, strict=True))
        roles = {"id": self.id, "file": self.file, "labels": self.labels, "start": self.start, "end": self.end}
        parts = [f"{role} from {names[key]!r}" for role, key in roles.items() if key]
        if self.features:
            parts.append(
                f"features from {' to '.join(dict.fromkeys(repr(names[self.features[at]]) for at in (0, -1)))}"
            )
        return f"{table.uri}: {', '.join(parts)}{'' if self.labels else ', and no label column'}"


def header_merit(keys: list[str], form: RecordFormat) -> int:
    """How much a line looks like the header. A lone cell is a title unless it is the usual id or file."""
    usual = {column_key(form.id_key)} if form.id_key else {*ID_KEYS, "file"}
    others = (OTHER_ID_KEYS, FILE_KEYS, (column_key(form.label_key), *LABEL_KEYS))
    found = sum(not set(group).isdisjoint(keys) for group in others)
    return 2 * (not usual.isdisjoint(keys)) + found if any(keys[1:]) else int(not {*usual, *FILE_KEYS}.isdisjoint(keys))


def choose_columns(table: Table, form: RecordFormat, reading: Reading, locates: Callable[[str, str], bool]) -> Columns:
    """`locates(id, file)` says whether the first rows' videos are found through two columns."""
    keys = table.header.keys
    free = [key for key in keys if key not in reading.keys]
    for wanted in (*reading.required, *filter(None, [form.id_key])):
        if column_key(wanted) not in keys:
            raise InputError(
                f"{table.uri} has no column {wanted}. The nearest is {nearest(wanted, table.header.names)}."
            )
    labels = _labels(table, form, reading, free)
    ids = (
        [column_key(form.id_key)]
        if form.id_key
        else [key for key in (*ID_KEYS, *OTHER_ID_KEYS) if key in keys and key != labels]
    )
    files = [key for key in FILE_KEYS if key in keys]
    usual = [key for key in ids if form.id_key or key in ID_KEYS]

    # The usual columns come first, so that a table keeps the meaning that it has always had.
    pairs = [(key, "file" * ("file" in keys)) for key in usual[:1]]
    pairs += [(next(iter(usual), ""), key) for key in files] + [(key, "") for key in ids]
    pairs += [(usual[0], key) for key in ids[1:] if usual]
    found = next((pair for pair in pairs if locates(*pair)), None)
    if not (found or usual or files) and len(ids) > 1:
        raise _ambiguous(table, ids, "id", "id_key")
    id_key, file = found or next(iter(pairs), ("", ""))
    start, end = (next((key for key in group if key in free), "") if labels else "" for group in (START_KEYS, END_KEYS))
    features = () if found else _features(table, form, [key for key in free if key != labels])
    return Columns(id_key, file, labels, start, end if start else "", features)


def _labels(table: Table, form: RecordFormat, reading: Reading, free: list[str]) -> str:
    if (given := column_key(form.label_key)) in table.header.keys:
        return given
    if not reading.labels or form.label_key != RecordFormat().label_key:
        return ""
    if len(found := [key for key in free if key in LABEL_KEYS]) > 1:
        raise _ambiguous(table, found, "labels", "label_key")
    return next(iter(found), "")


def _features(table: Table, form: RecordFormat, free: list[str]) -> tuple[str, ...]:
    """Features in the table itself. Even where they are not read, they are no fields."""
    types = dict(zip(table.header.keys, table.schema.types, strict=True)) if table.schema else {}
    choices: dict[str, tuple[str, ...]] = {key: (key,) for key in free if key in types and _holds_numbers(types[key])}
    numbered: dict[str, dict[int, str]] = {}
    for key in free:
        if match := re.fullmatch(r"(\D*)([0-9]{1,6})", key):
            numbered.setdefault(match[1], {})[int(match[2])] = key
    for stem, columns in numbered.items():
        if len(columns) >= FEWEST_NUMBERED and min(columns) <= 1 and max(columns) - min(columns) == len(columns) - 1:
            choices[stem] = tuple(columns[number] for number in sorted(columns))
    wanted = [key for key in map(column_key, form.features) if key in choices] or list(choices)
    if len(wanted) > 1 and form.kind != "fields":
        raise _ambiguous(table, wanted, "features", "features")
    return choices[wanted[0]] if wanted else ()


def _holds_numbers(kind: pa.DataType) -> bool:
    inner = getattr(kind, "value_type", None) if pa.types.is_nested(kind) else None
    return inner is not None and (pa.types.is_floating(inner) or inner == pa.uint8() or _holds_numbers(inner))


def _ambiguous(table: Table, keys: Sequence[str], role: str, setting: str) -> InputError:
    names = dict(zip(table.header.keys, table.header.names, strict=True))
    listed = " or ".join(repr(names.get(key, key)) for key in keys)
    return InputError(f"{table.uri}: the {role} could be under {listed}. Name one in data.records.{setting}.")
