"""Each class's best segments in record files, in memory that does not grow with the number of videos."""

from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from filmgate import storage
from filmgate.base.errors import InputError
from filmgate.config import LABELS
from filmgate.data import SEGMENT_FRAMES, Video
from filmgate.data.store import BATCH_VIDEOS
from filmgate.data.table_writer import table_writer, text_schema
from filmgate.registry import StoredModel
from filmgate.tasks.batches import batches, require_finite
from filmgate.tasks.judging import Scorer
from filmgate.tasks.segments.best import SUBMISSION_LIMIT, BestSegments
from filmgate.tasks.segments.judging import segment_scores, windows_of
from filmgate.tasks.segments.kaggle import HEADER, escaped, read_classes


def predict_segments(
    model: StoredModel, scorer: Scorer, videos: Iterable[Video], output: str, limit: int | None, classes: str | None
) -> int:
    """Writes Kaggle's file of each class's `limit` best segments, whole or not at all. Returns the number of videos.

    `classes` is the path of a CSV file of the classes to write. Without it, all are written.
    """
    if model.card.layout.kind != "frame":
        raise InputError(f"--segments needs a model of frame-level records, but this one is of {model.card.layout}")
    if LABELS not in model.card.fields.outputs:
        raise InputError("--segments needs a model with the label head")
    labels = _wanted_classes(classes, len(model.card.vocabulary))
    with (
        table_writer(output, text_schema(HEADER), guarded=False) as write,  # the ids are `escaped`
        TemporaryDirectory(prefix=".segments-", dir=storage.scratch(storage.parent(output))) as scratch,
        BestSegments(len(labels), limit or SUBMISSION_LIMIT, scratch) as best,
    ):
        names = _WindowNames(Path(scratch))
        # The head takes as much memory for a window as for a video.
        for batch in batches(videos, model.card, BATCH_VIDEOS * SEGMENT_FRAMES):
            if (batch.frame_rates != 1).any():
                raise InputError("Kaggle's format is of segments at one frame a second. Use --format tags.")
            windows = windows_of(batch.clips.lengths)
            scores = segment_scores(scorer, batch.clips, windows).take(labels, axis=1)
            require_finite([batch.ids[video] for video in windows[:, 0]], scores)
            best.add(scores, names.add(batch.ids, windows))
        for column, label in enumerate(labels):
            best_windows, _ = best.best(column)
            write([[str(label)], [names.format(best_windows)]])
    return names.videos


def _wanted_classes(uri: str | None, num_classes: int) -> list[int]:
    if uri is None:
        return list(range(num_classes))
    if storage.stat(uri) is None:
        raise InputError(f"{uri}: no such file of classes")
    with storage.open_file(uri) as file:
        return read_classes(file, uri, num_classes)


class _WindowNames:
    """Numbers each window as video number × 2³² + start. The video ids are kept on the disk."""

    def __init__(self, folder: Path) -> None:
        # The two buffers of an Arrow array of strings, each of which is "id:".
        self._text = folder / "ids"
        self._offsets = folder / "offsets"
        self._offsets.write_bytes(bytes(8))
        self._text_size = 0
        self.videos = 0

    def add(self, ids: Iterable[str], windows: np.ndarray) -> np.ndarray:
        """Stores a batch's video ids. Returns the number of each of its windows, as `windows_of` gives them."""
        prefixes = [f"{escaped(video)}:".encode() for video in ids]
        ends = self._text_size + np.cumsum([len(prefix) for prefix in prefixes], dtype=np.int64)
        with self._text.open("ab") as text, self._offsets.open("ab") as offsets:
            text.writelines(prefixes)
            offsets.write(ends.tobytes())
        numbers = (self.videos + windows[:, 0]) << 32 | windows[:, 1]
        self.videos += len(prefixes)
        self._text_size = int(ends[-1])
        return numbers

    def format(self, numbers: np.ndarray) -> str:
        """`id:start` of each numbered window, with spaces between."""
        offsets = pa.py_buffer(np.memmap(self._offsets, mode="r"))
        text = pa.py_buffer(np.memmap(self._text, mode="r"))
        all_prefixes = pa.LargeStringArray.from_buffers(self.videos, offsets, text)
        prefixes = all_prefixes.take(numbers >> 32).cast(pa.string())
        starts = pa.array(numbers.astype(np.uint32)).cast(pa.string())
        segments = pc.binary_join_element_wise(prefixes, starts, "")
        one_list = pa.ListArray.from_arrays([0, len(segments)], segments)
        return str(pc.binary_join(one_list, " ")[0].as_py())
