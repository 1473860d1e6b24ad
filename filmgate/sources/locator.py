"""Finds the file of each row of a table, listing each folder once."""

import re
from collections import defaultdict
from functools import cache, lru_cache
from posixpath import basename, splitext
from typing import Any
from unicodedata import normalize

from filmgate import storage
from filmgate.config.data import RecordFormat
from filmgate.media.limits import VIDEO_SUFFIXES
from filmgate.sources.arrays import ARRAY_SUFFIXES
from filmgate.storage.backend import File

_IN_HDF5 = re.compile(r"(.*\.(?:h5|hdf5)):(.+)", re.IGNORECASE)


def _spelt(name: str) -> str:
    """A file system may spell an accent as one character or as two, and a suffix in either case."""
    stem, suffix = splitext(normalize("NFC", name))
    return stem + suffix.lower()


class Locator:
    def __init__(self, table: str, form: RecordFormat) -> None:
        self._folder, self._form = storage.parent(table), form
        self._listing, self._by_prefix, self._find = cache(self._list), cache(self._index), lru_cache(16)(self._look_up)

    def locate(self, video_id: str, named: str) -> dict[str, Any]:
        """The fields of a `Row` that say where its video is, or why it is not there."""
        if inside := _IN_HDF5.fullmatch(named):
            found = self._find(inside[1])
            return {"array": found, "dataset": inside[2]} if found else self._absent(inside[1])
        stem = named or video_id
        bare, suffix = splitext(stem)
        is_file = suffix.lower() in (*ARRAY_SUFFIXES, *VIDEO_SUFFIXES)
        names = [named] if named else []
        names += [stem + each for each in ARRAY_SUFFIXES]
        # A table of video files may stand beside the features that were made from them.
        names += (
            [stem, *(bare + each for each in ARRAY_SUFFIXES)]
            if is_file
            else [stem + each for each in sorted(VIDEO_SUFFIXES)]
        )
        if found := next(filter(None, map(self._find, names)), None):
            return {"array": found}
        folder, name = self._split(stem)
        features = self._by_prefix(folder).get(normalize("NFC", name), {})
        wanted = {key: file for key, file in features.items() if key in self._form.features} or features
        return {"features": wanted} if wanted else self._absent(names[0])

    def _absent(self, name: str) -> dict[str, Any]:
        uri = storage.join(*self._split(name))
        return {
            "fault": f"expected its array or video at {uri} (for fields alone, set data.records.kind to fields)",
        }

    def _split(self, name: str) -> tuple[str, str]:
        uri = storage.resolve(name.replace("\\", "/"), self._folder)
        return storage.parent(uri), basename(uri)

    def _look_up(self, name: str) -> File | None:
        folder, name = self._split(name)
        return self._listing(folder).get(_spelt(name))

    def _list(self, folder: str) -> dict[str, File]:
        if "\0" in folder or not (storage.is_local(folder) or folder.startswith("gs://")):
            return {}
        spellings = dict.fromkeys([folder, normalize("NFC", folder), normalize("NFD", folder)])
        return {_spelt(basename(file.uri)): file for each in spellings for file in storage.files_in(each)}

    def _index(self, folder: str) -> dict[str, dict[str, File]]:
        """`ID_rgb.npy` and `ID_flow.npy`, by id and then by feature."""
        found: dict[str, dict[str, File]] = defaultdict(dict)
        for name, file in self._listing(folder).items():
            stem, suffix = splitext(name)
            for match in re.finditer("_(?=[A-Za-z])", stem) if suffix in ARRAY_SUFFIXES else ():
                found[stem[: match.start()]][stem[match.end() :]] = file
        return found
