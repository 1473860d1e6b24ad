"""Finds the file of each row of a table, listing each folder once."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from posixpath import basename, splitext
from unicodedata import normalize

import numpy as np

from filmgate import storage
from filmgate.config.data import RecordFormat
from filmgate.data.catalogue import WHOLE
from filmgate.media.limits import VIDEO_SUFFIXES
from filmgate.sources.arrays import ARRAY_SUFFIXES
from filmgate.storage.backend import File

_IN_HDF5 = re.compile(r"(.*\.(?:h5|hdf5)):(.+)", re.IGNORECASE)


@dataclass(frozen=True)
class Place:
    """Where a row's features are, as an `Entry` has it, or why they are not there."""

    files: Mapping[str, File] = field(default_factory=dict)
    within: str = ""
    values: np.ndarray | None = None
    fault: str = ""


class Locator:
    """Looks for files from the folder of one table."""

    def __init__(self, table: str, form: RecordFormat) -> None:
        self._folder = storage.parent(table)
        self._form = form
        self._files_in = cache(self._list)
        self._feature_files_in = cache(self._list_features)
        self._find = lru_cache(16)(self._look_up)

    def locate(self, video_id: str, path: str) -> Place:
        """The file or files of a video, from the `path` in its row or, where that is empty, from its id."""
        in_hdf5 = _IN_HDF5.fullmatch(path)
        if in_hdf5:
            file = self._find(in_hdf5[1])
            return Place({WHOLE: file}, within=in_hdf5[2]) if file else self._absent(in_hdf5[1])

        names = _possible_names(video_id, path)
        for name in names:
            file = self._find(name)
            if file:
                return Place({WHOLE: file})

        folder, name = self._split(path or video_id)
        features = self._feature_files_in(folder).get(normalize("NFC", name), {})
        wanted = {feature: file for feature, file in features.items() if feature in self._form.features}
        return Place(wanted or features) if features else self._absent(names[0])

    def _absent(self, name: str) -> Place:
        uri = storage.join(*self._split(name))
        return Place(fault=f"expected its array or video at {uri} (for fields alone, set data.records.kind to fields)")

    def _split(self, name: str) -> tuple[str, str]:
        uri = storage.resolve(name.replace("\\", "/"), self._folder)
        return storage.parent(uri), basename(uri)

    def _look_up(self, name: str) -> File | None:
        folder, name = self._split(name)
        return self._files_in(folder).get(_spelt(name))

    def _list(self, folder: str) -> dict[str, File]:
        if "\0" in folder or not (storage.is_local(folder) or folder.startswith("gs://")):
            return {}
        spellings = dict.fromkeys([folder, normalize("NFC", folder), normalize("NFD", folder)])
        return {_spelt(basename(file.uri)): file for spelling in spellings for file in storage.files_in(spelling)}

    def _list_features(self, folder: str) -> dict[str, dict[str, File]]:
        """`ID_rgb.npy` and `ID_flow.npy`, by id and then by feature."""
        videos: dict[str, dict[str, File]] = defaultdict(dict)
        for name, file in self._files_in(folder).items():
            stem, suffix = splitext(name)
            if suffix in ARRAY_SUFFIXES:
                for underscore in re.finditer("_(?=[A-Za-z])", stem):
                    videos[stem[: underscore.start()]][stem[underscore.end() :]] = file
        return videos


def _possible_names(video_id: str, path: str) -> list[str]:
    """What a video's one file may be called, the likeliest first."""
    given = path or video_id
    stem, suffix = splitext(given)
    names = [path] if path else []
    names += [given + array_suffix for array_suffix in ARRAY_SUFFIXES]
    if suffix.lower() in ARRAY_SUFFIXES or suffix.lower() in VIDEO_SUFFIXES:
        # A table of video files may stand beside the features that were made from them.
        return [*names, given, *(stem + array_suffix for array_suffix in ARRAY_SUFFIXES)]
    return names + [given + video_suffix for video_suffix in sorted(VIDEO_SUFFIXES)]


def _spelt(name: str) -> str:
    """A file system may spell an accent as one character or as two, and a suffix in either case."""
    stem, suffix = splitext(normalize("NFC", name))
    return stem + suffix.lower()
