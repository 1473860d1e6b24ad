"""The whole graph, through `kfp.local`, as users start it."""

import os
import signal
import subprocess
import sys
import time
import tomllib
from functools import partial
from pathlib import Path

import pytest
import yaml

from tests.kit import ROOT, Project, cli, command, shell

pytestmark = pytest.mark.slow


def test_a_run_is_killed_resumed_and_then_unchanged(tmp_path):
    folder = tmp_path / "python3 [día] $HOME"
    folder.mkdir()
    (folder / "pipeline.py").write_text("raise SystemExit('shadowed')")
    (folder / "components.py").write_text("raise SystemExit('shadowed')")
    project = Project(folder).with_data().set(train={"epochs": 30, "backend": "jax"})
    arguments = ("run", "--config", Path(project.config_file()).name, "--workdir", "work", "--json")

    with subprocess.Popen(command(*arguments), cwd=folder, stderr=subprocess.PIPE) as first:
        while not list((folder / "work").glob("training/*/checkpoints/*/step-*.npz")):
            assert first.poll() is None
            time.sleep(0.005)
        first.kill()
        # This returns only when the step and its worker, which share the pipe, have ended too.
        assert b"epoch 30/30" not in first.communicate(timeout=120)[1]

    resumed = shell(*arguments, cwd=folder)
    assert resumed.status == 0, resumed.stderr
    assert "resuming from step" in resumed.stderr
    assert "packing" not in resumed.stderr
    result = resumed.json
    assert (result["status"], result["version"], result["videos"]["test"]) == ("pushed", 1, 300)
    assert result["metrics"]["gap"] > 0.7
    assert f"{result['metrics']['gap']:.4f}" in Path(result["report"]).read_text()

    again = shell(*arguments, cwd=folder, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert again.json == result | {"status": "unchanged"}
    assert "Train" not in again.stderr
    imports = max((folder / "work/logs").iterdir(), key=lambda log: log.stat().st_mtime).read_text()
    assert "filmgate.components.notify.stage" in imports
    assert "| tensorflow" not in imports
    assert "kubernetes.client" not in again.stderr


def test_ctrl_c_stops_every_process_and_the_next_run_resumes(project, tmp_path_factory):
    project.with_data().set(train={"epochs": 30})
    workdir = project.folder / "work"
    arguments = ("run", "--config", project.config_file(), "--workdir", workdir, "--json")
    scratch = tmp_path_factory.mktemp("scratch")

    with subprocess.Popen(
        command(*arguments),
        env=os.environ | {"TMPDIR": str(scratch)},
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=partial(signal.signal, signal.SIGINT, signal.SIG_DFL),  # a background job would inherit SIG_IGN
    ) as first:
        assert any("epoch 3/30" in line for line in first.stderr)
        os.killpg(first.pid, signal.SIGINT)  # as a terminal does
        # This returns only when every process, all of which share the pipe, has ended.
        rest = first.stderr.read()
    assert first.returncode == 130
    assert "epoch 30/30" not in rest
    assert "Traceback" not in rest
    assert not list(scratch.glob("filmgate-*"))

    resumed = shell(*arguments)
    assert "resuming from step" in resumed.stderr
    assert resumed.json["status"] == "pushed"


def test_bad_data_is_status_2_with_no_traceback(project):
    project.with_data()
    (project.folder / "train" / "page.tfrecord").write_text("<html>404</html>")
    answer = shell("run", "--config", project.config_file(), "--workdir", project.workdir, "--json")
    assert answer.status == 2
    assert "page.tfrecord, record 1: expected a TFRecord file" in answer.stderr
    assert "Traceback" not in answer.stderr
    assert answer.json["error"] in answer.stderr
    assert not Path(project.registry).exists()


@pytest.mark.parametrize(
    "arguments", [["--help"], ["run", "--config", "{data: {trian: x}}"], ["registry", "list"], ["check", "x"]]
)
def test_quick_commands_import_nothing_heavy(tmp_path, arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *command(*arguments)[1:]], capture_output=True, text=True, cwd=tmp_path
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"tensorflow", "keras", "apache_beam", "kfp"}


def test_the_committed_pipeline_is_current(tmp_path):
    assert cli("compile", "--output", tmp_path / "pipeline.yaml").status == 0
    assert (tmp_path / "pipeline.yaml").read_text() == (ROOT / "pipeline.yaml").read_text(), "run `make generated`"


def test_hardware_is_compiled_in(project):
    config = project.config_file(cluster={"train": {"gpus": 4, "memory": "64Gi"}})
    cli("compile", "--config", config, "--image", "mine:1", "--output", project.folder / "out.yaml")
    spec = next(yaml.safe_load_all((project.folder / "out.yaml").read_text()))
    parameters = spec["root"]["inputDefinitions"]["parameters"]
    assert {name: each["parameterType"] for name, each in parameters.items()} == dict.fromkeys(
        ["config", "image", "overrides", "workdir"], "STRING"
    )
    assert parameters["image"]["defaultValue"] == "mine:1"
    resources = spec["deploymentSpec"]["executors"]["exec-train"]["container"]["resources"]
    assert (resources["accelerator"]["resourceCount"], resources["resourceMemoryLimit"]) == ("4", "64Gi")


def test_dbof_on_the_real_frame_level_videos(project, real_data):
    frames = str(real_data / "yt8m-frame")
    project.settings = {"data": {"train": frames, "vocabulary": str(real_data / "vocabulary.csv")}}
    outcome = project.run(train={"epochs": 3})
    assert sum(outcome.videos.values()) == 102
    assert not [check for check in outcome.verdict.checks if check.rule == "sound" and check.rejects]
    answer = cli(
        "predict", "--model", outcome.candidate, "--input", frames, "--output", project.folder / "out.csv", "--json"
    )
    assert answer.json["videos"] == 102


def test_the_version():
    assert (
        cli("--version").stdout
        == f"filmgate {tomllib.loads((ROOT / 'pyproject.toml').read_text())['project']['version']}\n"
    )
