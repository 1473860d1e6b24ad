"""CSV files as spreadsheets save them, and cells that spreadsheets must not run."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec, module_from_spec
from itertools import chain, islice, product
from typing import Any, BinaryIO, NamedTuple, TextIO

from filmgate.base.errors import InputError
from filmgate.base.names import column_key

NOT_UTF8 = '{} is not UTF-8 text. Save it as "CSV UTF-8".'
SEPARATORS = ",;\t|"
_TITLE_LINES = 50
_HEADER_CHARACTERS = 1 << 20
# YouTube ids may start with "-". They can call no function, and other tools must read them as they are.
_FORMULA = re.compile(r"(?![A-Za-z0-9_-]+\Z)(\s*[=+\-@]|[\t\r])")
_WHOLE = re.compile(r"([0-9]{1,9}|[1-9][0-9]{0,2}(?:[,.'\s][0-9]{3}){1,2})(?:[.,]00?)?")
_EXPONENT = re.compile(r"[0-9](?:\.[0-9]+)?[eE]\+?0*[0-8]")


def _unlimited_csv() -> Any:
    """A second instance of the module behind `csv.reader`, with no limit on the size of a cell.

    One cell of a segment submission holds 100,000 segments, far past the usual limit. That limit is state of the
    module, so raising it in `csv` itself would raise it for the whole process.
    """
    spec = find_spec("_csv")
    assert spec
    assert spec.loader
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(2**31 - 1)
    return module


_CSV = _unlimited_csv()


class Header(NamedTuple):
    line: int
    separator: str
    names: list[str]

    @property
    def keys(self) -> list[str]:
        return [column_key(name) for name in self.names]


def as_text(cell: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would run as a formula."""
    # A cell that already looks guarded gets another, so that `from_text` can tell the two apart.
    return f"'{cell}" if _FORMULA.match(cell.lstrip("'")) else cell


def from_text(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if as_text(cell[1:]) == cell else cell


def whole_number(cell: str) -> int | None:
    """The number in a cell, where a spreadsheet may show 1234 as "1,234", "1234.0" or "1.234E+03"."""
    if _EXPONENT.fullmatch(cell.strip()):
        return int(float(cell)) if float(cell).is_integer() else None
    match = _WHOLE.fullmatch(cell.strip())
    return int(re.sub(r"\D", "", match[1])) if match else None


def is_total(cell: str) -> bool:
    """Whether a cell heads the row of sums that a spreadsheet has under its data."""
    return cell.casefold().rstrip(":") in ("total", "totals", "grand total", "subtotal", "sum")


def read_rows(file: BinaryIO, source: str, required: Sequence[str]) -> Iterator[tuple[int, list[str]]]:
    """Each row's line number, and its cells under the named columns. It is for Kaggle's files of predictions.

    One of their cells can be larger than the blocks in which `tables.py` reads.
    """
    keys = [column_key(name) for name in required]
    with utf8_text(file, source) as text:
        first = first_lines(text, -1)
        if not (header := find_header(first, lambda found: set(keys) <= set(found))):
            raise InputError(f"{source}: expected a CSV header with the columns {' and '.join(required)}, found none.")
        require_distinct(header, keys, source)
        places = [header.keys.index(key) for key in keys]
        for line, cells in split_rows(chain(first[header.line :], text), header, source, header.line + 1):
            if any(map(str.strip, cells := fitted(cells, header, f"{source}, line {line}"))):
                yield line, [cells[place] for place in places]


@contextmanager
def utf8_text(file: BinaryIO, source: str) -> Iterator[TextIO]:
    text = io.TextIOWrapper(file, encoding="utf-8-sig", newline="")
    try:
        yield text
    except UnicodeDecodeError:
        raise InputError(NOT_UTF8.format(source)) from None
    finally:
        # The caller opened the file, and the wrapper would close it.
        if not file.closed:
            text.detach()


def first_lines(text: TextIO, longest: int = _HEADER_CHARACTERS) -> list[str]:
    """The lines among which the header is."""
    return list(islice(iter(partial(text.readline, longest), ""), _TITLE_LINES))


def find_header(lines: Sequence[str], merit: Callable[[list[str]], int]) -> Header | None:
    """The first line, under any separator, whose column keys have the highest merit above 0."""
    headers = []
    for (number, line), separator in product(enumerate(lines, 1), SEPARATORS):
        reader = _CSV.reader([line[:_HEADER_CHARACTERS]], delimiter=separator, skipinitialspace=True)
        cells: list[str] = next(reader, [])
        # Without its separator a line is one cell, whose key may still be right: "id," reads as "id".
        if len(cells) > 1 or not set(SEPARATORS) & set(line):
            headers.append(Header(number, separator, [cell.strip() for cell in cells]))
    best = max(headers, key=lambda header: merit(header.keys), default=None)
    return best if best and merit(best.keys) else None


def require_distinct(header: Header, keys: Iterable[str], source: str) -> None:
    counts = Counter(found := header.keys)
    if twice := next((key for key in keys if key and counts[key] > 1), None):
        name = header.names[found.index(twice)]
        raise InputError(f"{source}, line {header.line}: two columns are named {name}. Remove one.")


def split_rows(lines: Iterable[str], header: Header, source: str, first: int) -> Iterator[tuple[int, list[str]]]:
    """Each row's line number and cells, where `lines` start at the line `first`."""
    reader = _CSV.reader(lines, delimiter=header.separator, skipinitialspace=True, strict=True)
    line = first
    try:
        for cells in reader:
            yield line, cells
            line = first + reader.line_num
    except _CSV.Error as error:
        raise InputError(f"{source}, line {line}: not valid CSV ({error}). Check its quotes.") from None


def fitted(cells: list[str], header: Header, place: str) -> list[str]:
    """A cell for each column. A row may stop short, or end in empty cells."""
    width, separator = len(header.names), header.separator
    if any(map(str.strip, cells[width:])):
        advice = f"Put quotes around any cell that holds {separator!r}."
        raise InputError(f"{place}: {len(cells)} cells, but the header has {width}. {advice}")
    if len(cells) == 1 and not cells[0].strip().strip("`"):  # a blank line, or the end of a code fence
        cells = []
    if len(cells) == 1 and sum(map(bool, header.names)) > 1:
        raise InputError(f"{place}: no {separator!r} in {cells[0][:40]!r}.")
    return (cells + [""] * width)[:width]


class RowWriter:
    """Writes CSV rows whose first cell is a user's text. Open the stream as UTF-8 with `newline=""`."""

    def __init__(self, stream: TextIO, header: Sequence[str]) -> None:
        self._plain = csv.writer(stream, lineterminator="\n")
        self._quoted = csv.writer(stream, lineterminator="\n", quoting=csv.QUOTE_ALL)
        self._plain.writerow(header)

    def write(self, ids: Sequence[str], *columns: Sequence[str]) -> None:
        for video, *cells in zip(ids, *columns, strict=True):
            # The csv module sees no need to quote these, but readers would lose a space or split the row.
            writer = self._quoted if video.startswith(" ") or "\r" in video else self._plain
            writer.writerow((as_text(video), *cells))
