"""CSV files as spreadsheets save them, and cells that spreadsheets must not run."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice, zip_longest
from typing import BinaryIO, NamedTuple, TextIO

from filmgate.runtime import InputError

_SEPARATORS = ",;\t|"
_TITLE_LINES = 50
_HEADER_CHARACTERS = 1 << 17
# YouTube ids may start with "-". They can call no function, and other tools must read them as they are.
_FORMULA = re.compile(r"(?![A-Za-z0-9_-]+\Z)(\s*[=+\-@]|[\t\r])")
_WHOLE = re.compile(r"([0-9]{1,9}|[1-9][0-9]{0,2}(?:[,.'\s][0-9]{3}){1,2})(?:[.,]00?)?")
_EXPONENT = re.compile(r"[0-9](?:\.[0-9]+)?[eE]\+?0*[0-8]")

# One cell of a segment submission holds 100,000 segments, far past the module's limit.
csv.field_size_limit(2**31 - 1)


class _Header(NamedTuple):
    line: int
    separator: str
    keys: list[str]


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


def read_rows(
    file: BinaryIO, source: str, required: Sequence[str], optional: Sequence[str] = ()
) -> Iterator[tuple[int, list[str]]]:
    """Each row's line number, and its cells under the named columns, in the order named.

    The header is the first line with every required name, in any letter case; it also settles the
    separator. Lines above it, empty rows and other columns are skipped. A missing cell is "".
    """
    with _text(file, source) as lines:
        header = _find_header(lines, source, [required])
        keys = [column_key(name) for name in (*required, *optional)]
        for line, row in _rows(lines, source, header, [*required, *optional], several=len(required) > 1):
            yield line, [row.get(key, "") for key in keys]


def read_named_rows(file: BinaryIO, source: str, any_of: Sequence[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """As `read_rows`, but every named column by its `column_key`. The header has at least one of `any_of`."""
    with _text(file, source) as lines:
        header = _find_header(lines, source, [[name] for name in any_of])
        names = list(filter(None, header.keys))
        yield from _rows(lines, source, header, names, several=len(names) > 1)


@contextmanager
def _text(file: BinaryIO, source: str) -> Iterator[Iterator[str]]:
    text = io.TextIOWrapper(file, encoding="utf-8-sig", newline="")
    try:
        yield text
    except UnicodeDecodeError:
        raise InputError(f'{source} is not UTF-8 text. Save it as "CSV UTF-8".') from None
    finally:
        # The caller opened the file, and the wrapper would close it.
        if not file.closed:
            text.detach()


def _rows(
    lines: Iterator[str], source: str, found: _Header, names: Sequence[str], several: bool
) -> Iterator[tuple[int, dict[str, str]]]:
    header_line, separator, header = found
    for name in names:
        if header.count(column_key(name)) > 1:
            raise InputError(f"{source}, line {header_line}: two columns are named {name}. Remove one.")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = header_line + 1
    try:
        for cells in reader:
            if any(map(str.strip, cells[len(header) :])):
                raise InputError(
                    f"{source}, line {line}: {len(cells)} cells, but the header has {len(header)}. "
                    f"Put quotes around any cell that holds {separator!r}."
                )
            if any(map(str.strip, cells)):
                if several and len(cells) == 1:
                    raise InputError(f"{source}, line {line}: no {separator!r} in {cells[0][:40]!r}.")
                yield line, {key: cell for key, cell in zip_longest(header, cells, fillvalue="") if key}
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{source}, line {line}: not valid CSV ({error}). Check its quotes.") from None


def _find_header(lines: Iterator[str], source: str, choices: Sequence[Sequence[str]]) -> _Header:
    for number, line in enumerate(islice(lines, _TITLE_LINES), 1):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line[:_HEADER_CHARACTERS]], delimiter=separator), [])
            header = [column_key(cell) for cell in cells]
            # Without its separator a line is one cell, whose key may still be right: "id," reads as "id".
            whole = len(cells) > 1 or not set(_SEPARATORS) & set(line)
            if whole and any(all(column_key(name) in header for name in names) for names in choices):
                return _Header(number, separator, header)
    wanted = " or ".join(" and ".join(names) for names in choices)
    raise InputError(f"{source}: expected a CSV header with the columns {wanted}, found none.")


def column_key(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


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
