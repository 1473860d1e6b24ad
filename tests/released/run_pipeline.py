"""Runs the steps of the release's pipeline.yaml in turn, as KFP's executor calls them. It takes CONFIG WORKDIR."""

import sys
import tempfile
from pathlib import Path

import yaml
from kfp import dsl

SPEC = next(yaml.safe_load_all(Path(__file__).with_name("pipeline.yaml").read_text()))


def step(name, **arguments):
    exec(SPEC["deploymentSpec"]["executors"][f"exec-{name}"]["container"]["command"][-1], scope := {})
    return scope[name](run="tonight", **arguments)


with tempfile.TemporaryDirectory() as folder:
    kinds = dict.fromkeys(("snapshot", "dataset", "training", "evaluation"), dsl.Artifact)
    made = {
        name: kind(uri=f"{folder}/{name}")
        for name, kind in (kinds | {"metrics": dsl.Metrics, "report": dsl.HTML}).items()
    }
    snapshot, dataset, training, evaluation, *_ = made.values()
    parameters = {"config": sys.argv[1], "workdir": sys.argv[2], "overrides": "gate.seed=1"}
    print(step("snapshot", snapshot=snapshot, **parameters))
    step("preprocess", snapshot=snapshot, image="filmgate", dataset=dataset)
    step("train", snapshot=snapshot, dataset=dataset, training=training)
    step("evaluate", **made)
    print(step("push", snapshot=snapshot, evaluation=evaluation))
    step("notify", **parameters)
