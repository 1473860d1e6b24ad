"""TensorFlow Serving's REST format for `predict`, in its row form (`instances`) and its column form (`inputs`)."""

import base64
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
from pydantic_core import from_json

from filmgate.base.errors import InputError
from filmgate.data import BadRecord
from filmgate.inference.model import Model
from filmgate.inference.server.following import Served
from filmgate.inference.server.limits import require_size
from filmgate.inference.signatures import INDEXED_SEGMENTS, RECORDS, SEGMENTS_BY_VIDEO, TENSORS, TensorType

Tensors = dict[str, np.ndarray]


@dataclass(frozen=True)
class PredictRequest:
    """One request, checked and turned into the tensors of a signature."""

    signature: str
    by_rows: bool
    """Whether it came in the row form, in which it is then answered."""
    tensors: Tensors
    videos: list[np.ndarray]
    """Each video's frames."""

    @classmethod
    def parse(cls, body: bytes, model: Model) -> Self:
        """Reads a request's JSON. Raises an `InputError` for one that the model cannot take."""
        request = _json_object(body)
        signature = _signature(request, model)
        by_rows = "instances" in request
        given = _columns(request["instances"]) if by_rows else request["inputs"]
        tensors = _tensors(given, signature, model.export.inputs(signature))
        videos = _videos(tensors, model)
        longest = max(len(frames) for frames in videos)
        require_size(len(videos), len(videos) * longest)
        for predictor in model.predictors:
            predictor.check_request(tensors)
        return cls(signature, by_rows, tensors, videos)

    @property
    def batch_key(self) -> Hashable:
        """Equal for requests whose tensors can be joined."""
        if self.signature not in (RECORDS, TENSORS):
            return object()  # a task limits the size of each request to its own signature, so it runs alone
        shapes = tuple(tensor.shape[1:] for tensor in self.tensors.values())
        return self.signature, shapes

    def answer(self, outputs: Tensors) -> dict[str, Any]:
        """The JSON that gives these outputs in the request's own form. A lone output goes without its name."""
        key = "predictions" if self.by_rows else "outputs"
        columns = {name: _as_list(values) for name, values in outputs.items()}
        if len(columns) == 1:
            (only,) = columns.values()
            return {key: only}
        if not self.by_rows:
            return {key: columns}
        rows = zip(*columns.values(), strict=True)
        return {key: [dict(zip(columns, row, strict=True)) for row in rows]}


def predict_together(served: Served, requests: list[PredictRequest]) -> list[Tensors]:
    """Runs requests of one `batch_key` as one batch, and returns each one's outputs."""
    model = served.model
    first = requests[0]
    joined = {name: np.concatenate([request.tensors[name] for request in requests]) for name in first.tensors}
    outputs = model.export.run_request(first.signature, joined)
    if not all(np.isfinite(values).all() for values in outputs.values() if values.dtype.kind == "f"):
        raise InputError("The model's outputs for this request are not finite: its values are far too large")
    if first.signature not in (RECORDS, TENSORS):
        return [outputs]

    videos = (frames for request in requests for frames in request.videos)
    served.drift.see(videos, model.main.tags(outputs))
    edges = accumulate((len(request.videos) for request in requests), initial=0)
    return [{name: values[start:end] for name, values in outputs.items()} for start, end in pairwise(edges)]


def _json_object(body: bytes) -> dict[str, Any]:
    try:
        request = from_json(body)
    except ValueError as error:
        raise InputError(f"The request is not JSON: {error}") from None
    if not isinstance(request, dict) or ("instances" in request) == ("inputs" in request):
        raise InputError("Expected a JSON object with either `instances` or `inputs`")
    return request


def _signature(request: dict[str, Any], model: Model) -> str:
    signature = request.get("signature_name") or RECORDS
    if signature == INDEXED_SEGMENTS:
        raise InputError(
            f"The signature {signature} has been removed, since it is wrong under batching. "
            f"Use {SEGMENTS_BY_VIDEO}, whose `segments` are [videos, n, 2] of (start, length)."
        )
    if signature not in model.export.signatures:
        raise InputError(f"signature_name: expected {' or '.join(model.export.signatures)}, got {signature!r:.80}")
    return signature


def _columns(instances: object) -> object:
    """Turns the row form into the column form: a list for each input's name, or one list where no name is given."""
    if not isinstance(instances, list) or not instances:
        raise InputError("instances: expected a list with at least one")
    first = instances[0]
    if not isinstance(first, dict) or first.keys() == {"b64"}:
        return instances
    if not all(isinstance(row, dict) and row.keys() == first.keys() for row in instances):
        raise InputError("instances: expected the same inputs in each")
    return {name: [row[name] for row in instances] for name in first}


def _tensors(given: Any, signature: str, types: dict[str, TensorType]) -> Tensors:
    """A signature's inputs, from the column form. One that takes a single input needs no name for it."""
    if isinstance(given, dict):
        columns = given
    elif len(types) == 1:
        columns = dict.fromkeys(types, given)
    else:
        columns = {"a value with no name": given}
    if columns.keys() != types.keys():
        lacking = ", ".join(sorted(types.keys() - columns.keys()))
        problem = f"the request lacks {lacking}" if lacking else f"got {', '.join(sorted(columns)):.200}"
        raise InputError(f"{signature} takes {', '.join(sorted(types))}; {problem}")

    tensors = {}
    for name, wanted in types.items():
        try:
            tensors[name] = _tensor(columns[name], wanted)
        except (ValueError, TypeError, OverflowError) as error:
            raise InputError(f"{name}: expected {wanted}, but {error!s:.200}") from None
    return tensors


def _tensor(values: object, wanted: TensorType) -> np.ndarray:
    if not isinstance(values, list):
        raise ValueError("it is not a list")
    kind = wanted.dtype.kind
    if kind == "O":
        given = np.array([_string(value) for value in values], object)
    else:
        given = np.array(values, np.float64 if kind == "f" else None)
        if given.dtype.kind not in "fiub":
            raise ValueError("some are not numbers")
    if not given.size or not wanted.accepts(given.shape):
        raise ValueError(f"its shape is {list(given.shape)}")
    with np.errstate(all="ignore"):
        tensor = given.astype(wanted.dtype)
    if kind in "iu" and (tensor != given).any():
        raise ValueError("some are out of range, or not whole")
    return tensor


def _string(value: object) -> bytes:
    match value:
        case {"b64": str(text)}:
            return base64.b64decode(text, validate=True)
        case str():
            return value.encode()
        case None:
            return b""  # a gap, as null is for a number
    raise ValueError('some are neither text nor {"b64": …}')


def _videos(tensors: Tensors, model: Model) -> list[np.ndarray]:
    """Each video's frames. It refuses what the graph would pad, clip or pass over in silence."""
    if "example_bytes" in tensors:
        return _videos_of_records(tensors["example_bytes"], model)
    names = [name for name in model.export.inputs(TENSORS) if name in tensors]
    counts = {len(tensors[name]) for name in names}
    if len(counts) > 1:
        raise InputError(f"{', '.join(sorted(names))}: expected as many of each")
    if "frames" not in tensors:  # a model of declared inputs alone
        return list(np.zeros((counts.pop(), 1, 0), np.float32))

    frames = tensors["frames"]
    lengths = tensors["lengths"]
    if not np.isfinite(frames).all():
        raise InputError("frames: expected finite values")
    if lengths.min() < 1 or lengths.max() > frames.shape[1]:
        raise InputError(f"lengths: expected each to be from 1 to {frames.shape[1]}, the frames that were given")
    return [video[:length] for video, length in zip(frames, lengths, strict=True)]


def _videos_of_records(records: np.ndarray, model: Model) -> list[np.ndarray]:
    videos = []
    for number, record in enumerate(records, 1):
        try:
            videos.append(model.reader.of_record(record).frames)
        except BadRecord as fault:
            raise InputError(f"Record {number}: {fault.detail}") from None
    return videos


def _as_list(values: np.ndarray) -> list[Any]:
    if values.dtype == object:
        return [value.decode(errors="backslashreplace") for value in values]
    return values.tolist()
