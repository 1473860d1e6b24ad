from kfp import dsl
from kfp.dsl import Artifact, Input


@dsl.component(base_image="filmgate", install_kfp_package=False)
def push(snapshot: Input[Artifact], evaluation: Input[Artifact], run: str) -> str:
    """Records the outcome, and publishes the candidate if it passed."""
    from filmgate.components.push.stage import step

    return step(snapshot.path, evaluation.path, run)
