from kfp import dsl
from kfp.dsl import Artifact, Input, Output


@dsl.component(base_image="filmgate", install_kfp_package=False)
def train(snapshot: Input[Artifact], dataset: Input[Artifact], run: str, training: Output[Artifact]) -> None:
    """Fits the model, and keeps the epoch that validates best."""
    from filmgate.components.train.stage import step

    step(snapshot.path, dataset.path, run, training.path)
