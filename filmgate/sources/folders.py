"""Video files or arrays with no table: `clips/CLASS/NAME.mp4`."""

import glob
import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import starmap
from posixpath import dirname, splitext
from unicodedata import normalize

from filmgate import storage
from filmgate.base.errors import InputError
from filmgate.base.names import column_key
from filmgate.config.data import RecordFormat
from filmgate.data.field_types import as_string
from filmgate.sources.arrays import ARRAY_SUFFIXES
from filmgate.sources.reading import Reading
from filmgate.sources.rows import Row, RowGroup, is_video, row_groups
from filmgate.storage.backend import File

SPLIT_NAMES = {"train", "training", "test", "testing", "val", "valid", "validate", "validation", "eval"}


def is_media(uri: str) -> bool:
    return is_video(uri) or splitext(uri)[1].lower() in ARRAY_SUFFIXES


def media_under(pattern: str) -> list[File]:
    """The video files at any depth under a folder, or under the folders that a pattern matches; or else the arrays."""
    files = storage.match(storage.join(glob.escape(pattern) if storage.exists(pattern) else pattern, "**", "*"))
    return [file for file in files if is_video(file.uri)] or [file for file in files if is_media(file.uri)]


def root_of(pattern: str) -> str:
    """The folder from which ids are counted."""
    if storage.exists(pattern):
        return storage.parent(pattern) if storage.stat(pattern) else pattern
    # A `[x]` is how `glob.escape` writes a folder's own character.
    literal = re.match(r"(\[[*?[]\]|[^*?[])*", pattern)
    return storage.parent(re.sub(r"\[([*?[])\]", r"\1", literal[0] if literal else ""))


def read_folder(root: str, files: Sequence[File], form: RecordFormat, reading: Reading) -> list[RowGroup]:
    """A video's id is its path from the root, less the suffix, and its class is the first folder on that path."""
    paths = {file: normalize("NFC", as_string(os.fsencode(file.uri.removeprefix(root).lstrip("/")))) for file in files}
    stems = Counter(splitext(path)[0] for path in paths.values())
    videos: dict[str, dict[str, File]] = defaultdict(dict)
    for file, path in paths.items():
        stem = splitext(path)[0]
        feature = next((name for name in form.features if stem.endswith(f"_{name}") and not is_video(path)), "")
        videos[stem.removesuffix(f"_{feature}") if feature else path if stems[stem] > 1 else stem][feature] = file
    classes = {name.partition("/")[0] for name in videos if "/" in name}
    if reading.labels and classes and {name.casefold() for name in classes} <= SPLIT_NAMES:
        raise InputError(
            f"The folders in {root} ({', '.join(sorted(classes))}) are splits, not classes. "
            "Give each one as data.train, data.validate or data.test."
        )
    if missing := [key for key in reading.required if column_key(key) != "folder"]:
        raise InputError(f"{root} has no table to give {missing[0]}. The one field of a file is `folder`.")

    def row(number: int, name: str) -> tuple[Row, None]:
        labels = (" ".join(name.partition("/")[0].split()),) if "/" in name else ()
        array = videos[name].pop("", None)
        fields = {"folder": dirname(name)}
        return Row(number, name, array, labels=labels, fields=fields, features=videos[name], named_by_path=True), None

    first, *rest = row_groups(root, starmap(row, enumerate(sorted(videos), 1)), reading.starts, reading.values)
    said = "labels from the names of its folders" if classes else "no folders, and so no labels"
    return [replace(first, reading=f"{root}: {said}"), *rest]
