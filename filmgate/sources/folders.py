"""Video files or arrays with no table: `clips/CLASS/NAME.mp4`."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from posixpath import basename, dirname, splitext
from typing import Self
from unicodedata import normalize

from filmgate.base.errors import InputError
from filmgate.base.names import column_key
from filmgate.config.outputs import LABELS
from filmgate.data.annotations import Annotation
from filmgate.data.catalogue import WHOLE, Entry
from filmgate.data.field_types import as_string
from filmgate.data.timed_labels import NONE
from filmgate.media.limits import is_video
from filmgate.sources.request import Request
from filmgate.sources.source import Match, Source
from filmgate.storage.backend import File

SPLIT_NAMES = {"train", "training", "test", "testing", "val", "valid", "validate", "validation", "eval"}


class FolderSource(Source):
    """A video's id is its path from the folder, less the suffix, and its class is the first folder on that path."""

    @classmethod
    def choose(cls, match: Match, request: Request) -> list[File]:
        return match.media

    @classmethod
    def of(cls, chosen: Mapping[File, Match], request: Request) -> list[Self]:
        by_root = defaultdict(list)
        for file, match in chosen.items():
            by_root[match.root].append(file)
        return [cls(root, files, request) for root, files in by_root.items()]

    def entries(self) -> Iterator[Entry]:
        videos = self._files_by_id()
        folders = {video_id.partition("/")[0] for video_id in videos if "/" in video_id}
        self._require_classes(folders)
        labelled_by = "labels from the names of its folders" if folders else "no folders, and so no labels"
        self.description = f"{self.uri}: {labelled_by}"

        numbered = list(enumerate(sorted(videos), 1))
        if self.request.contents:
            # Packed in the order of their own names, videos stay in their shards when they move to another class.
            numbered.sort(key=lambda video: basename(video[1]))
        for number, video_id in numbered:
            entry = Entry(number, video_id, videos[video_id], fields={"folder": dirname(video_id)}, identity="content")
            if "/" in video_id:
                name = " ".join(video_id.partition("/")[0].split())
                entry = entry._replace(annotations=[] if name == NONE else [Annotation(name)], complete=[LABELS])
            yield entry

    def _files_by_id(self) -> dict[str, dict[str, File]]:
        """`ID_rgb.npy` and `ID_flow.npy` are one video, where the config names those features."""
        paths = {file: self._path_of(file) for file in self.files}
        stems = Counter(splitext(path)[0] for path in paths.values())
        videos: dict[str, dict[str, File]] = defaultdict(dict)
        for file, path in paths.items():
            stem = splitext(path)[0]
            features = [name for name in self.request.form.features if stem.endswith(f"_{name}")]
            if features and not is_video(path):
                videos[stem.removesuffix(f"_{features[0]}")][features[0]] = file
            else:
                videos[path if stems[stem] > 1 else stem][WHOLE] = file
        return videos

    def _path_of(self, file: File) -> str:
        """From the folder, as valid text with each accent spelt in one way."""
        path = file.uri.removeprefix(self.uri).lstrip("/")
        return normalize("NFC", as_string(os.fsencode(path)))

    def _require_classes(self, folders: set[str]) -> None:
        if self.request.labels and folders and {name.casefold() for name in folders} <= SPLIT_NAMES:
            raise InputError(
                f"The folders in {self.uri} ({', '.join(sorted(folders))}) are splits, not classes. "
                "Give each one as data.train, data.validate or data.test."
            )
        for key in self.request.required:
            if column_key(key) != "folder":
                raise InputError(f"{self.uri} has no table to give {key}. The one field of a file is `folder`.")
