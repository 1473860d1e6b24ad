"""From a dataset to trained weights."""

from collections.abc import Callable
from importlib.util import find_spec

from filmgate import storage
from filmgate.components.train.defaults import choose_architecture
from filmgate.components.train.job import Job
from filmgate.components.train.launch.local import run_workers
from filmgate.components.train.warm_start import starting_point
from filmgate.data.fields import Fields
from filmgate.registry.stored_model import WEIGHTS
from filmgate.runtime.cluster import Cluster
from filmgate.runtime.console import say
from filmgate.runtime.errors import Failure, InputError
from filmgate.runtime.manifests import Dataset, Snapshot, Training
from filmgate.runtime.versioned import MANIFEST, fingerprint

VERSION = 1


def make_job(snapshot: Snapshot, dataset: Dataset) -> Job:
    config, joined = snapshot.config.train, Cluster.from_environment()
    if joined.size > 1:
        config = config.model_copy(update={"workers": joined.size})
    architecture = choose_architecture(snapshot.config.network, dataset.layout, dataset.videos["train"])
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
        for phase in (job.folder, job.path("segments")):
            storage.remove(storage.join(phase, "checkpoints"))
    return Training.read(job.path(MANIFEST))
