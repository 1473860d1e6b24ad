"""Both engines, as real processes on loopback."""

import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from benchmarks.fields import with_side_fields
from filmgate.base.errors import Failure, InputError
from filmgate.components.evaluate.stage import evaluate
from filmgate.components.train.launch import relaunch, run_workers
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


def stored_job(project, folder, model=None, **settings):
    job = project.job(train=settings, model=model or {}).model_copy(update={"folder": str(folder)})
    job.create(job.path("job.json"))
    return job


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


JOBS_IN_TURN = """
import os, sys
from filmgate.components.train.worker import Job
from filmgate.hardware.cluster import Cluster

jobs = [Job.read(uri) for uri in sys.argv[1:]]
os.environ["KERAS_BACKEND"] = jobs[0].config.backend
if jobs[0].config.backend == "jax":
    sys.modules["tensorflow"] = None
from filmgate.components.train.engines import start_engine
from filmgate.components.train.trainer import Trainer

engine = start_engine(jobs[0].config, Cluster.from_environment())
for job in jobs:
    Trainer(job, engine).run()
"""


@pytest.fixture(scope="module", params=[("tensorflow", 1), ("jax", 0)], ids=ENGINES)
def two_workers(request, project, tmp_path_factory):
    """Three trainings on two workers. In the last, one worker is killed, and the launcher starts both again.

    Starting a process costs more than these trainings do, so the launcher's first two processes run all three in turn.
    """
    backend, victim = request.param
    folder = tmp_path_factory.mktemp(backend)
    uneven = stored_job(project, folder / "uneven", backend=backend, workers=2, histograms=True)
    # The two workers share one part, and every step draws random numbers.
    settings = {"backend": backend, "workers": 2, "max_files": 1, "batch_size": 8, "epochs": 6, "mixup": 0.4}
    model = {"dropout": 0.2, "sampling": "random", "frames": 4}
    unbroken = stored_job(project, folder / "unbroken", model, **settings)
    broken = stored_job(project, folder / "broken", model, **settings)
    processes, popen = [], subprocess.Popen

    def start(command, **options):
        if len(processes) < 2:
            uris = [job.path("job.json") for job in (unbroken, uneven, broken)]
            command = [sys.executable, "-P", "-c", JOBS_IN_TURN, *uris]
        processes.append(popen(command, stderr=log, **options))
        return processes[-1]

    with (
        (folder / "log").open("a") as log,
        mock.patch.object(subprocess, "Popen", start),
        mock.patch.object(relaunch, "warn") as warn,
        ThreadPoolExecutor(1) as pool,
    ):
        training = pool.submit(run_workers, broken.path("job.json"), 2)
        while not (any(Path(broken.folder).glob("checkpoints/*/step-*.npz")) or training.done()):
            time.sleep(0.005)
        processes[victim].kill()
        error = training.exception()
    said = (folder / "log").read_text()
    assert error is None, said
    warnings = [call.args[0] for call in warn.call_args_list]
    return SimpleNamespace(
        uneven=uneven,
        unbroken=unbroken,
        broken=broken,
        victim=victim,
        processes=processes,
        warnings=warnings,
        said=said,
    )


def test_two_workers_on_three_uneven_parts_end_with_the_weights_of_one(two_workers, one_worker):
    job = two_workers.uneven
    assert_same_training(job, one_worker, 1e-4)
    assert len(list(Path(job.path("tensorboard")).iterdir())) == len(list(Path(job.folder).glob("*.keras"))) == 1


def test_a_killed_worker_is_started_again_and_the_weights_are_the_same(two_workers):
    assert [worker.returncode for worker in two_workers.processes[2:]] == [0, 0]
    (warning,) = two_workers.warnings
    assert f"worker {two_workers.victim} was killed by signal 9" in warning
    assert "resuming from step" in two_workers.said
    assert_same_training(two_workers.broken, two_workers.unbroken, 0)


def test_jax_on_two_devices_agrees_and_imports_no_tensorflow(project, tmp_path, one_worker):
    made = stored_job(project, tmp_path, backend="jax", profile_steps=[2, 3])
    heavy = "'tensorflow', 'apache_beam', 'kfp', 'google.cloud.storage', 'google.api_core', 'google.auth'"
    code = "{work}\nimport jax\nassert jax.device_count() == 2\n" + f"assert not any(map(sys.modules.get, [{heavy}]))"
    python(code, made, XLA_FLAGS="--xla_force_host_platform_device_count=2")
    assert_same_training(made, one_worker, 1e-4)
    assert list(Path(made.path("tensorboard")).glob("*/plugins/profile/*/*.xplane.pb"))


def test_tensorflow_on_two_devices_agrees(project, tmp_path, one_worker, capfd):
    made = stored_job(project, tmp_path)
    split = "tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)"
    python(
        f"import tensorflow as tf\ncpu, = tf.config.list_physical_devices('CPU')\n{split}\n{{work}}",
        made,
        CUDA_VISIBLE_DEVICES="",
    )
    assert "2 CPUs" in capfd.readouterr().err
    assert_same_training(made, one_worker, 1e-4)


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
    code = f"""import threading
from filmgate.components.train.watchdog import Watchdog
(dog := Watchdog({limits})).start(3); {then}
threading.Event().wait()"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)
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
