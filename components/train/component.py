from kfp import dsl
from kfp.dsl import Artifact, Input, Output


@dsl.component(base_image="filmgate", install_kfp_package=False)
def train(snapshot: Input[Artifact], dataset: Input[Artifact], training: Output[Artifact]) -> None:
    """Fits the model, and keeps the epoch that validates best."""
    from components.train import stage
    from filmgate import manifests, step

    with step.reporting():
        result = stage.train(manifests.Snapshot.read(snapshot.path), manifests.Dataset.read(dataset.path))
        step.hand_on(result, training.path)
