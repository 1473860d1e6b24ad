"""Files of predictions, written a batch at a time. Each writer returns the number of videos."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import ExitStack

import numpy as np
import pyarrow as pa

from filmgate.base.console import say
from filmgate.base.errors import InputError
from filmgate.data import RowWriter, Video, from_text
from filmgate.data.table_writer import is_parquet, output_stream, table_writer
from filmgate.inference.model import Model
from filmgate.registry import StoredModel
from filmgate.tasks import tasks_of
from filmgate.tasks.batches import batches

_TYPES = {"id": pa.string(), "class": pa.int32(), "name": pa.string(), "score": pa.float32()}
_TIMES = {"start": pa.float64(), "end": pa.float64()}


def write_kaggle(model: StoredModel, videos: Iterable[Video], output: str, top_k: int | None = None) -> int:
    """A row for each video; or, for a task that has one, its own format."""
    from filmgate.inference.export import LoadedExport  # it imports TensorFlow

    tasks = tasks_of(model.card.fields)
    columns = {header: column for task in tasks for header, column in task.columns(top_k).items()}
    if not columns:
        if top_k or is_parquet(output):
            raise InputError("For --top-k or Parquet, this model needs --format tags")
        return sum(task.write_predictions(LoadedExport(model), videos, output) for task in tasks)
    with ExitStack() as stack:
        if is_parquet(output):
            write = stack.enter_context(
                table_writer(output, pa.schema(dict.fromkeys(["VideoId", *columns], pa.string())))
            )
        else:
            writer = RowWriter(stack.enter_context(output_stream(output)), ["VideoId", *columns])
        export, count = LoadedExport(model), 0
        for batch in batches(videos, model.card):
            outputs, count = export.outputs(batch.clips), count + len(batch.ids)
            cells = [column(batch.ids, outputs) for column in columns.values()]
            if is_parquet(output):
                write([batch.ids, *(list(map(from_text, each)) for each in cells)])
            else:
                writer.write(batch.ids, *cells)
    return count


def write_tags(model: Model, videos: Iterable[Video], output: str, top_k: int | None, timed: bool) -> int:
    keys = ["name", "start", "end", "score"] if timed or model.main.has_times else ["class", "name", "score"]
    count = 0
    with table_writer(output, pa.schema({key: (_TYPES | _TIMES)[key] for key in ("id", *keys)})) as write:
        for batch in model.batches(videos, timed):
            found = zip(batch.ids, model.tags(batch, top_k, timed), strict=True)
            rows, count = [{"id": video, **tag} for video, tags in found for tag in tags], count + len(batch.ids)
            write([[row[key] for row in rows] for key in ("id", *keys)])
    return count


def write_scores(model: Model, videos: Iterable[Video], output: str, timed: bool, calibrated: bool) -> int:
    """A row for each video or, `timed`, for each segment. Other outputs follow the classes' whole-video scores."""
    predictors = [each for each in model.predictors if each.names]
    if calibrated:
        model.require_calibration()
        uncalibrated = [name for each in predictors[1:] for name in each.task.outputs]
        if uncalibrated:
            say(f"Not calibrated, and so only in --format scores: {', '.join(uncalibrated)}")
    if timed or calibrated:
        predictors = [model.main]
    first, count = {"id": pa.string()} | (_TIMES if timed else {}), 0
    names = _distinct([name for each in predictors for name in each.names], first)
    with table_writer(output, pa.schema(first | dict.fromkeys(names, pa.float32()))) as write:
        for batch in model.batches(videos, timed):
            count += len(batch.ids)
            if timed:
                found = model.stretches(batch)
                columns = [[batch.ids[at] for at in found.videos], found.starts.round(3), found.ends.round(3)]
                blocks = [found.scores]
            else:
                columns, outputs = [batch.ids], model.outputs(batch)
                blocks = [each.scores(outputs) for each in predictors]
            blocks = [each.probabilities(x) if calibrated else x for each, x in zip(predictors, blocks, strict=True)]
            write([*columns, *np.ascontiguousarray(np.column_stack(blocks).T)])
    return count


def _distinct(names: Sequence[str], taken: Iterable[str]) -> list[str]:
    """Where two columns would have one name, each gets its id as well."""
    counts = Counter([*names, *taken])
    return [name if counts[name] == 1 else f"{name} ({place})" for place, name in enumerate(names)]


def write_embeddings(model: Model, videos: Iterable[Video], output: str) -> int:
    count = 0
    with table_writer(output, pa.schema({"id": pa.string(), "embedding": pa.list_(pa.float32())})) as write:
        for batch in model.batches(videos):
            write([batch.ids, list(model.embeddings(batch))])
            count += len(batch.ids)
    return count
