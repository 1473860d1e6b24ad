"""The image, the manifests and the documented commands agree with the code that they run."""

import re
import tomllib

import pytest
import yaml
from dask.utils import parse_bytes
from packaging.requirements import Requirement

from filmgate.inference.server.limits import Limits
from tests.kit import ROOT, cli

SIGLIP_PEAK_BYTES = 1.7e9
DASK_SPILL_SHARE = 0.6
"""From this share of its limit on, a worker spills its results to disk, and later pauses."""


def manifest(file, kind):
    documents = yaml.safe_load_all((ROOT / "deploy" / file).read_text())
    return next(document for document in documents if document["kind"] == kind)


def test_kserve_asks_for_the_token():
    [container] = manifest("kserve.yaml", "InferenceService")["spec"]["predictor"]["containers"]
    variables = {variable["name"]: variable for variable in container["env"]}
    assert variables["FILMGATE_SERVE_TOKEN"]["valueFrom"]["secretKeyRef"] == {"name": "filmgate-serve", "key": "token"}


def test_a_serving_pod_waits_before_it_stops_and_has_time_for_its_last_request():
    pod = manifest("serve.yaml", "Deployment")["spec"]["template"]["spec"]
    program, seconds = pod["containers"][0]["lifecycle"]["preStop"]["exec"]["command"]
    assert program == "sleep"
    assert pod["terminationGracePeriodSeconds"] > int(seconds) + Limits.seconds


def test_the_image_has_the_extras_that_a_config_can_ask_a_step_for():
    assert {"dask", "mlflow"} <= set(re.findall(r"--extra (\w+)", (ROOT / "Dockerfile").read_text()))


def test_the_default_pipeline_asks_for_no_gpu_since_the_default_image_has_no_cuda(tmp_path):
    assert "ARG FLAVOUR=cpu" in (ROOT / "Dockerfile").read_text()
    assert cli("compile", "--output", tmp_path / "pipeline.yaml").status == 0
    pipeline = next(yaml.safe_load_all((tmp_path / "pipeline.yaml").read_text()))
    for executor in pipeline["deploymentSpec"]["executors"].values():
        assert "accelerator" not in executor["container"].get("resources", {})


def test_optuna_is_new_enough_for_the_error_that_studies_catch():
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    [optuna] = [Requirement(line) for line in dependencies if line.startswith("optuna")]
    assert list(optuna.specifier.filter(["4.2.1", "4.3.0"])) == ["4.3.0"]


@pytest.mark.parametrize("file", ["docs/scaling.md", "recipes/dask.yaml"])
def test_a_documented_dask_worker_has_room_for_the_default_encoder(file):
    [command] = re.findall(r"dask worker tcp.*", (ROOT / file).read_text())
    limit = re.search(r"--memory-limit (\S+)", command)
    assert limit, "by default a worker of one thread gets only one core's share of the memory"
    assert DASK_SPILL_SHARE * parse_bytes(limit[1]) > SIGLIP_PEAK_BYTES
