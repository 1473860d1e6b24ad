"""The pipeline: one graph, for a laptop and for a cluster."""

import tempfile
from pathlib import Path

from kfp import compiler, dsl
from kfp.dsl.graph_component import GraphComponent

from components.evaluate.component import evaluate
from components.preprocess.component import preprocess
from components.push.component import push
from components.snapshot.component import snapshot
from components.train.component import train
from filmgate.config.cluster import ClusterConfig, Resources

DEFAULT_IMAGE = "filmgate:latest"


def build_pipeline(cluster: ClusterConfig, default_image: str = DEFAULT_IMAGE) -> GraphComponent:
    @dsl.pipeline(name="filmgate")
    def filmgate(config: str, workdir: str, overrides: str = "", image: str = default_image) -> dsl.Artifact:
        """Retrains a video classifier, and pushes it if held-out videos show it to be better.

        Args:
            config: The URI of a config file, or the YAML itself.
            workdir: Where stages keep their work between runs.
            overrides: Settings such as `train.epochs=5,gate.metric=map`.
            image: The container image of every step.
        """
        start = _step(snapshot(config=config, workdir=workdir, overrides=overrides), image)
        pinned = start.outputs["snapshot"]
        # kfp.local can branch only on a step's unnamed output.
        with dsl.If(start.outputs["Output"] == "changed", name="something-changed"):
            dataset = _step(preprocess(snapshot=pinned), image).output
            training = _step(train(snapshot=pinned, dataset=dataset), image, cluster.train).output
            judged = _step(evaluate(snapshot=pinned, dataset=dataset, training=training), image, cluster.evaluate)
            _step(push(snapshot=pinned, evaluation=judged.outputs["evaluation"]), image)
        return pinned

    return filmgate


def _step(task: dsl.PipelineTask, image: str, resources: Resources | None = None) -> dsl.PipelineTask:
    # KFP's cache ignores the data behind a pattern. Stages skip finished work themselves.
    task.set_caching_options(False).set_container_image(image)
    # Keeps a user's own pipeline.py or components/ from shadowing ours.
    task.set_env_variable("PYTHONSAFEPATH", "1").set_env_variable("KERAS_BACKEND", "tensorflow")
    if resources and resources.gpus:
        task.set_accelerator_type("nvidia.com/gpu").set_accelerator_limit(resources.gpus)
    if resources and resources.memory:
        task.set_memory_request(resources.memory).set_memory_limit(resources.memory)
    return task


def compile_to_yaml(cluster: ClusterConfig, default_image: str = DEFAULT_IMAGE) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "pipeline.yaml")
        compiler.Compiler().compile(build_pipeline(cluster, default_image), str(path))
        return path.read_bytes()
