"""Takes some videos' ids out of the files that must stay: reports, their tables, verdicts, journals and logs."""

import html
import json
import re
from collections.abc import Collection, Iterator
from typing import Any

import pyarrow as pa
from markupsafe import escape

from filmgate import storage
from filmgate.data.cells import from_text
from filmgate.data.table_writer import csv_rows, text_schema
from filmgate.data.tables import open_table
from filmgate.data.video import id_hash
from filmgate.runs.journal import LOGS, RUNS
from filmgate.sources.contents import MEMO

FORGOTTEN = "[forgotten]"
_PICTURE = re.compile(r"data:image/jpeg;base64,[A-Za-z0-9+/=]*")


class Mentions:
    """The ways in which some video ids are spelt in text."""

    def __init__(self, ids: Collection[str]) -> None:
        self.ids = set(ids)
        spellings = set()
        for video_id in ids:
            spellings |= {video_id, json.dumps(video_id)[1:-1], html.escape(video_id), str(escape(video_id))}
        either = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
        # `clip-1` is no mention of `clip`, and `0.17` none of `17`.
        self._pattern = re.compile(rf"(?<![\w-])(?<!\d\.)(?:{either})(?![\w-])(?!\.\d)")
        self._blocks = re.compile(
            rf"<!--video (?:{'|'.join(str(id_hash(name)) for name in ids)})-->.*?<!--/video-->", re.S
        )

    def are_in(self, data: bytes) -> bool:
        """Whether a file's bytes name any of the videos."""
        return bool(self._pattern.search(data.decode(errors="replace")))

    def taken_out_of(self, uri: str, data: bytes) -> bytes:
        """The bytes of a file without the videos."""
        if uri.endswith(".csv"):
            return self._without_rows(uri, data)
        text = data.decode(errors="replace")
        if uri.endswith(".html"):
            return self._without_figures(text).encode()
        if uri.endswith(".json"):
            return json.dumps(self._without_strings(json.loads(text))).encode()
        return self._pattern.sub(FORGOTTEN, text).encode()

    def _without_rows(self, uri: str, data: bytes) -> bytes:
        with open_table(uri, lambda keys: "id" in keys) as table:
            if table is None:
                return data
            names = table.header.names
            place = table.header.keys.index("id")
            rows = [row for _, row in table.rows(table.header.keys) if from_text(row[place]) not in self.ids]
        columns = list(zip(names, *rows, strict=True))
        return csv_rows(pa.table(columns, schema=text_schema(names)), guarded=False)

    def _without_figures(self, page: str) -> str:
        if "<!--video " not in page:  # an earlier release's page does not say whose each picture is
            page = _PICTURE.sub("data:,", page)
        page = self._blocks.sub("", page)
        # Only the text between tags, since a short id may look like a number in a chart.
        return re.sub(r"(?<=>)[^<]+", lambda text: self._pattern.sub(FORGOTTEN, text[0]), page)

    def _without_strings(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._pattern.sub(FORGOTTEN, value)
        if isinstance(value, list):
            return [self._without_strings(item) for item in value]
        if isinstance(value, dict):
            # The memo of digests is keyed by paths.
            kept = {key: item for key, item in value.items() if not ("/" in key and self._pattern.search(key))}
            return {key: self._without_strings(item) for key, item in kept.items()}
        return value


def files_that_mention(workdir: str, registry: str, mentions: Mentions) -> list[str]:
    """The files that stay, and name any of the videos."""
    return [uri for uri in _text_files(workdir, registry) if mentions.are_in(storage.read_bytes(uri))]


def _text_files(workdir: str, registry: str) -> Iterator[str]:
    folders = [storage.join(workdir, name) for name in (RUNS, LOGS)]
    folders += [storage.join(registry, name) for name in ("reports", "outcomes", "versions")]
    for folder in folders:
        yield from (file.uri for file in storage.walk(folder) if file.uri.endswith((".json", ".log", ".csv", ".html")))
    single = [storage.join(workdir, MEMO)]
    for kind, name in (
        (storage.join(registry, "models"), "verdict.json"),
        (storage.join(workdir, "training"), "job.json"),
    ):
        single += [storage.join(kind, folder, name) for folder in storage.names(kind)]
    yield from filter(storage.stat, single)
