"""TensorFlow Serving's REST format for `predict`, in its row form (`instances`) and its column form (`inputs`)."""

import base64
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
import tensorflow as tf
from pydantic_core import from_json

from filmgate.base.errors import InputError
from filmgate.data import BadRecord
from filmgate.inference.export import RECORDS, TENSORS
from filmgate.inference.model import Model
from filmgate.inference.old_exports import INDEXED_SEGMENTS, SEGMENTS_BY_VIDEO
from filmgate.inference.server.following import Served
from filmgate.inference.server.limits import require_size

Tensors = dict[str, np.ndarray]


@dataclass(frozen=True)
class PredictRequest:
    signature: str
    by_rows: bool
    tensors: Tensors
    videos: list[np.ndarray]
    """Each one's frames."""

    @classmethod
    def parse(cls, body: bytes, model: Model) -> Self:
        try:
            request = from_json(body)
        except ValueError as error:
            raise InputError(f"The request is not JSON: {error}") from None
        if not isinstance(request, dict) or ("instances" in request) == ("inputs" in request):
            raise InputError("Expected a JSON object with either `instances` or `inputs`")
        signature = request.get("signature_name") or RECORDS
        if signature == INDEXED_SEGMENTS:
            raise InputError(
                f"The signature {signature} has been removed, since it is wrong under batching. "
                f"Use {SEGMENTS_BY_VIDEO}, whose `segments` are [videos, n, 2] of (start, length)."
            )
        if signature not in model.export.signatures:
            raise InputError(f"signature_name: expected {' or '.join(model.export.signatures)}, got {signature!r:.80}")
        specs, by_rows = model.export.inputs(signature), "instances" in request
        columns = _columns(request["instances"]) if by_rows else request["inputs"]
        if not isinstance(columns, dict):
            columns = dict.fromkeys(specs if len(specs) == 1 else ["a value with no name"], columns)
        if columns.keys() != specs.keys():
            lacking = ", ".join(sorted(specs.keys() - columns.keys()))
            problem = f"the request lacks {lacking}" if lacking else f"got {', '.join(sorted(columns)):.200}"
            raise InputError(f"{signature} takes {', '.join(sorted(specs))}; {problem}")
        tensors = {name: _tensor(name, columns[name], spec) for name, spec in specs.items()}
        videos = _videos(tensors, model)
        require_size(len(videos), len(videos) * max(map(len, videos)))
        for predictor in model.predictors:
            predictor.check_request(tensors)
        return cls(signature, by_rows, tensors, videos)

    @property
    def batch_key(self) -> Hashable:
        """A task limits the size of each request to a signature of its own, so such a request runs alone."""
        shapes = tuple(each.shape[1:] for each in self.tensors.values())
        return (self.signature, shapes) if self.signature in (RECORDS, TENSORS) else object()

    def answer(self, outputs: Tensors) -> dict[str, Any]:
        columns = {name: _listed(values) for name, values in outputs.items()}
        if len(columns) == 1:
            return {"predictions" if self.by_rows else "outputs": next(iter(columns.values()))}
        if not self.by_rows:
            return {"outputs": columns}
        return {"predictions": [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]}


def predict_together(served: Served, requests: list[PredictRequest]) -> list[Tensors]:
    model, first = served.model, requests[0]
    joined = {name: np.concatenate([each.tensors[name] for each in requests]) for name in first.tensors}
    try:
        outputs = model.export.run(first.signature, joined)
    except tf.errors.InvalidArgumentError as error:
        raise InputError(f"The model cannot take this request: {error.message.strip()[-500:]}") from None
    if not all(np.isfinite(each).all() for each in outputs.values() if each.dtype.kind == "f"):
        raise InputError("The model's outputs for this request are not finite: its values are far too large")
    if first.signature not in (RECORDS, TENSORS):
        return [outputs]
    served.drift.see((frames for each in requests for frames in each.videos), model.main.tags(outputs))
    edges = pairwise(accumulate((len(each.videos) for each in requests), initial=0))
    return [{name: values[start:end] for name, values in outputs.items()} for start, end in edges]


def _columns(instances: object) -> object:
    if not isinstance(instances, list) or not instances:
        raise InputError("instances: expected a list with at least one")
    if not isinstance(first := instances[0], dict) or first.keys() == {"b64"}:
        return instances
    if not all(isinstance(each, dict) and each.keys() == first.keys() for each in instances):
        raise InputError("instances: expected the same inputs in each")
    return {name: [each[name] for each in instances] for name in first}


def _tensor(name: str, values: Any, spec: Any) -> np.ndarray:
    dtype, shape = np.dtype(spec.dtype.as_numpy_dtype), spec.shape.as_list()
    try:
        if not isinstance(values, list):
            raise ValueError("it is not a list")
        if dtype.kind == "O":
            given = np.array(list(map(_string, values)), object)
        elif (given := np.array(values, np.float64 if dtype.kind == "f" else None)).dtype.kind not in "fiub":
            raise ValueError("some are not numbers")
        if (
            given.ndim != len(shape)
            or not given.size
            or any(a not in (None, b) for a, b in zip(shape, given.shape, strict=True))
        ):
            raise ValueError(f"its shape is {list(given.shape)}")
        with np.errstate(all="ignore"):
            tensor = given.astype(dtype)
        if dtype.kind in "iu" and (tensor != given).any():
            raise ValueError("some are out of range, or not whole")
    except (ValueError, TypeError, OverflowError) as error:
        sizes = ", ".join(str(size or "any") for size in shape)
        raise InputError(f"{name}: expected {spec.dtype.name} of shape [{sizes}], but {error!s:.200}") from None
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
    """Checks what the graph would pad, clip or pass over in silence."""
    if (records := tensors.get("example_bytes")) is not None:
        videos = []
        for number, record in enumerate(records, 1):
            try:
                videos.append(model.reader.of_record(record).frames)
            except BadRecord as fault:
                raise InputError(f"Record {number}: {fault.detail}") from None
        return videos
    names = [name for name in model.export.inputs(TENSORS) if name in tensors]
    if len(counts := {len(tensors[name]) for name in names}) > 1:
        raise InputError(f"{', '.join(sorted(names))}: expected as many of each")
    if (frames := tensors.get("frames")) is None:
        return list(np.zeros((counts.pop(), 1, 0), np.float32))
    if not np.isfinite(frames).all():
        raise InputError("frames: expected finite values")
    if not 1 <= tensors["lengths"].min() <= tensors["lengths"].max() <= frames.shape[1]:
        raise InputError(f"lengths: expected each to be from 1 to {frames.shape[1]}, the frames that were given")
    return [video[:length] for video, length in zip(frames, tensors["lengths"], strict=True)]


def _listed(values: np.ndarray) -> list[Any]:
    return [each.decode(errors="backslashreplace") for each in values] if values.dtype == object else values.tolist()
