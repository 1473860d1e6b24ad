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
from filmgate.tasks.segments.judging import segment_scores
from filmgate.tasks.segments.judging import windows as windows_of
from filmgate.tasks.segments.kaggle import HEADER, escaped, read_classes


def predict_segments(
    model: StoredModel, scorer: Scorer, videos: Iterable[Video], output: str, limit: int | None, classes: str | None
) -> int:
    """Writes the whole file or nothing, and returns the number of videos. `classes` is a CSV of those to keep."""
    if model.card.layout.kind != "frame":
        raise InputError(f"--segments needs a model of frame-level records, but this one is of {model.card.layout}")
    if LABELS not in model.card.fields.outputs:
        raise InputError("--segments needs a model with the label head")
    labels = _labels(classes, len(model.card.vocabulary))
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
            write([[str(label)], [names.format(best.best(column)[0])]])
    return names.videos


def _labels(uri: str | None, num_classes: int) -> list[int]:
    if uri is None:
        return list(range(num_classes))
    if storage.stat(uri) is None:
        raise InputError(f"{uri}: no such file of classes")
    with storage.open_file(uri) as file:
        return read_classes(file, uri, num_classes)


class _WindowNames:
    """Numbers each window as video number × 2³² + start. The video ids are kept on the disk."""

    def __init__(self, folder: Path) -> None:
        self._text, self._offsets = folder / "ids", folder / "offsets"
        self._offsets.write_bytes(bytes(8))
        self.videos = self._size = 0

    def add(self, ids: Iterable[str], windows: np.ndarray) -> np.ndarray:
        spelt = [f"{escaped(video)}:".encode() for video in ids]
        ends = self._size + np.cumsum([len(each) for each in spelt], dtype=np.int64)
        with self._text.open("ab") as text, self._offsets.open("ab") as offsets:
            text.writelines(spelt)
            offsets.write(ends.tobytes())
        numbers = (self.videos + windows[:, 0]) << 32 | windows[:, 1]
        self.videos, self._size = self.videos + len(spelt), int(ends[-1])
        return numbers

    def format(self, numbers: np.ndarray) -> str:
        """`id:start` of each window, with spaces between."""
        offsets, text = (pa.py_buffer(np.memmap(path, mode="r")) for path in (self._offsets, self._text))
        ids = pa.LargeStringArray.from_buffers(self.videos, offsets, text).take(numbers >> 32).cast(pa.string())
        segments = pc.binary_join_element_wise(ids, pa.array(numbers.astype(np.uint32)).cast(pa.string()), "")
        return str(pc.binary_join(pa.ListArray.from_arrays([0, len(segments)], segments), " ")[0].as_py())
