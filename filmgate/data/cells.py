"""The text of a table's cells, and cells that a spreadsheet must not run."""

import re

_FORMULA = re.compile(r"(?![A-Za-z0-9_-]+\Z)(\s*[=+\-@]|[\t\r])")
"""YouTube's ids may start with "-". They can call no function, and other tools must read them as they are."""
_NEGATIVE_NUMBER = re.compile(r"-\d+\.\d+(e[-+]?\d+)?")


def as_text(cell: str) -> str:
    """Puts an apostrophe before a cell that a spreadsheet would run as a formula."""
    # A cell that already looks guarded gets another, so that `from_text` can tell the two apart.
    if _FORMULA.match(cell.lstrip("'")) and not _NEGATIVE_NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell


def from_text(cell: str) -> str:
    """Undoes `as_text`."""
    if cell.startswith("'") and _FORMULA.match(cell.lstrip("'")):
        return cell[1:]
    return cell


def cell_text(value: object) -> str:
    """Any cell, of Parquet too, as the text that a CSV would have for it."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, list):
        return ";".join(map(cell_text, value))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace").strip()
    return "" if value is None else str(value)


def is_total(cell: str) -> bool:
    """Whether a cell heads the row of sums that a spreadsheet has under its data."""
    return cell.casefold().rstrip(":") in ("total", "totals", "grand total", "subtotal", "sum")
