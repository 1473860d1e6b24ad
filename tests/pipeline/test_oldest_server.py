"""The compiled pipeline against the protos of the oldest KFP server, which refuses any field that it does not know."""

import ast

import pytest
import yaml
from google.protobuf import descriptor_pool, duration_pb2, message_factory, struct_pb2
from google.protobuf.any_pb2 import DESCRIPTOR as ANY
from google.protobuf.json_format import ParseDict, ParseError
from google.rpc import status_pb2

from filmgate.config import ClusterConfig
from filmgate.hardware.placement import STEPS_WITH_HARDWARE, Placement
from filmgate.pipeline.graph import compile_to_yaml
from filmgate.pipeline.kubeflow import OLDEST_SERVER
from tests.kit import ROOT
from tests.pipeline.test_submit import HARDWARE

PACKAGES = ROOT / ".venv" / "oldest-kfp"


@pytest.fixture(scope="module")
def parse():
    """The old modules cannot be imported beside today's, so their descriptors go into a pool of their own."""
    if not PACKAGES.is_dir():
        pytest.skip("`make test` installs the old protos")
    assert (PACKAGES / "kfp_kubernetes-{}.{}.0.dist-info".format(*OLDEST_SERVER)).is_dir()
    pool = descriptor_pool.DescriptorPool()
    for file in (ANY, duration_pb2.DESCRIPTOR, struct_pb2.DESCRIPTOR, status_pb2.DESCRIPTOR):
        pool.AddSerializedFile(file.serialized_pb)
    for name in ("pipeline_spec/pipeline_spec_pb2.py", "kubernetes/kubernetes_executor_config_pb2.py"):
        nodes = ast.walk(ast.parse((PACKAGES / "kfp" / name).read_text()))
        pool.AddSerializedFile(
            next(x.args[0].value for x in nodes if isinstance(x, ast.Call) and "AddSerializedFile" in ast.dump(x.func))
        )
    return lambda value, name: ParseDict(value, message_factory.GetMessageClass(pool.FindMessageTypeByName(name))())


@pytest.mark.parametrize("delegates", [False, True])
def test_the_oldest_server_knows_every_field(parse, delegates):
    cluster = ClusterConfig(webhook_secret="hook", **dict.fromkeys(STEPS_WITH_HARDWARE, HARDWARE))
    spec, platforms = yaml.safe_load_all(compile_to_yaml(Placement(cluster=cluster, delegates=delegates)))
    parse(spec, "ml_pipelines.PipelineSpec")
    parse(spec["deploymentSpec"], "ml_pipelines.PipelineDeploymentConfig")
    parse(platforms, "ml_pipelines.PlatformSpec")
    pods = platforms["platforms"]["kubernetes"]["deploymentSpec"]["executors"]
    parsed = {name: parse(pod, "kfp_kubernetes.KubernetesExecutorConfig") for name, pod in pods.items()}
    assert parsed["exec-notify"].secret_as_env[0].secret_name == "hook"


def test_it_would_refuse_what_kfp_writes_for_a_secret_by_default(parse):
    with pytest.raises(ParseError, match="optional"):
        parse({"secretAsEnv": [{"secretName": "hook", "optional": False}]}, "kfp_kubernetes.KubernetesExecutorConfig")
