from kfp import dsl
from kfp.dsl import Artifact, Input


@dsl.component(base_image="filmgate", install_kfp_package=False)
def push(snapshot: Input[Artifact], evaluation: Input[Artifact], run: str) -> str:
    """Records the outcome, and publishes the candidate if it passed."""
    from filmgate.components.push import stage
    from filmgate.runtime import journal, manifests

    start = manifests.Snapshot.read(snapshot.path)
    with journal.Journal(start.workdir, run).step("push") as publish:
        outcome = stage.push(start, manifests.Evaluation.read(evaluation.path))
        publish(outcome)
    return outcome.status
