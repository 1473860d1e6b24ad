"""Both engines, as real processes on loopback."""

import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from benchmarks.fields import with_side_fields
from filmgate.base.errors import Failure, InputError
from filmgate.components.evaluate.stage import evaluate
from filmgate.components.train.launch import run_workers
from filmgate.components.train.stage import train
from filmgate.hardware.cluster import GAVE_UP, Cluster
from filmgate.hardware.placement import PLACEMENT, Placement
from filmgate.runs.manifests import Training
from filmgate.sources.records.encode import write_shard
from tests.kit import FRAMES, Project, trained_weights, work_here
from tests.storage.servers import free_port

pytestmark = pytest.mark.slow

ENGINES = ["tensorflow", "jax"]
# With one batch an epoch and every frame in it, any number of workers sees the same global batches.
SAME_BATCHES = {
    "model": {"type": "dbof", "clusters": 16, "hidden": 16, "frames": 25, "sampling": "run", "dropout": 0},
    "train": {"epochs": 4, "batch_size": 64, "clip_norm": 0.5, "ema": 0.5, "mode": "auto", "learning_rate": 0.01},
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("processes"))
    for name, videos in {"large": 50, "small": 11, "tiny": 3}.items():
        FRAMES.write(project.folder / "train", name, 1, videos)
    FRAMES.write(project.folder / "validate", "validate", 1, 33)
    FRAMES.write(project.folder / "test", "test", 1, 5)
    return project.set(data={"validate": "validate", "test": "test"}, **SAME_BATCHES)


@pytest.fixture
def job(project, tmp_path):
    def make(folder="run", model=None, **settings):
        made = project.job(train=settings, model=model or {}).model_copy(update={"folder": str(tmp_path / folder)})
        made.create(made.path("job.json"))
        return made

    return make


@pytest.fixture(scope="module")
def one_worker(project):
    made = project.job()
    made.create(made.path("job.json"))
    work_here(made.path("job.json"), 1)
    return made


def assert_same_training(found, expected, tolerance):
    for ours, theirs in zip(trained_weights(found), trained_weights(expected), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=tolerance, rtol=0)
    ours, theirs = (Training.read(each.path("manifest.json")).main.history for each in (found, expected))
    assert [each.loss for each in ours] == pytest.approx([each.loss for each in theirs], abs=tolerance)
    assert ours[-1].validation == pytest.approx(theirs[-1].validation, abs=tolerance)


def python(code, job, **environment):
    work = "from filmgate.components.train.worker import main; main(sys.argv[1])"
    command = [sys.executable, "-c", "import sys\n" + code.format(work=work), job.path("job.json")]
    subprocess.run(command, env=os.environ | environment, check=True, timeout=300)


@pytest.mark.parametrize("backend", ENGINES)
def test_two_workers_on_three_uneven_parts_end_with_the_weights_of_one(job, one_worker, backend):
    made = job(backend=backend, workers=2, histograms=True)
    run_workers(made.path("job.json"), 2)
    assert_same_training(made, one_worker, 1e-4)
    assert len(list(Path(made.path("tensorboard")).iterdir())) == len(list(Path(made.folder).glob("*.keras"))) == 1


def test_jax_on_two_devices_agrees_and_imports_no_tensorflow(job, one_worker):
    made = job(backend="jax", profile_steps=[2, 3])
    heavy = "'tensorflow', 'apache_beam', 'kfp', 'google.cloud.storage', 'google.api_core', 'google.auth'"
    code = "{work}\nimport jax\nassert jax.device_count() == 2\n" + f"assert not any(map(sys.modules.get, [{heavy}]))"
    python(code, made, XLA_FLAGS="--xla_force_host_platform_device_count=2")
    assert_same_training(made, one_worker, 1e-4)
    assert list(Path(made.path("tensorboard")).glob("*/plugins/profile/*/*.xplane.pb"))


def test_tensorflow_on_two_devices_agrees(job, one_worker, capfd):
    made = job()
    split = "tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)"
    python(
        f"import tensorflow as tf\ncpu, = tf.config.list_physical_devices('CPU')\n{split}\n{{work}}",
        made,
        CUDA_VISIBLE_DEVICES="",
    )
    assert "2 CPUs" in capfd.readouterr().err
    assert_same_training(made, one_worker, 1e-4)


@pytest.mark.parametrize(("backend", "victim"), [pytest.param("tensorflow", 1, marks=pytest.mark.long), ("jax", 0)])
def test_a_killed_worker_is_started_again_and_the_weights_are_the_same(job, backend, victim, capfd, monkeypatch):
    """Two workers share one part."""
    settings = {"backend": backend, "workers": 2, "max_files": 1, "batch_size": 8, "epochs": 6, "mixup": 0.4}
    model = {"dropout": 0.2, "sampling": "random", "frames": 4}
    unbroken, broken = job("unbroken", model, **settings), job("broken", model, **settings)
    run_workers(unbroken.path("job.json"), 2)

    started, start = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: started.append(start(*a, **k)) or started[-1])
    with ThreadPoolExecutor(1) as pool:
        training = pool.submit(run_workers, broken.path("job.json"), 2)
        while not (list(Path(broken.folder).glob("checkpoints/*/step-*.npz")) or training.done()):
            time.sleep(0.005)
        started[victim].kill()
        training.result()
    said = capfd.readouterr().err
    assert [worker.returncode for worker in started[2:]] == [0, 0]
    assert f"worker {victim} was killed by signal 9" in said
    assert "resuming from step" in said
    assert_same_training(broken, unbroken, 0)


ALONE = """
from filmgate.components.train import engines
from filmgate.config import TrainConfig
from filmgate.hardware.cluster import Cluster

engines.JOIN_MARGIN_SECONDS, engines.Watchdog.start = 0, lambda *_: None
import time; print(time.time(), flush=True)
engines.start_engine(TrainConfig(timeout_seconds=0.1), Cluster.from_environment())
"""


@pytest.mark.long
@pytest.mark.parametrize("backend", ENGINES)
def test_the_back_end_waits_for_late_workers_as_long_as_start_minutes_says(backend):
    """The chief never comes. Left alone, JAX waits five minutes for it, and TensorFlow an hour."""
    settings = {
        "KERAS_BACKEND": backend,
        "TF_CPP_MIN_LOG_LEVEL": "2",
        "TF_CONFIG": Cluster((f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"), 1).tf_config(),
        "KUBERNETES_SERVICE_HOST": "127.0.0.1",
        PLACEMENT: Placement(cluster={"start_minutes": 0.05}).model_dump_json(),
    }
    code = ALONE if backend == "tensorflow" else f"import sys; sys.modules['tensorflow'] = None{ALONE}"
    done = subprocess.run([sys.executable, "-c", code], env=os.environ | settings, capture_output=True, timeout=90)
    assert done.returncode != 0
    assert re.search(b"DEADLINE_EXCEEDED|UNAVAILABLE|UnavailableError|DeadlineExceeded", done.stderr), done.stderr
    assert time.time() - float(done.stdout) > 3


@pytest.mark.parametrize(
    ("limits", "then", "said"),
    [("99, 0.2", "", "waited 0.2 s for the others"), ("0.2, 999", "dog.feed()", "made no progress for 0.2 s")],
)
def test_a_worker_that_waits_too_long_gives_up(limits, then, said):
    # Keras is slow to import, and the watchdog needs none of it.
    code = f"""import sys; sys.modules["keras"] = sys.modules["filmgate.components.train.optimizer"] = mock.Mock()
from filmgate.components.train.engines import *
(dog := Watchdog({limits})).start(3); {then}
threading.Event().wait()"""
    command = [sys.executable, "-c", f"from unittest import mock; {code}"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == GAVE_UP
    assert f"Worker 3 {said}" in done.stderr


def test_the_launcher_passes_on_why_a_worker_failed(tmp_path):
    (tmp_path / "job.json").write_text("{}")
    with pytest.raises(Failure, match=r"job\.json is damaged"):
        run_workers(str(tmp_path / "job.json"), 2)


def test_tf_config(monkeypatch):
    described = '{"cluster": {"worker": ["b:1", "c:1"], "chief": ["a:1"]}, "task": {"type": "worker", "index": 1}}'
    monkeypatch.setenv("TF_CONFIG", described)
    assert Cluster.from_environment() == Cluster(("a:1", "b:1", "c:1"), 2)
    for wrong in (described.replace("chief", "ps"), described.replace("1}", "5}"), "[1"):
        monkeypatch.setenv("TF_CONFIG", wrong)
        with pytest.raises(InputError, match="TF_CONFIG"):
            Cluster.from_environment()


@pytest.mark.long
def test_two_jax_workers_fine_tune_a_model_with_fields_and_lookup_layers(tmp_path):
    project = Project(tmp_path)
    write_shard(tmp_path / "train", with_side_fields(FRAMES.videos("v", 100, rated=True)))
    project.set(
        data={"train": "train"},
        inputs={"region": {"type": "category"}},
        outputs={"labels": {"type": "labels"}, "views": {"type": "numerical"}},
        model={"clusters": 8, "hidden": 16, "frames": 4, "lookup": {"dictionary": 4, "min_weights": 100}},
        train={"backend": "jax", "workers": 2, "segment_epochs": 2, "precision": "bfloat16", "learning_rate": 0.02},
    )
    snapshot, dataset = project.preprocess()
    training = train(snapshot, dataset)
    first, last = training.fine_tuning.history
    assert last.loss < first.loss
    assert {"views/r2", "density"} < training.main.history[-1].validation.keys()
    checks = evaluate(snapshot, dataset, training).verdict.checks
    assert [check.outcome for check in checks if check.rule == "sound"] == ["passed"] * 2
