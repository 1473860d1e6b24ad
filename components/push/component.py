from kfp import dsl
from kfp.dsl import Artifact, Input


@dsl.component(base_image="filmgate", install_kfp_package=False)
def push(snapshot: Input[Artifact], evaluation: Input[Artifact]) -> str:
    """Records the outcome, and publishes the candidate if it passed."""
    from components.push import stage
    from filmgate import manifests, step

    with step.reporting():
        return stage.push(manifests.Snapshot.read(snapshot.path), manifests.Evaluation.read(evaluation.path)).status
