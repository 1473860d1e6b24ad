from kfp import dsl
from kfp.dsl import Artifact, Input, Output


@dsl.component(base_image="filmgate", install_kfp_package=False)
def train(snapshot: Input[Artifact], dataset: Input[Artifact], run: str, training: Output[Artifact]) -> None:
    """Fits the model, and keeps the epoch that validates best."""
    from components.train import launch, stage
    from filmgate import journal, manifests

    start = manifests.Snapshot.read(snapshot.path)
    with journal.Journal(start.workdir, run).step("train") as hand_on:
        hand_on(stage.train(start, manifests.Dataset.read(dataset.path), launch.launcher(run)), training.path)
