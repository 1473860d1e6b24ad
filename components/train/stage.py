"""From a dataset to trained weights."""

from collections.abc import Callable
from importlib.util import find_spec

from filmgate import storage
from filmgate.components.train.defaults import choose_architecture
from filmgate.components.train.launch import launcher, run_workers
from filmgate.components.train.warm_start import starting_point
from filmgate.components.train.worker import Job
from filmgate.data import Fields
from filmgate.registry import WEIGHTS
from filmgate.runtime import MANIFEST, Cluster, Failure, InputError, fingerprint, say
from filmgate.runtime.journal import Journal
from filmgate.runtime.manifests import FINE_TUNING, Dataset, Snapshot, Training

VERSION = 1


def step(snapshot_path: str, dataset_path: str, run: str, output: str) -> None:
    snapshot = Snapshot.read(snapshot_path)
    with Journal(snapshot.workdir, run).step("train") as publish:
        publish(train(snapshot, Dataset.read(dataset_path), launcher(run)), output)


def make_job(snapshot: Snapshot, dataset: Dataset) -> Job:
    config, joined = snapshot.config.train, Cluster.from_environment()
    if joined.size > 1:
        config = config.model_copy(update={"workers": joined.size})
    architecture = choose_architecture(snapshot.config.resolved_model, dataset.layout, dataset.videos["train"])
    start = starting_point(snapshot, dataset, architecture)
    parent = start.card.fingerprint if start else None
    # A warm start keeps the champion's transform, which its weights were fitted to.
    summaries = start.card.fields.summaries if start else dataset.summaries
    fields = Fields(inputs=snapshot.config.inputs, outputs=snapshot.config.outputs, summaries=summaries)
    outputs = [(name, each.cache_key()) for name, each in fields.outputs.items()]
    name = fingerprint(
        "training", VERSION, dataset.fingerprint, architecture.cache_key(), outputs, config.cache_key(), parent
    )
    return Job(
        fingerprint=name,
        folder=snapshot.folder("training", name),
        parts=snapshot.parts(dataset.parts, dataset.layout),
        dataset_folder=snapshot.folder("datasets", dataset.fingerprint),
        dataset=dataset,
        architecture=architecture,
        fields=fields,
        config=config,
        initial_weights=start.path(WEIGHTS) if start else None,
        parent=parent,
    )


def train(snapshot: Snapshot, dataset: Dataset, launch: Callable[[str, int], None] = run_workers) -> Training:
    """The workers are processes of their own, so that each imports its engine and nothing else."""
    job = make_job(snapshot, dataset)
    if storage.exists(job.path(MANIFEST)):
        say("Train: already done for this data and these settings")
    else:
        if not find_spec(job.config.backend):
            raise InputError(f"train.backend is {job.config.backend}, which is not installed: add filmgate's extra")
        storage.write_bytes(job.path("job.json"), job.encode())
        try:
            launch(job.path("job.json"), job.config.workers)
        except Failure:
            # Another run may have finished the same training, and cleared its checkpoints away under this one.
            if not storage.exists(job.path(MANIFEST)):
                raise
        for phase in (job.folder, job.path(FINE_TUNING)):
            storage.remove(storage.join(phase, "checkpoints"))
    return Training.read(job.path(MANIFEST))
