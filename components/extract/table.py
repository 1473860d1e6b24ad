"""The table that `filmgate extract` writes beside its features. A user's edits to it are never overwritten."""

import csv
import io
from collections import Counter
from collections.abc import Sequence
from posixpath import basename, splitext

from filmgate import storage
from filmgate.base.console import counted, say, warn
from filmgate.base.digests import checksum_in
from filmgate.base.errors import InputError
from filmgate.config.data import RecordFormat
from filmgate.data.spreadsheet import as_text
from filmgate.data.tables import open_table
from filmgate.sources.clips import EXTRACTION, FeatureFolder, StoredExtraction
from filmgate.sources.columns import END_KEYS, START_KEYS, header_merit
from filmgate.sources.reading import Reading
from filmgate.sources.rows import Row
from filmgate.sources.table import read_table

TABLE = "videos.csv"
OWN_COLUMNS = ("id", "file", "labels", "start", "end")

Line = dict[str, str]


def write_videos_table(output: str, rows: Sequence[Row], inputs: Sequence[str], stored: StoredExtraction) -> int:
    """Lists some encoded videos in the table of the folder `output`, and returns how many videos that then has.

    A table that is as filmgate wrote it, from the same `inputs`, is written anew. Any other only gains lines, for the
    videos that it has never had.
    """
    uri = storage.join(output, TABLE)
    folder = FeatureFolder.within(output, stored.extraction)
    digests = {row.digest for row in rows}

    def lines(chosen: Sequence[Row]) -> list[Line]:
        return [line for row in chosen for line in _lines(row, folder.path(row.digest).removeprefix(f"{output}/"))]

    if _digest(uri) in ("", stored.table_digest) and (stored.inputs in ([], list(inputs)) or not storage.exists(uri)):
        _write(uri, lines(rows))
        videos = len(rows)
        stored = StoredExtraction(
            extraction=stored.extraction, inputs=list(inputs), table_digest=_digest(uri), listed=sorted(digests)
        )
    else:
        present = _digests_in(uri)
        known = {*present, *stored.listed}
        new = [row for row in rows if known.isdisjoint([row.digest, checksum_in(row.digest)])]
        _append(uri, lines(new))
        say(f"Extract: kept the lines of {uri} as they were, and added {counted(len(new), 'new video')}")
        videos = len(present) + len(new)
        stored = StoredExtraction(extraction=stored.extraction, listed=sorted(known | digests))
    storage.write_bytes(storage.join(output, EXTRACTION), stored.encode())
    return videos


def _digest(uri: str) -> str:
    """Empty where there is no file."""
    file = storage.stat(uri)
    return storage.digest(file) if file else ""


def _digests_in(uri: str) -> list[str]:
    """For each video of the table, the digest in the name of its features."""
    table = storage.stat(uri)
    assert table
    groups = read_table(table, RecordFormat(), Reading(labels=False, values=False))
    return [splitext(basename(row.array.uri))[0] for group in groups for row in group.rows() if row.array]


def _lines(row: Row, file: str) -> list[Line]:
    """A line with the labels of the whole video, and one for each timed label."""
    fields = {key: cell for key, cell in row.fields.items() if key not in (*OWN_COLUMNS, *START_KEYS, *END_KEYS)}

    def line(labels: Sequence[object], **times: str) -> Line:
        names = [str(label) for label in labels]
        # The separator at the end says that a comma is part of a name.
        cell = "; ".join(names) + (";" if any("," in name for name in names) else "")
        return {"id": row.id, "file": file, "labels": cell, **times, **fields}

    timed = [line([span.label], start=f"{span.start:.3f}", end=f"{span.end:.3f}") for span in row.spans]
    untimed = list(Counter(row.labels) - Counter(span.label for span in row.spans))
    return [line(untimed), *timed] if untimed or not timed else timed


def _write(uri: str, lines: Sequence[Line]) -> None:
    columns = list(dict.fromkeys([*OWN_COLUMNS[:3], *(key for line in lines for key in line)]))
    header = dict(zip(columns, columns, strict=True))
    storage.write_bytes(uri, _as_csv([header, *lines], columns, ","))


def _append(uri: str, lines: Sequence[Line]) -> None:
    """Adds lines in the table's own separator and order of columns, and leaves its bytes as they are."""
    if not lines:
        return
    with open_table(uri, lambda keys: header_merit(keys, RecordFormat())) as table:
        assert table
        header = table.header
        data = table.path.read_bytes()
    lacking = sorted({key for line in lines for key in line} - set(header.keys))
    needed = [key for key in OWN_COLUMNS if key in lacking]
    if needed:
        raise InputError(
            f"{uri} has no column {', '.join(needed)}, which the new videos need. Add it, or move the table away to "
            "have it written anew. The features are kept either way."
        )
    if lacking:
        warn(f"{uri} has no column {', '.join(lacking)}, so the new videos' values for it are not listed")
    line_break = b"" if data.endswith((b"\n", b"\r")) else b"\r\n"
    storage.write_bytes(uri, data + line_break + _as_csv(lines, header.keys, header.separator))


def _as_csv(lines: Sequence[Line], columns: Sequence[str], separator: str) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator)
    writer.writerows([as_text(line.get(key, "")) for key in columns] for line in lines)
    return text.getvalue().encode()
