"""On a cluster, the steps that run Beam get its options from the config, since no manifest holds them."""

import os
from unittest import mock

import pytest
import yaml
from kfp import dsl

from filmgate.components.preprocess.component import preprocess
from filmgate.components.snapshot.component import snapshot
from filmgate.config import load_config
from filmgate.experiments.space import with_settings
from tests.kit import ROOT


def test_each_step_that_runs_beam_is_given_the_config():
    spec = next(yaml.safe_load_all((ROOT / "pipeline.yaml").read_text()))
    for step in ("extract", "preprocess", "preprocess-2"):
        assert {"config", "overrides"} <= spec["components"][f"comp-{step}"]["inputDefinitions"]["parameters"].keys()


def test_a_step_runs_beam_with_the_options_of_the_config(project, capsys):
    config = project.with_data(videos=1, test=1).config_file(preprocess={"beam": {"of_the_file": 1}})
    parameters = {"config": config, "overrides": "preprocess.beam.of_an_override=1", "run": "tonight"}
    pinned = dsl.Artifact(uri=str(project.folder / "snapshot"))
    dataset = dsl.Artifact(uri=str(project.folder / "dataset"))
    snapshot.python_func(workdir=project.workdir, snapshot=pinned, **parameters)
    with mock.patch.dict(os.environ), pytest.raises(SystemExit, match="2"):
        preprocess.python_func(snapshot=pinned, image="mine:1", dataset=dataset, **parameters)
    assert "has no option of_an_override, of_the_file" in capsys.readouterr().err


def test_a_tuned_config_keeps_its_private_settings(project):
    private = {
        "webhook": "https://127.0.0.1/hook",
        "preprocess": {"beam": ["--key=1"]},
        "tracking": {"uri": "https://me@127.0.0.1"},
    }
    tuned = with_settings(load_config(project.config_file(**private)), {"train.epochs": 9})
    assert tuned == load_config(project.config_file(**private, train={"epochs": 9}))
