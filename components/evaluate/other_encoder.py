"""The test videos as a champion with other encoders sees them."""

import tempfile
from dataclasses import replace
from functools import cached_property

import numpy as np

from filmgate import storage
from filmgate.base.errors import Failure, InputError
from filmgate.data.problems import BadRecord
from filmgate.data.store import Videos
from filmgate.data.store.arrow import write_matrix
from filmgate.data.store.part import FRAMES
from filmgate.data.store.ratings import Ratings
from filmgate.data.store.reader import DatasetReader, Parts
from filmgate.features.cache import FeatureFolder
from filmgate.sources.entry_videos import frames_of


class ThroughEncoder(DatasetReader):
    """A temporary store of some videos' features from another extraction, which the extract step has made."""

    def __init__(self, data: DatasetReader, videos: Videos, folder: FeatureFolder) -> None:
        self._scratch, self._original = tempfile.TemporaryDirectory(prefix="filmgate-"), data
        layout, lengths = folder.layout, list[int]()

        def frames(clip: str) -> np.ndarray:
            if not storage.exists(folder.path(clip)):
                raise InputError(
                    "The champion has other encoders, so the gate needs the video files, not their features"
                )
            if isinstance(found := folder.get(clip), BadRecord):
                raise Failure(f"The champion's encoders cannot read a test video: {found.detail}")
            lengths.append(len(found.image))
            return frames_of(found)

        path = storage.join(self._scratch.name, "test", FRAMES)
        write_matrix(path, map(frames, data.clips(videos)), layout.width, layout.dtype)
        super().__init__(data.folder, Parts(self._scratch.name, ["test"], layout))
        counts, self._before = np.array(lengths, np.int32), videos
        self.test = replace(
            videos, part=np.zeros_like(videos.part), first=np.cumsum(counts, dtype=np.int64) - counts, frames=counts
        )

    @cached_property
    def ratings(self) -> Ratings:
        """The same stretches of time, in this extraction's frames."""
        ratings, owner = self._original.ratings.of(self._before)
        frames = self.test.frames[owner]
        start = np.minimum((ratings.start * (scale := frames / self._before.frames[owner])).round(), frames - 1)
        length = np.clip((ratings.length * scale).round(), 1, frames - start)
        order = np.argsort(ratings.hash, kind="stable")
        moved = replace(ratings, start=start.astype(np.int32), length=length.astype(np.int32))
        return Ratings(**{name: values[order] for name, values in vars(moved).items()})
