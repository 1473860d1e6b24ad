"""Nothing that the last release offered has gone, but what the changelog gives an upgrade step for."""

from pathlib import Path

import pytest
import tensorflow as tf

from docs.config_reference import reference
from filmgate.cli.app import app
from filmgate.components.evaluate.export.signatures import export
from filmgate.metrics import video_metrics
from filmgate.models import load_model
from filmgate.registry.stored_model import StoredModel
from filmgate.registry.versions import find_model
from tests.kit import cli
from tests.released import surface

RELEASED = Path(__file__).with_name("surface.txt").read_text().splitlines()
REMOVED = (
    "config defaults",
    "config model.loss",
    "config train.class_balance",
    "export records segments ",
    "export clips segments ",
)


def missing(start, found):
    listed = {line for line in RELEASED if line.startswith(start) and not line.startswith(REMOVED)}
    assert listed
    return sorted(listed - set(found))


def test_commands_and_flags():
    assert missing("filmgate", surface.commands(app)) == []


def test_config_keys():
    assert missing("config", surface.config_keys(reference())) == []


def test_functions():
    assert missing("function", surface.functions(video_metrics, load_model)) == []


@pytest.mark.slow
def test_json_keys(released):
    assert missing("json", surface.answers(released / "format2", lambda *arguments: cli(*arguments).stdout)) == []


@pytest.mark.slow
def test_the_signatures_of_a_new_export(released, tmp_path):
    for name in ("records", "clips", "games"):
        folder = Path(find_model(str(released / "format2" / name / "work/registry")).folder)
        card, models = StoredModel(str(folder)).card, [load_model(str(x)) for x in sorted(folder.glob("*.keras"))]
        export(tmp_path / name, card.layout, card.records, *models, transform=folder / "transform")
        assert missing(f"export {name}", surface.signatures(name, tf.saved_model.load(str(tmp_path / name)))) == []
