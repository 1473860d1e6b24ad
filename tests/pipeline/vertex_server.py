"""A stand-in for Vertex AI's REST service, which reads each request with the SDK's own protos."""

import json
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

from google.cloud.aiplatform_v1 import PipelineJob, Schedule

PARENT = "projects/films/locations/europe-west4"
KINDS = {"pipelineJobs": PipelineJob, "schedules": Schedule}


class VertexStandIn(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Vertex)
        self.url, self.stored = f"http://127.0.0.1:{self.server_port}", {}
        self.states = iter(())
        """What each look at a run finds. A number is an HTTP status instead."""

    def all(self, kind):
        return [each for each in self.stored.values() if isinstance(each, KINDS[kind])]


class _Vertex(BaseHTTPRequestHandler):
    def do_GET(self):
        status, answer = self._decide(urlsplit(self.path))
        self.send_response_only(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer if status == 200 else {"error": {"message": answer}}).encode())

    do_POST = do_DELETE = do_GET

    def _decide(self, url):
        name, stored = url.path.removeprefix("/v1/"), self.server.stored
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if not name.startswith(f"{PARENT}/"):
            return 403, "Permission denied on the project"
        kind, _, identifier = name.removeprefix(f"{PARENT}/").partition("/")
        if self.command == "POST":
            created = KINDS[kind].from_json(body)
            created.name = f"{name}/{parse_qs(url.query).get('pipelineJobId', [uuid.uuid4().hex])[0]}"
            stored[created.name] = created
            return 200, {"name": created.name}
        if self.command == "DELETE":
            del stored[name]
            return 200, {"done": True}
        if identifier:
            state = next(self.server.states)
            return (state, "unavailable") if isinstance(state, int) else (200, {"state": f"PIPELINE_STATE_{state}"})
        return 200, {kind: [json.loads(KINDS[kind].to_json(each)) for each in self.server.all(kind)]}
