"""What each task of the graph needs around it: its image and, on a cluster, its pod."""

from kfp import dsl, kubernetes

from filmgate.config import GPU, WEBHOOK, Resources
from filmgate.runtime.placement import PLACEMENT, POD_NAME, POD_NAMESPACE, SCRATCH, Placement

# The first keeps a file in the current folder from shadowing a module.
STEP_ENVIRONMENT = {"PYTHONSAFEPATH": "1", "KERAS_BACKEND": "tensorflow"}


def configure(task: dsl.PipelineTask, image: str, placement: Placement | None) -> dsl.PipelineTask:
    # KFP's cache ignores the data behind a pattern. Stages skip finished work themselves.
    task.set_caching_options(False).set_container_image(image)
    for name, value in STEP_ENVIRONMENT.items():
        task.set_env_variable(name, value)
    if placement:
        _place(task, placement)
    return task


def _place(task: dsl.PipelineTask, placement: Placement) -> None:
    cluster = placement.cluster
    # notify fails whenever the run has, so a retry would only repeat its message.
    if cluster.retries and task.name != "notify":
        task.set_retry(cluster.retries, backoff_duration="5s")
    match task.component_spec.name:
        case "snapshot":
            task.set_env_variable(PLACEMENT, placement.model_dump_json())
        case "extract":
            _ask_for(task, cluster.extract)
        case "preprocess":
            _ask_for(task, cluster.preprocess)
        case "train":
            task.set_env_variable(PLACEMENT, placement.model_dump_json())
            kubernetes.use_field_path_as_env(task, POD_NAME, "metadata.name")
            kubernetes.use_field_path_as_env(task, POD_NAMESPACE, "metadata.namespace")
            if not placement.delegates:
                _ask_for(task, cluster.train)
        case "evaluate":
            _ask_for(task, cluster.evaluate)
        case "notify" if cluster.webhook_secret:
            kubernetes.use_secret_as_env(task, cluster.webhook_secret, {"url": WEBHOOK})


def _ask_for(task: dsl.PipelineTask, resources: Resources) -> None:
    if resources.gpus:
        task.set_accelerator_type(GPU).set_accelerator_limit(resources.gpus)
    if resources.cpus:
        task.set_cpu_request(f"{resources.cpus:g}")
    if resources.memory:
        task.set_memory_request(resources.memory).set_memory_limit(resources.memory)
    if resources.disk:
        kubernetes.empty_dir_mount(task, "filmgate-scratch", SCRATCH, size_limit=resources.disk)
        task.set_env_variable("TMPDIR", SCRATCH)
    for label, value in resources.node_selector.items():
        kubernetes.add_node_selector(task, label, value)
    for toleration in resources.tolerated():
        kubernetes.add_toleration(task, **toleration)
