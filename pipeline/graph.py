"""The pipeline: one graph, for a laptop and for a cluster."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kfp import compiler, dsl
from kfp.dsl.graph_component import GraphComponent

from filmgate.components.evaluate.component import evaluate
from filmgate.components.extract.component import extract
from filmgate.components.notify.component import notify
from filmgate.components.preprocess.component import preprocess
from filmgate.components.push.component import push
from filmgate.components.snapshot.component import snapshot
from filmgate.components.train.component import train
from filmgate.hardware.placement import Placement
from filmgate.pipeline.tasks import configure

DEFAULT_IMAGE = "filmgate:latest"


def build_pipeline(
    placement: Placement | None, default_image: str = DEFAULT_IMAGE, run: str = dsl.PIPELINE_JOB_ID_PLACEHOLDER
) -> GraphComponent:
    """The pipeline's graph: for a cluster with a placement, and for this machine without one.

    `run` is the id under which the steps keep their journal.
    """

    def filmgate(config: str, workdir: str, overrides: str = "", image: str = default_image) -> None:
        """Retrains a video classifier, and pushes it if held-out videos show it to be better.

        Args:
            config: The URI of a config file, or the YAML itself.
            workdir: Where stages keep their work between runs.
            overrides: Settings such as `train.epochs=5,gate.metric=map`.
            image: The container image of every step.
        """

        # No manifest holds the Beam options, so the steps that run Beam read the config themselves.
        for_beam = {"config": config, "overrides": overrides, "image": image, "run": run}

        def step(task: dsl.PipelineTask) -> dsl.PipelineTask:
            # Only KFP's own back end is known to take a step's image from a parameter.
            on_vertex = placement is not None and placement.target == "vertex"
            return configure(task, default_image if on_vertex else image, placement)

        def retrain(pinned: dsl.Artifact) -> None:
            dataset = step(preprocess(snapshot=pinned, **for_beam)).output
            training = step(train(snapshot=pinned, dataset=dataset, run=run)).output
            judged = step(evaluate(snapshot=pinned, dataset=dataset, training=training, run=run))
            step(push(snapshot=pinned, evaluation=judged.outputs["evaluation"], run=run))

        last = step(notify(config=config, workdir=workdir, overrides=overrides, run=run))
        with dsl.ExitHandler(last, name="retrain"):
            start = step(snapshot(config=config, workdir=workdir, overrides=overrides, run=run))
            # kfp.local can branch only on a step's unnamed output.
            with dsl.If(start.outputs["Output"] == "changed", name="features-changed"):
                retrain(start.outputs["snapshot"])
            with dsl.If(start.outputs["Output"] == "changed videos", name="video-files-changed"):
                extracted = step(extract(snapshot=start.outputs["snapshot"], **for_beam))
                retrain(extracted.output)

    # kfp inspects the whole stack for each setting of a task, which can take seconds. A new thread's stack is short.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(dsl.pipeline, filmgate, name="filmgate").result()


def compile_to_yaml(placement: Placement, default_image: str = DEFAULT_IMAGE) -> bytes:
    """The pipeline for a cluster, as the YAML that KFP and Vertex take."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "pipeline.yaml")
        compiler.Compiler().compile(build_pipeline(placement, default_image), str(path))
        return path.read_bytes()
