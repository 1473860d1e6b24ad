"""Rollback and promotion, by the command line."""

import shlex
import shutil
from pathlib import Path

import pytest

from filmgate.registry.versions import Registry
from tests.kit import Project, cli

pytestmark = pytest.mark.slow

NIGHTS = [
    {"train": {"epochs": 1, "learning_rate": 0.003}},
    {"train": {"epochs": 8, "learning_rate": 0.02}},
    {"train": {"epochs": 1, "learning_rate": 0.0001}},
]


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("nights")).with_data()
    outcomes = [project.run(**night) for night in NIGHTS]
    assert [outcome.status for outcome in outcomes] == ["pushed", "pushed", "rejected"]
    return project, *outcomes


@pytest.fixture
def registry(history, tmp_path):
    return Registry(str(shutil.copytree(history[0].registry, tmp_path / "registry")))


def decide(registry, *arguments):
    return cli("registry", *arguments, "--registry", registry.location, "--json")


def served(folder):
    return Path(folder, "variables", "variables.data-00000-of-00001").read_bytes()


def test_after_a_rollback_an_unchanged_night_pushes_nothing(history, registry):
    project, weak, strong, _ = history
    # As if the push had been killed just after its commit.
    Path(registry.location, "outcomes", f"{strong.key}.json").unlink()
    assert decide(registry, "rollback", "--reason", "users complain").json["version"] == 3
    champion = registry.champion()
    assert (champion.model, champion.action, champion.reason) == (weak.model, "rollback", "users complain")
    assert champion.metrics == weak.verdict.metrics
    assert served(f"{registry.location}/serving/3") == served(f"{registry.location}/serving/1")
    assert project.snapshot(**NIGHTS[1], registry=registry.location).unchanged
    assert "users complain" in cli("registry", "list", "--registry", registry.location).stdout


def test_a_rejected_candidate_is_promoted_and_rollbacks_go_ever_further_back(history, registry):
    _, weak, strong, rejected = history
    unnamed = decide(registry, "promote", "--reason", "new classes")
    assert (unnamed.status, registry.numbers()) == (2, [1, 2])
    assert rejected.verdict.reason in unnamed.json["error"]
    _, *listed_command = shlex.split(unnamed.json["error"].splitlines()[-1].strip(" `"))
    assert cli(*listed_command, "--json").json["model"] == rejected.model
    assert registry.champion().reason == "new classes"
    assert (registry.champion().action, registry.champion().metrics) == ("promote", rejected.verdict.metrics)
    assert served(f"{registry.location}/serving/3") == served(f"{rejected.candidate}/export")
    assert [decide(registry, "rollback").json["model"] for _ in range(2)] == [strong.model, weak.model]
    assert "no earlier model" in decide(registry, "rollback").json["error"]
    assert decide(registry, "rollback", "--to", 3).json["model"] == rejected.model
    assert decide(registry, "promote", "--model", strong.model, "--reason", "x").json["version"] == 7
    assert decide(registry, "promote", "--model", weak.candidate, "--reason", "x").json["model"] == weak.model


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["rollback", "--to", 2], "is the champion already"),
        (["rollback", "--to", 9], "has no version 9"),
        (["promote", "--reason", " "], "--reason is empty"),
        (["promote", "--reason", "x", "--model", "0" * 20], "knows of no model"),
        (["promote", "--reason", "x", "--model", "absent"], "holds no trained model"),
    ],
)
def test_mistakes_change_nothing(registry, arguments, message):
    answer = decide(registry, *arguments)
    assert (answer.status, registry.numbers()) == (2, [1, 2])
    assert message in answer.json["error"]


def test_a_report_names_no_folder_of_its_project(history, registry):
    project, *_, rejected = history
    page = Path(registry.report(rejected.key)).read_text()
    assert str(project.folder) not in page
    assert "- train/*.tfrecord" in page


def test_an_unsound_export_is_never_promoted(history, registry):
    rejected = history[-1]
    checks = [check.model_copy(update={"outcome": "failed"}) for check in rejected.verdict.checks]
    unsound = rejected.model_copy(update={"verdict": rejected.verdict.model_copy(update={"checks": checks})})
    Path(registry.location, "outcomes", f"{rejected.key}.json").write_bytes(unsound.encode())
    assert "cannot be served" in decide(registry, "promote", "--model", rejected.model, "--reason", "x").json["error"]
