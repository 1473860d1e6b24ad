from kfp import dsl
from kfp.dsl import Artifact, Input, Output


@dsl.component(base_image="filmgate", install_kfp_package=False)
def train(snapshot: Input[Artifact], dataset: Input[Artifact], run: str, training: Output[Artifact]) -> None:
    """Fits the model, and keeps the epoch that validates best."""
    from filmgate.components.train import stage
    from filmgate.components.train.launch import local
    from filmgate.runtime import journal, manifests

    start = manifests.Snapshot.read(snapshot.path)
    with journal.Journal(start.workdir, run).step("train") as publish:
        publish(stage.train(start, manifests.Dataset.read(dataset.path), local.launcher(run)), training.path)
