"""Nothing that the first release offered has gone. Additions are free."""

from pathlib import Path

import pytest
import tensorflow as tf

from docs.config_reference import reference
from filmgate.cli.app import app
from filmgate.components.evaluate.export.signatures import export
from filmgate.metrics import video_metrics
from filmgate.models import load_model
from filmgate.registry.stored_model import StoredModel
from tests.kit import cli
from tests.released import surface

RELEASED = Path(__file__).with_name("surface.txt").read_text().splitlines()


def missing(start, found):
    listed = {line for line in RELEASED if line.startswith(start)}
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
    assert missing("json", surface.answers(released, lambda *arguments: cli(*arguments).stdout)) == []


@pytest.mark.slow
def test_the_signatures_of_a_new_export(released, tmp_path):
    for name in ("dbof-fine-tuned", "values", "events"):
        folder = released / "models" / name
        card, models = StoredModel(str(folder)).card, [load_model(str(x)) for x in sorted(folder.glob("*.keras"))]
        export(tmp_path / name, card.layout, card.records, *models, transform=folder / "transform")
        assert missing(f"export {name}", surface.signatures(name, tf.saved_model.load(str(tmp_path / name)))) == []
