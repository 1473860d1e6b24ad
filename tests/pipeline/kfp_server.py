"""A stand-in for the Kubeflow Pipelines server, which checks each request with KFP's own models and protos."""

import json
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import kfp_server_api
from google.protobuf.json_format import ParseDict, ParseError
from kfp.kubernetes.kubernetes_executor_config_pb2 import KubernetesExecutorConfig
from kfp.pipeline_spec.pipeline_spec_pb2 import ParameterType, PipelineDeploymentConfig, PipelineSpec, PlatformSpec

KINDS = {
    "experiments": ("V2beta1Experiment", "experiment_id"),
    "runs": ("V2beta1Run", "run_id"),
    "recurringruns": ("V2beta1RecurringRun", "recurring_run_id"),
}


class KfpServer(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.stored = {kind: {} for kind in KINDS}
        self.states = iter(["SUCCEEDED"])
        """What each look at a run finds. A number is an HTTP status instead."""
        self.token = None
        self.health = {"multi_user": False, "tag_name": "2.14.0"}

    def all(self, kind):
        return list(self.stored[kind].values())


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def _serve(self):
        url = urlsplit(self.path)
        kind, _, identifier = url.path.removeprefix("/apis/v2beta1/").partition("/")
        query = {key: value for key, (value,) in parse_qs(url.query).items()}
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            status, answer = self._decide(kind, identifier, query, body)
        except (AssertionError, ParseError, KeyError) as error:
            status, answer = 400, {"message": repr(error)}
        data = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", len(data))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_DELETE = _serve

    def _decide(self, kind, identifier, query, body):
        if kind == "healthz":
            return 200, self.server.health
        if self.server.token and self.headers["Authorization"] != f"Bearer {self.server.token}":
            return 401, {"message": "who is there?"}
        stored, (model, id_key) = self.server.stored[kind], KINDS[kind]
        if self.command == "POST":
            request = json.loads(body)
            _check_model(request, model)
            if kind != "experiments":
                _check_run(request, self.server.stored["experiments"])
            created = request | {id_key: str(uuid.uuid4()), "created_at": "2030-01-01T00:00:00Z"}
            stored[created[id_key]] = created
            return 200, created
        if self.command == "DELETE":
            del stored[identifier]
            return 200, {}
        if identifier and kind == "runs":
            state = next(self.server.states)
            return (state, {}) if isinstance(state, int) else (200, stored[identifier] | {"state": state})
        if identifier:
            return 200, stored[identifier]
        wanted = {
            each["key"]: each["stringValue"] for each in json.loads(query.get("filter", "{}")).get("predicates", [])
        }
        wanted |= {key: query[key] for key in query.keys() & {"experiment_id"}}
        found = [each for each in stored.values() if wanted.items() <= each.items()]
        # One to a page, so that a client that reads only the first is found out.
        at = int(query.get("page_token", 0))
        name = "recurringRuns" if kind == "recurringruns" else kind
        return 200, {name: found[at : at + 1], "next_page_token": str(at + 1) if found[at + 1 :] else ""}


def _check_model(value, name):
    model = getattr(kfp_server_api.models, name, None)
    if hasattr(model, "allowable_values"):
        assert value in model.allowable_values
    elif model:
        types = {model.attribute_map[field]: kind for field, kind in model.openapi_types.items()}
        for key, item in value.items():
            _check_model(item, types[key])
    elif name in ("str", "bool"):
        # 64-bit integers are declared as strings, and the server takes them either way.
        assert type(value) in {"str": (str, int), "bool": (bool,)}[name], (value, name)


def _check_run(request, experiments):
    assert request["experiment_id"] in experiments
    spec = ParseDict(request["pipeline_spec"]["pipeline_spec"], PipelineSpec())
    deployment = ParseDict(request["pipeline_spec"]["pipeline_spec"]["deploymentSpec"], PipelineDeploymentConfig())
    platforms = request["pipeline_spec"]["platform_spec"]
    ParseDict(platforms, PlatformSpec())
    for name, settings in platforms["platforms"]["kubernetes"]["deploymentSpec"]["executors"].items():
        assert name in deployment.executors
        ParseDict(settings, KubernetesExecutorConfig())
    declared, given = spec.root.input_definitions.parameters, request["runtime_config"]["parameters"]
    assert {name for name in declared if not declared[name].is_optional} <= set(given) <= set(declared), given
    for name, value in given.items():
        assert (declared[name].parameter_type, type(value)) == (ParameterType.STRING, str)
    if "trigger" in request:
        assert len(request["trigger"]["cron_schedule"]["cron"].split()) == 6, "seconds come first"
