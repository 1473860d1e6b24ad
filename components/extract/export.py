"""Extraction alone: a folder of features, and a table of them that a run reads."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass, replace

from filmgate import storage
from filmgate.components.extract.encoding import encode_missing
from filmgate.components.extract.stage import choose_extraction, video_files
from filmgate.config.schema import Config
from filmgate.data import describe
from filmgate.data.problems import BadRecord, Problem
from filmgate.data.sources.clips import EXTRACTION, FeatureFolder, StoredExtraction, content_of
from filmgate.data.sources.columns import END_KEYS, START_KEYS
from filmgate.data.sources.files import find_files
from filmgate.data.sources.listing import reading_for
from filmgate.data.sources.rows import Row, RowGroup
from filmgate.data.spreadsheet import as_text
from filmgate.runtime.errors import InputError

TABLE = "videos.csv"


@dataclass(frozen=True)
class Extracted:
    videos: int
    encoded: int
    """How many were not there already."""
    table: str
    problems: list[Problem]


def extract_to(output: str, patterns: Sequence[str], config: Config) -> Extracted:
    """Bad files stop it as they would a run, but only after the good ones are stored."""
    reading = replace(reading_for(config, "segments"), labels=True)
    groups = [each for each in find_files(patterns, config.data.records, reading) if isinstance(each, RowGroup)]
    if not (contents := {file: content_of(file) for group in groups for file in video_files(group)}):
        raise InputError(f"{', '.join(patterns)} holds no video files")
    stored = StoredExtraction.find(storage.join(output, EXTRACTION))
    extraction = choose_extraction(config, stored.extraction if stored else None)
    if stored and stored.extraction.fingerprint() != extraction.fingerprint():
        raise InputError(f"{output} holds the features of other encoders or settings. Choose another folder.")
    if not stored and storage.exists(storage.join(output, TABLE)):
        raise InputError(f"{output} has a {TABLE} that filmgate did not write. Choose another folder.")
    storage.write_bytes(storage.join(output, EXTRACTION), StoredExtraction(extraction=extraction).encode())
    folder = FeatureFolder.within(output, extraction)
    encoded = encode_missing({content: file for file, content in contents.items()}, folder, config.preprocess.beam)

    rows, problems = [], []
    for group, row in ((each, row) for each in groups for row in each.rows()):
        found = (
            folder.get(contents[row.array])
            if row.array in contents
            else BadRecord("bad row", row.fault or "expected a video file")
        )
        if isinstance(found, BadRecord):
            problems.append(
                Problem(found.kind, row.array.uri if row.array else group.uri, row.number, row.id, found.detail)
            )
        elif row.array:
            rows.append(_cells(row, folder.path(contents[row.array]).removeprefix(f"{output}/")))
    if len(problems) > config.data.max_bad_fraction * (len(rows) + len(problems)):
        raise InputError(f"Bad records:\n{describe(problems)}\nRemove them, or raise data.max_bad_fraction.")
    writer = csv.DictWriter(text := io.StringIO(), list({key: None for row in rows for key in row}))
    writer.writeheader()
    writer.writerows({key: as_text(cell) for key, cell in row.items()} for row in rows)
    storage.write_bytes(table := storage.join(output, TABLE), text.getvalue().encode())
    return Extracted(len(rows), encoded, table, problems)


def _cells(row: Row, file: str) -> dict[str, str]:
    timed = [f"{span.label} {span.start:.3f} {span.end:.3f}" for span in row.spans]
    # The separator at the end says that a comma is part of a name.
    names = timed or [str(label) for label in row.labels]
    own = {"id": row.id, "file": file, "labels": "; ".join(names) + ";" * any("," in name for name in names)}
    taken = (*own, *START_KEYS, *END_KEYS) if timed else own
    return own | {key: cell for key, cell in row.fields.items() if key not in taken}
