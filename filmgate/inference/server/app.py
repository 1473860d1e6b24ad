"""The routes."""

import gc
import re
import socket
import threading
from functools import partial
from importlib.resources import files
from typing import Any

import uvicorn
from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic_core import to_json
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException

from filmgate import storage
from filmgate.base.console import libraries_silenced, say
from filmgate.base.errors import InputError
from filmgate.config import LABELS
from filmgate.inference.server.access import Access
from filmgate.inference.server.batching import Batcher
from filmgate.inference.server.following import Follower, Served
from filmgate.inference.server.guard import Guard, error_response
from filmgate.inference.server.lanes import Lanes
from filmgate.inference.server.limits import MOST_FILES, Limits, Refused
from filmgate.inference.server.metadata import model_metadata
from filmgate.inference.server.monitoring import Monitor
from filmgate.inference.server.tf_serving import PredictRequest, predict_together
from filmgate.inference.server.uploads import read_uploads, tag_together
from filmgate.tasks import title

MODEL = "/v1/models/filmgate"
QUICK_BYTES = 64 << 10
"""A request this small is parsed where it arrives, since a thread would cost more than it saves."""
_PAGE_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src {}; connect-src 'self'; media-src blob:"
)


def make_app(follower: Follower, limits: Limits, access: Access) -> FastAPI:
    app, monitor = FastAPI(openapi_url=None), Monitor(follower)  # FastAPI's own pages load outside assets
    routes = _Routes(follower, limits, monitor)
    app.add_middleware(Guard, limits, access, monitor)
    app.add_exception_handler(HTTPException, _http_error)
    # Plain routes: these read their own bodies, and FastAPI's injection would cost more than the model does.
    table: list[tuple[str, str, Any]] = [
        ("POST", f"{MODEL}:predict", routes.predict),
        ("POST", "/tag", routes.tag),
        ("POST", f"{MODEL}/versions/{{version}}:predict", routes.predict),
        ("GET", MODEL, routes.status),
        ("GET", f"{MODEL}/versions/{{version}}", routes.status),
        ("GET", f"{MODEL}/metadata", routes.metadata),
        ("GET", f"{MODEL}/versions/{{version}}/metadata", routes.metadata),
        ("GET", "/healthz", routes.healthz),
        ("GET", "/metrics", routes.metrics),
        ("GET", "/", routes.page),
        ("GET", "/model", routes.model),
        ("GET", "/report", routes.report),
        ("GET", "/{key}/{table}.csv", routes.table),
    ]
    for method, path, route in table:
        app.router.add_route(path, route, [method])
    return app


def serve(location: str, listener: socket.socket, limits: Limits, access: Access, poll_seconds: float) -> None:
    gc.freeze()  # so that collecting an old model does not stop the world for the libraries' objects
    with libraries_silenced():
        follower = Follower(location)
    stopped = threading.Event()
    threading.Thread(target=follower.follow, args=(poll_seconds, stopped), name="follow", daemon=True).start()
    listener.listen()
    host, port = listener.getsockname()[:2]
    say(f"Serving {follower.served.model!r} at http://{f'[{host}]' if ':' in host else host}:{port}/")
    config = uvicorn.Config(make_app(follower, limits, access), log_level="warning", access_log=False, ws="none")
    try:
        uvicorn.Server(config).run([listener])
    finally:
        stopped.set()


async def _http_error(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return error_response(error.status_code, error.detail)


def _json(served: Served, content: object) -> Response:
    return Response(to_json(content), 200, {"Model-Version": str(served.model.version or 0)}, "application/json")


def _html(page: bytes, scripts: str) -> Response:
    return Response(page, 200, {"Content-Security-Policy": _PAGE_POLICY.format(scripts)}, "text/html")


class _Routes:
    def __init__(self, follower: Follower, limits: Limits, monitor: Monitor) -> None:
        self._follower, self._limits, self._monitor = follower, limits, monitor
        self._batcher = Batcher(monitor.batches.observe)
        self._lanes = Lanes()

    async def predict(self, request: Request) -> Response:
        body, served = await request.body(), self._asked_for(request)
        if len(body) <= QUICK_BYTES:
            parsed = PredictRequest.parse(body, served.model)
        else:
            parsed = await self._lanes.run(lambda _: PredictRequest.parse(body, served.model))
        key, sizes = (served, parsed.batch_key), (len(parsed.videos), max(map(len, parsed.videos)))
        outputs = await self._batcher.submit(key, partial(predict_together, served), parsed, *sizes)
        return _json(served, parsed.answer(outputs))

    async def tag(self, request: Request) -> Response:
        top_k, timed = _tag_options(request)
        async with request.form(max_files=MOST_FILES) as form:
            served, uploads = self._follower.served, [x for x in form.getlist("file") if isinstance(x, UploadFile)]
            if not uploads:
                raise InputError("Expected a multipart upload named `file`, as from curl -F file=@clip.mp4")
            declared, named = served.model.stored.card.fields.inputs, [(x.filename or "", x.file) for x in uploads]
            inputs = {name: value for name in declared if isinstance(value := form.get(name), str)}
            quick = all((x.size or 0) <= QUICK_BYTES and (x.filename or "").endswith(".tfrecord") for x in uploads)
            work = partial(read_uploads, served.model.reader, named, inputs, self._limits.upload_bytes)
            videos = work(lambda frames: None) if quick else await self._lanes.run(work)
        sizes = len(videos), max(len(video.frames) for video in videos)
        tagged = await self._batcher.submit(
            (served, top_k, timed), partial(tag_together, served, top_k, timed), videos, *sizes
        )
        return _json(served, {"version": served.model.version, "videos": tagged})

    async def status(self, request: Request) -> Response:
        served = self._asked_for(request)
        state = {"state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
        return _json(served, {"model_version_status": [{"version": str(served.model.version or 0), **state}]})

    async def metadata(self, request: Request) -> Response:
        served = self._asked_for(request)
        return _json(served, model_metadata(served.model))

    async def healthz(self, request: Request) -> Response:
        return Response(b'{"status":"ok"}', media_type="application/json")

    def metrics(self, request: Request) -> Response:
        return Response(self._monitor.text(), media_type=CONTENT_TYPE_LATEST)

    def page(self, request: Request) -> Response:
        return _html(files(__package__).joinpath("page.html").read_bytes(), "'unsafe-inline'")

    async def model(self, request: Request) -> Response:
        served = self._follower.served
        model, card, version = served.model, served.model.stored.card, served.version
        facts = {
            "version": model.version,
            "since": version and version.created,
            "metrics": {title(name): value for name, value in version.metrics.items()} if version else {},
            "classes": model.classes,
            "inputs": list(card.fields.inputs),
            "reads": "video files" if card.extraction else str(card.layout),
            "timed": card.layout.kind == "frame" and LABELS in card.fields.outputs,
            "report": served.report is not None,
        }
        return _json(served, facts)

    def report(self, request: Request) -> Response:
        key = self._follower.served.report
        if not (key and storage.exists(uri := self._follower.registry.report(key))):
            raise Refused(404, "This model has no report here.")
        return _html(storage.read_bytes(uri), "'none'")

    def table(self, request: Request) -> Response:
        """The report links to these. The request's words only choose among the files that the registry lists."""
        key, wanted = self._follower.served.report, f"{request.path_params['table']}.csv"
        folder = self._follower.registry.tables(key) if key and key == request.path_params["key"] else None
        if not (folder and wanted in storage.names(folder)):
            raise Refused(404, "The report of the model in service has no such table.")
        return Response(storage.read_bytes(storage.join(folder, wanted)), media_type="text/csv")

    def _asked_for(self, request: Request) -> Served:
        served = self._follower.served
        if request.path_params.get("version", number := str(served.model.version or 0)) != number:
            raise Refused(404, f"The version in service is {number}.")
        return served


def _tag_options(request: Request) -> tuple[int | None, bool]:
    top_k, timed = request.query_params.get("top_k"), request.query_params.get("timed", "false").lower()
    if top_k is not None and not re.fullmatch("[1-9][0-9]{0,5}", top_k):
        raise InputError(f"top_k: expected a whole number from 1; got {top_k!r:.40}")
    if timed not in ("true", "false", "1", "0"):
        raise InputError(f"timed: expected true or false; got {timed!r:.40}")
    return int(top_k) if top_k else None, timed in ("true", "1")
