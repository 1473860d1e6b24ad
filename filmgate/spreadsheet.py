"""CSV files as spreadsheets save them, and cells that spreadsheets must not run."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import BinaryIO

from filmgate.errors import Refusal

_SEPARATORS = ",;\t|"
_TITLE_LINES = 50
_HEADER_CHARACTERS = 1 << 17
# YouTube ids may start with "-". They can call no function, and other tools must read them as they are.
_FORMULA = re.compile(r"(?![A-Za-z0-9_-]+\Z)(\s*[=+\-@]|[\t\r])")
_WHOLE = re.compile(r"([0-9]{1,9}|[1-9][0-9]{0,2}(?:[,.'\s][0-9]{3}){1,2})(?:[.,]00?)?")
_EXPONENT = re.compile(r"[0-9](?:\.[0-9]+)?[eE]\+?0*[0-8]")

# One cell of a segment submission holds 100,000 segments, far past the module's limit.
csv.field_size_limit(2**31 - 1)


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
    text = io.TextIOWrapper(file, encoding="utf-8-sig", newline="")
    try:
        yield from _rows(text, source, required, optional)
    except UnicodeDecodeError:
        raise Refusal(f'{source} is not UTF-8 text. Save it as "CSV UTF-8".') from None
    finally:
        # The caller opened the file, and the wrapper would close it.
        if not file.closed:
            text.detach()


def _rows(
    lines: Iterator[str], source: str, required: Sequence[str], optional: Sequence[str]
) -> Iterator[tuple[int, list[str]]]:
    header_line, separator, header = _find_header(lines, source, required)
    names = [*required, *optional]
    for name in names:
        if header.count(_key(name)) > 1:
            raise Refusal(f"{source}, line {header_line}: two columns are named {name}. Remove one.")
    columns = [header.index(_key(name)) if _key(name) in header else None for name in names]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = header_line + 1
    try:
        for cells in reader:
            if any(map(str.strip, cells[len(header) :])):
                raise Refusal(
                    f"{source}, line {line}: {len(cells)} cells, but the header has {len(header)}. "
                    f"Put quotes around any cell that holds {separator!r}."
                )
            if any(map(str.strip, cells)):
                if len(cells) == 1 < len(required):
                    raise Refusal(f"{source}, line {line}: no {separator!r} in {cells[0][:40]!r}.")
                yield line, [cells[at] if at is not None and at < len(cells) else "" for at in columns]
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise Refusal(f"{source}, line {line}: not valid CSV ({error}). Check its quotes.") from None


def _find_header(lines: Iterator[str], source: str, required: Sequence[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(islice(lines, _TITLE_LINES), 1):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line[:_HEADER_CHARACTERS]], delimiter=separator), [])
            header = [_key(cell) for cell in cells]
            if all(_key(name) in header for name in required):
                return number, separator, header
    raise Refusal(f"{source}: expected a CSV header with the columns {' and '.join(required)}, found none.")


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()
