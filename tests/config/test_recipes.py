import pytest

from filmgate.components.train.defaults import choose_architecture
from filmgate.config import load_config
from filmgate.data.layout import YT8M_FRAME
from tests.kit import ROOT


@pytest.mark.parametrize("path", sorted(ROOT.glob("recipes/*.yaml")), ids=lambda path: path.stem)
def test_a_recipe_loads_and_opens_with_its_command(path):
    config = load_config(str(path))
    assert choose_architecture(config.model, YT8M_FRAME, 3_900_000).type == (config.model.type or "dbof")
    assert f"recipes/{path.name}" in path.read_text().partition("\ndata")[0]
