"""Packing on a distributed runner."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from apache_beam.options.pipeline_options import SetupOptions
from apache_beam.transforms.environments import Environment

from filmgate.components.preprocess.stage import preprocess
from filmgate.runs.beam_runner import beam_pipeline
from filmgate.runs.manifests import with_worker_image
from tests.kit import FRAMES

pytestmark = pytest.mark.slow

JOB_SERVICE = """
import sys
from apache_beam.runners.portability.local_job_service import LocalJobServicer

service = LocalJobServicer(sys.argv[1])
print(service.start_grpc_server(0), flush=True)
sys.stdin.read()
"""


@pytest.fixture
def job_service(tmp_path):
    (staging := tmp_path / "staging").mkdir()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", JOB_SERVICE, staging], **pipes) as service:
        yield f"localhost:{int(service.stdout.readline())}"
        service.kill()


def parts_of(project):
    root = Path(project.workdir, "parts")
    return {path.relative_to(root): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_the_portable_runner_packs_what_one_process_does(project, job_service):
    _, in_process = project.with_data(FRAMES, videos=30, test=30).preprocess()
    parts = parts_of(project)
    shutil.rmtree(project.workdir)
    beam = {"runner": "PortableRunner", "job_endpoint": job_service, "environment_type": "LOOPBACK"}
    portable = preprocess(with_worker_image(project.snapshot(preprocess={"beam": beam}), "mine:1"))
    assert portable == in_process
    assert parts_of(project) == parts


@pytest.mark.parametrize(
    ("image", "beam", "expected"),
    [
        ("host:5000/mine", {"runner": "FlinkRunner"}, "host:5000/mine:latest-beam"),
        ("mine:1@sha256:abc", {"runner": "SparkRunner"}, "mine:1-beam"),
        ("mine:1", {"runner": "FlinkRunner", "sdk_container_image": "theirs:2"}, "theirs:2"),
        ("mine:1", {"runner": "FlinkRunner", "environment_config": "theirs:3"}, "theirs:3"),
    ],
)
def test_workers_run_in_our_image_unless_told_otherwise(project, image, beam, expected):
    snapshot = with_worker_image(project.with_data(videos=1, test=1).snapshot(preprocess={"beam": beam}), image)
    options = beam_pipeline(snapshot.config.preprocess.beam).options
    assert options.view_as(SetupOptions).sdk_location == "container"
    assert Environment.from_options(options).container_image == expected
