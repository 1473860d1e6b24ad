"""What `registry prune` leaves."""

from datetime import timedelta

from filmgate import storage
from filmgate.registry import Registry
from tests.kit import cli
from tests.registry.fakes import candidate, judged


def test_a_withdrawn_model_stays_for_a_month_so_that_the_rollback_can_be_undone(project):
    registry = Registry(project.registry)
    for weights in range(2):
        judged(project.workdir, project.registry, candidate(project.workdir, weights), str(weights))()
    withdrawn = registry.model(registry.champion().model)
    cli("registry", "rollback", "--registry", project.registry)

    def prune_after(days):
        rollback = registry.version(3)
        earlier = rollback.model_copy(update={"created": rollback.created - timedelta(days=days)})
        storage.write_bytes(registry.path("versions", "3.json"), earlier.encode())
        return cli("registry", "prune", "--registry", project.registry, "--keep", 1, "--json").json["removed"]

    assert prune_after(days=0) == []
    assert prune_after(days=29) == []
    assert withdrawn.damage() == []
    assert prune_after(days=2) == [registry.serving(2), withdrawn.folder]
