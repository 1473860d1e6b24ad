"""A vocabulary from a file: a table of ids and names, a name a line, or JSON."""

import json
import re
from collections.abc import Iterable, Sequence
from itertools import product
from unicodedata import normalize

from filmgate import storage
from filmgate.base.errors import InputError
from filmgate.base.names import column_key
from filmgate.config.data import YT8M_CLASSES, DataConfig
from filmgate.data.spreadsheet import SEPARATORS, is_total, utf8_text, whole_number
from filmgate.data.tables import TABLE_NAME, Table, cell_text, open_table
from filmgate.data.vocabulary import Entity, Vocabulary

MAX_BYTES = 256 << 20
ID_KEYS = (
    "index",
    "labelid",
    "classid",
    "categoryid",
    "id",
    "idx",
    "classindex",
    "labelindex",
    "number",
    "label",
    "class",
)
NAME_KEYS = (
    "name",
    "displayname",
    "labelname",
    "classname",
    "categoryname",
    "label",
    "class",
    "category",
    "labels",
    "classes",
    "names",
    "title",
)
CODE_KEYS = ("knowledgegraphid", "mid", "code")
VERTICAL_KEYS = ("vertical1", "vertical2", "vertical3")

_NO_VERTICAL = ("", "(Unknown)")
_NUMBER_FIRST = re.compile(r"(?P<id>\d{1,9})(\s*[,;:|]\s*|\.?\s+)(?P<name>.+)")
_NUMBER_LAST = re.compile(r"(?P<name>.+?)\s*[,;:|\t]\s*(?P<id>\d{1,9})")
_CODE_FIRST = re.compile(r"(?P<code>[a-z]{1,2}\d{2,})\s+(?P<name>.+)")

Entry = tuple[int, str | None, Entity]
"""A line, the text of its id if it has one, and its class."""


def read_vocabulary(data: DataConfig) -> Vocabulary:
    if data.vocabulary is None:
        return Vocabulary.unnamed(data.num_classes or YT8M_CLASSES)
    # A file system may spell an accent as one character or as two.
    file = storage.stat(data.vocabulary) or storage.stat(normalize("NFC", data.vocabulary))
    if file is None or file.size > MAX_BYTES:
        limit = f"expected a file of at most {MAX_BYTES >> 20} MB"
        raise InputError(f"data.vocabulary: {data.vocabulary}: {limit if file else 'no such file'}")
    vocabulary = read_class_list(file.uri)
    if data.num_classes not in (None, len(vocabulary), len(vocabulary.ids)):
        raise InputError(f"data.num_classes is {data.num_classes}, but {file.uri} lists {len(vocabulary.ids)} classes")
    return vocabulary


def read_class_list(uri: str) -> Vocabulary:
    """Ids are the file's own. Where it has none, a class's id is its place in the file."""
    if uri.lower().endswith(".json"):
        return _assembled(_of_json(uri), uri)
    with open_table(uri, _merit) as table:
        return _assembled(_of_table(table) if table else _of_lines(uri), uri)


def _merit(keys: list[str]) -> int:
    known = {*ID_KEYS, *NAME_KEYS, *CODE_KEYS} & set(keys)
    return len(known) if len(known) > 1 and known & set(NAME_KEYS) else 0


def _clean(text: str) -> str:
    return " ".join(normalize("NFC", text).split())


def _of_table(table: Table) -> list[Entry]:
    keys = [key for key in table.header.keys if key in (*ID_KEYS, *NAME_KEYS, *CODE_KEYS, *VERTICAL_KEYS)]
    rows: dict[int, dict[str, str]] = {}
    for lines, batch in table.batches(keys):
        cells = ({key: _clean(cell_text(value)) for key, value in row.items()} for row in batch.to_pylist())
        rows |= {line: row for line, row in zip(lines, cells, strict=True) if any(row.values())}
    first = next(iter(rows.values()), {})
    numbered = [
        key for key in ID_KEYS if key in keys and (key == "index" or whole_number(first.get(key, "0")) is not None)
    ]
    id_key = numbered[0] if numbered else None
    name_key = next((key for key in NAME_KEYS if key in keys and key != id_key), "")
    code_key = next((key for key in (*CODE_KEYS, *ID_KEYS) if key in keys and key not in (*numbered, name_key)), "")

    def entity(row: dict[str, str]) -> Entity:
        verticals = dict.fromkeys(row[key] for key in VERTICAL_KEYS if row.get(key, "") not in _NO_VERTICAL)
        return Entity(name=row.get(name_key, ""), graph_id=row.get(code_key, ""), verticals=tuple(verticals))

    rows = {line: row for line, row in rows.items() if not (id_key and is_total(row[id_key]))}
    return [(line, id_key and row[id_key], entity(row)) for line, row in rows.items()]


def _of_lines(uri: str) -> list[Entry]:
    with storage.open_file(uri) as file, utf8_text(file, uri) as text:
        lines = {number: line.strip() for number, line in enumerate(text, 1) if line.strip(SEPARATORS + " \r\n")}
    texts = list(lines.values())
    for pattern, skipped in product((_NUMBER_FIRST, _NUMBER_LAST, _CODE_FIRST), (0, 1)):
        # A first line of another form is a header, if it has two columns.
        if len(texts) > 2 * skipped and (not skipped or len(re.findall(f"[^{SEPARATORS}]+", texts[0])) == 2):
            found = [pattern.fullmatch(line) for line in texts[skipped:]]
            parts = [each.groupdict() for each in found if each]
            if len(parts) == len(found) and _counts_up(each.get("id") for each in parts):
                entities = (Entity(name=_name(each["name"]), graph_id=each.get("code", "")) for each in parts)
                return list(zip(list(lines)[skipped:], (each.get("id") for each in parts), entities, strict=True))
    is_csv = TABLE_NAME.search(uri) and any(set(SEPARATORS) & set(x.rstrip(SEPARATORS)) and x[0] != '"' for x in texts)
    if is_csv or (texts and texts[0].lower().startswith(("<html", "<!doctype"))):
        raise InputError(f"{uri}: expected a header with columns such as Index and Name, or else a name a line.")
    entries: list[Entry] = [(number, None, Entity(name=_name(line))) for number, line in lines.items()]
    _require_distinct(entries, uri)
    return entries[1:] if texts and column_key(texts[0]) in NAME_KEYS else entries


def _counts_up(ids: Iterable[str | None]) -> bool:
    """Numbers that do not start at 0 or 1 are part of the names, as in "100 metres"."""
    return min(int(each or 0) for each in ids) <= 1


def _name(text: str) -> str:
    text = text.rstrip(SEPARATORS)
    return _clean(text[1:-1].replace('""', '"') if text[0] == text[-1] == '"' else text)


def _of_json(uri: str) -> list[Entry]:
    """A list of names, or a mapping between ids and names, either way round."""
    try:
        found = json.loads(storage.read_bytes(uri))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{uri}: not valid JSON: {error}") from None
    pairs = list(found.items() if isinstance(found, dict) else enumerate(found) if isinstance(found, list) else ())
    if not all(isinstance(value, str | int) for _, value in pairs):
        raise InputError(f"{uri}: expected a list of names, or a mapping between ids and names.")
    if not all(str(key).isdecimal() for key, _ in pairs):
        pairs = [(value, key) for key, value in pairs]
    return [(place, str(key), Entity(name=_clean(str(name)))) for place, (key, name) in enumerate(pairs, 1)]


def _require_distinct(entries: Sequence[Entry], source: str) -> None:
    lines: dict[str, int] = {}
    for line, _, entity in entries:
        if lines.setdefault(entity.name, line) != line:
            raise InputError(f"{source}, line {line}: {entity.name[:40]!r} is already on line {lines[entity.name]}.")


def _assembled(entries: Sequence[Entry], source: str) -> Vocabulary:
    entities, lines = dict[int, Entity](), dict[int, int]()
    for place, (line, number, entity) in enumerate(entries):
        if (index := place if number is None else whole_number(number)) is None:
            raise InputError(f"{source}, line {line}: expected a class id, got {str(number)[:40]!r}.")
        if lines.setdefault(index, line) != line:
            raise InputError(f"{source}, line {line}: class {index} is already on line {lines[index]}.")
        entities[index] = entity
    if not entities:
        raise InputError(f"{source} lists no classes.")
    count = len(entities)
    entities.setdefault(0, Entity(unused=True))
    if (missing := next((index for index in range(len(entities)) if index not in entities), None)) is not None:
        raise InputError(
            f"{source} lists {count} classes with ids up to {max(entities)}, and none for id {missing}. "
            "A subset, such as YouTube-8M's 1000-class segment vocabulary, will not do: give the full "
            "vocabulary, with a row for every class (vocabulary.csv, 3862 rows for the 2018 data)."
        )
    return Vocabulary(classes=tuple(entities[index] for index in range(len(entities))))
