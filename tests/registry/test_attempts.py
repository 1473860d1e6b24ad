"""The risk of a false push, over many attempts; and the version from which losses are measured."""

import pytest

from filmgate.registry import Registry, decisions
from filmgate.registry.attempts import Attempts, next_attempt
from filmgate.registry.pruning import prune
from filmgate.registry.versions import better_versions
from tests.kit import cli
from tests.registry.fakes import candidate, card, judged


@pytest.mark.parametrize(
    ("groups", "risks"),
    [(4, [0, 0, 0]), (5, [1 / 32, 0, 0]), (6, [2 / 64, 1 / 64, 0]), (256, [0.032, 0.004, 0.004 / 3])],
)
def test_most_of_the_risk_goes_to_the_first_attempt_and_it_never_runs_out(groups, risks):
    attempts = []
    for _ in range(1000):
        attempts.append(next_attempt(attempts, groups))
    assert [attempt.risk for attempt in attempts[:3]] == pytest.approx(risks)
    assert sum(attempt.risk for attempt in attempts) < 0.05
    assert next_attempt(attempts, attempts[-1].groups_needed).risk > 0


def test_gate_nights_leaves_more_for_later_attempts():
    attempts = []
    for _ in range(3):
        attempts.append(next_attempt(attempts, 256, nights=10))
    assert [attempt.risk for attempt in attempts] == pytest.approx([0.005] * 3)


@pytest.mark.parametrize("hold", [True, False])
def test_a_rollback_holds_unless_it_is_told_not_to(tmp_path, hold):
    workdir, registry = str(tmp_path), Registry(str(tmp_path / "registry"))
    for weights, gain in enumerate([None, 0.1]):
        judged(workdir, registry.location, candidate(workdir, weights), str(weights), gain=gain)()
    cli("registry", "rollback", "--registry", registry.location, *([] if hold else ["--no-hold"]))
    assert (len(registry.versions()), bool(registry.hold())) == (3, hold)


def test_only_a_new_attempt_that_could_pass_is_counted(tmp_path):
    attempts = Attempts(Registry(str(tmp_path)), card(identity=["weights"]))
    assert (attempts.spend("too few", 4).risk, attempts.peek("held", 30).number, attempts.made()) == (0, 1, [])
    assert [attempts.spend(key, 30).number for key in "abab"] == [1, 2, 1, 2]
    retagged = card(fingerprint="1" * 20, identity=["weights"])
    assert Attempts(Registry(str(tmp_path)), retagged).spend("c", 30).number == 3
    assert Attempts(Registry(str(tmp_path)), card(identity=["others"])).spend("c", 30).number == 1


def test_the_best_version_outlasts_pruning_until_a_person_promotes(tmp_path):
    workdir, registry = str(tmp_path), Registry(str(tmp_path / "registry"))
    for weights, gain in enumerate([None, 0.1, -0.02, -0.02, 0.01]):
        judged(workdir, registry.location, candidate(workdir, weights), str(weights), gain=gain)()
    assert [version.number for version in better_versions(registry.versions())] == [2, 3]
    prune(registry, keep=1)
    assert registry.published() == [2, 4, 5]
    decisions.roll_back(registry, None, "test")
    assert [version.number for version in better_versions(registry.versions())] == [2, 3]
    decisions.promote(registry, candidate(workdir, 9).folder, "test")
    assert better_versions(registry.versions()) == []
