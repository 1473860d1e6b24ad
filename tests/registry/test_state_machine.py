"""Any sequence of decisions, faults and kills leaves a registry that can be trusted."""

import itertools
from contextlib import contextmanager, suppress

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from filmgate import storage
from filmgate.base.errors import Failure
from filmgate.registry import EXPORT, Registry, decisions, find_model
from filmgate.registry.attempts import Attempts
from filmgate.registry.forgetting import erase_models, models_that_saw
from filmgate.registry.forgotten import forgotten_hashes, record_forgotten
from filmgate.registry.pruning import prune
from filmgate.registry.publishing import repair
from filmgate.storage import folders, local, objects
from tests.registry.fakes import EXPORT_FILES, candidate, judged

WEIGHTS = st.integers(0, 3)
PUSHES = st.tuples(st.just("push"), WEIGHTS, st.integers(0, 1), st.just(True))
ACTIONS = st.one_of(
    PUSHES,
    st.tuples(st.just("push"), WEIGHTS, st.just(0), st.booleans()),
    st.tuples(st.just("roll_back"), st.none() | st.integers(1, 4)),
    st.tuples(st.just("forget"), WEIGHTS),
    st.tuples(st.just("attempt"), st.integers(0, 5), st.sampled_from([4, 6, 30])),
    st.tuples(st.just("promote"), WEIGHTS),
    st.tuples(st.sampled_from(["hold", "release", "release", "prune"])),
)
WRITES = [
    *((local.Disk, name) for name in ("_draft", "remove")),
    *((objects, name) for name in ("upload", "create", "copy_if_absent", "delete")),
]


class Killed(BaseException):
    pass


@contextmanager
def before_each_write(callback):
    """`callback(n)` runs before the n-th write on either storage, and its own writes are not counted."""
    counter, busy = itertools.count(), []

    def watched(write):
        def wrapped(*arguments):
            if not busy:
                busy.append(True)
                try:
                    callback(next(counter))
                finally:
                    busy.pop()
            return write(*arguments)

        return wrapped

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(folders, "_in_parallel", lambda operation, items: list(map(operation, items)))
        for owner, name in WRITES:
            patch.setattr(owner, name, watched(getattr(owner, name)))
        yield


class Machine(RuleBasedStateMachine):
    def __init__(self, workdir, location):
        super().__init__()
        self.workdir, self.registry, self.keys = workdir, Registry(location), itertools.count()
        self.weights_of = {candidate(workdir, x, y).card.fingerprint: x for x in range(4) for y in range(2)}
        self.history, self.withdrawn, self.held, self.spoilt = [], set(), False, set()
        self.attempts, self.was_killed = {}, False

    def prepare(self, name, *arguments):
        """The action, ready to run. A refusal is one of its proper ends."""
        registry = self.registry
        if name == "push":
            weights, variant, passed = arguments
            model = candidate(self.workdir, weights, variant)
            action = judged(self.workdir, registry.location, model, str(next(self.keys)), passed)
        else:
            action = {
                "roll_back": lambda: decisions.roll_back(registry, arguments[0], "test"),
                "forget": lambda: self.forget(*arguments),
                "attempt": lambda: self.attempt(*arguments),
                "promote": lambda: decisions.promote(registry, candidate(self.workdir, *arguments).folder, "test"),
                "hold": lambda: decisions.hold(registry, "test"),
                "release": lambda: decisions.release(registry),
                "prune": lambda: prune(registry, keep=1),
            }[name]

        def run():
            with suppress(Failure):
                action()

        return run

    def forget(self, video):
        record_forgotten(self.registry.location, [video])
        erase_models(self.registry, [video])

    def attempt(self, candidate, groups):
        champion = self.registry.model(self.registry.champion().model).card
        attempt = Attempts(self.registry, champion).spend(f"{candidate} on {groups}", groups)
        made = self.attempts.setdefault(self.weights_of[champion.fingerprint], {})
        assert made.setdefault(attempt.key, attempt.risk) == attempt.risk, "a rerun spends nothing"

    @initialize()
    def two_pushes(self):
        for weights in range(2):
            self.prepare("push", weights, 0, True)()

    @rule(action=ACTIONS)
    def act(self, action):
        before, held = self.registry.numbers(), self.registry.hold()
        self.prepare(*action)()
        if action[0] == "push":
            pushed = action[3] and not held and action[1] not in self.withdrawn | self.forgotten
            assert len(self.registry.numbers()) == len(before) + pushed
        if action[0] == "roll_back" and self.registry.numbers() != before:
            assert self.registry.hold()
        if held and action[0] != "release":
            assert self.registry.hold()
        if action[0] == "promote" and action[1] in self.forgotten:
            assert self.registry.numbers() == before

    @property
    def forgotten(self):
        return forgotten_hashes(self.registry.location)

    @rule(action=ACTIONS, writes=st.integers(0, 20))
    def kill(self, action, writes):
        def die(number):
            if number >= writes:
                raise Killed

        run, self.was_killed = self.prepare(*action), True
        with suppress(Killed), before_each_write(die):
            run()

    @rule(first=ACTIONS, second=ACTIONS, writes=st.integers(0, 12))
    def two_writers(self, first, second, writes):
        one, other = self.prepare(*first), self.prepare(*second)
        with before_each_write(lambda number: number == writes and other()):
            one()

    @rule(age=st.integers(1, 3), serving=st.booleans(), file=st.sampled_from(EXPORT_FILES), delete=st.booleans())
    def damage(self, age, serving, file, delete):
        version = self.registry.versions()[-age:][0]
        folder = self.registry.serving(version.number) if serving else self.registry.model(version.model).path(EXPORT)
        # With every other copy gone too, nothing could restore it.
        has_copy = any(outcome.model == version.model for outcome in self.registry.outcomes())
        if storage.stat(uri := f"{folder}/{file}") and (serving or has_copy):
            storage.remove(uri) if delete else storage.write_bytes(uri, b"spoilt")
            self.spoilt.add(folder)

    @invariant()
    def history_only_grows_and_withdrawn_weights_stay_out(self):
        versions = self.registry.versions()
        assert versions[: len(self.history)] == self.history
        assert [version.number for version in versions] == list(range(1, len(versions) + 1))
        for version in versions[len(self.history) :]:
            weights = self.weights_of[version.model]
            assert not (version.action == "push" and weights in self.withdrawn)
            self.history.append(version)
            self.withdrawn = self.oracle()

    def oracle(self):
        """The weights that have been served, less those on the way from the first version to the champion."""
        line = []
        for version in self.history:
            if version.action == "rollback":
                while version.model in line and line[-1] != version.model:
                    gone = line[-1]
                    line = [model for model in line if model != gone]
                if line[-1:] != [version.model]:
                    line = [model for model in line if model != line[-1]]
            line.append(version.model)
        return {self.weights_of[each.model] for each in self.history} - {self.weights_of[model] for model in line}

    @invariant()
    def the_next_run_finds_a_whole_champion_in_service(self):
        assert repair(self.registry) == []
        champion = self.registry.champion()
        assert find_model(self.registry.location).card.fingerprint == champion.model
        assert max(self.registry.published()) == champion.number
        original = storage.checksums(f"{self.workdir}/models/{champion.model}/{EXPORT}")
        assert storage.checksums(self.registry.serving(champion.number)) == original

        # A commit that was killed keeps its model from being erased for an hour.
        claimed = {name.partition("-")[2] for name in storage.names(self.registry.path("claims"))}
        spared = {champion.model, *(claimed if self.was_killed else ())}
        assert set(models_that_saw(self.registry, self.forgotten)) <= spared
        for version in map(self.registry.version, self.registry.published()):
            assert version.model in spared or self.weights_of[version.model] not in self.forgotten
        assert champion.model not in self.registry.erased()

    @invariant()
    def the_attempts_against_one_champion_risk_less_than_five_percent(self):
        assert all(sum(made.values()) < 0.05 for made in self.attempts.values())


@pytest.mark.slow
@pytest.mark.parametrize(("where", "examples"), [("disk", 60), ("bucket", 3)])
def test_the_registry(tmp_path, root, where, examples):
    locations = (f"{root if where == 'bucket' else tmp_path}/registry-{number}" for number in itertools.count())
    options = {"derandomize": True, "database": None, "deadline": None, "suppress_health_check": list(HealthCheck)}
    run_state_machine_as_test(
        lambda: Machine(str(tmp_path), next(locations)),
        settings=settings(max_examples=examples, stateful_step_count=12, **options),
    )
