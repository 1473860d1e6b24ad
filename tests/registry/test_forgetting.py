"""What becomes of the models that have seen a forgotten video."""

import pytest

from filmgate.base.errors import Failure
from filmgate.registry import Registry
from filmgate.registry.forgetting import erase_models, models_that_saw
from filmgate.registry.forgotten import record_forgotten
from filmgate.registry.pruning import prune
from tests.kit import cli
from tests.registry.fakes import candidate, judged


@pytest.fixture
def registry(tmp_path):
    """Version N has seen the video whose hash is N."""
    registry = Registry(str(tmp_path / "registry"))
    for weights in (1, 2, 3):
        pushing(registry, tmp_path, weights)()
    return registry


def pushing(registry, tmp_path, weights):
    return judged(str(tmp_path), registry.location, candidate(str(tmp_path), weights), str(weights))


def forget(registry, *hashes):
    record_forgotten(registry.location, hashes)
    return erase_models(registry, hashes)


def says(registry, *arguments):
    return cli("registry", *arguments, "--registry", registry.location, "--json").json


def test_an_earlier_model_goes_at_once_and_never_comes_back(registry, tmp_path):
    model = registry.version(2).model
    assert models_that_saw(registry, [2, 2**63 + 5]) == [model]
    assert forget(registry, 2, 2**63 + 5) == [2]
    assert says(registry, "verify", "--repair")["whole"]
    assert (registry.model(model).exists, registry.published(), says(registry, "list")["erased"]) == (
        False,
        [1, 3],
        [2],
    )
    for command in (["registry", "list"], ["status"]):
        assert "version 2 was erased" in cli(*command, "--registry", registry.location).stdout

    assert "forgotten" in says(registry, "rollback", "--to", 2)["error"]
    for name in (model, candidate(str(tmp_path), 2).folder, candidate(str(tmp_path), 2, variant=1).folder):
        assert "forgotten" in says(registry, "promote", "--model", name, "--reason", "x")["error"]
    assert "forgotten" in pushing(registry, tmp_path, 2)().verdict.reason
    assert says(registry, "rollback")["model"] == registry.version(1).model


def test_the_champion_goes_as_soon_as_it_is_replaced(registry, tmp_path, capsys):
    assert forget(registry, 3) == []
    assert "The champion has seen a forgotten" in cli("registry", "list", "--registry", registry.location).stdout
    pushing(registry, tmp_path, 4)()
    assert "version 3 was erased" in capsys.readouterr().err
    assert (registry.published(), models_that_saw(registry, [3])) == ([1, 2, 4], [])


def test_a_pruned_model_is_not_restored_from_the_work_folder(registry):
    prune(registry, keep=1)
    forget(registry, 1)
    assert "forgotten" in says(registry, "rollback", "--to", 1)["error"]
    assert (registry.numbers(), models_that_saw(registry, [1]), registry.hold()) == ([1, 2, 3], [], None)


def test_a_run_that_was_under_way_records_nothing(registry, tmp_path):
    push = pushing(registry, tmp_path, 4)
    forget(registry, 4)
    with pytest.raises(Failure, match="forgotten while this run was under way"):
        push()
    assert (registry.numbers(), registry.outcome("4")) == ([1, 2, 3], None)
