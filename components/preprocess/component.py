from kfp import dsl
from kfp.dsl import Artifact, Input, Output


@dsl.component(base_image="filmgate", install_kfp_package=False)
def preprocess(snapshot: Input[Artifact], run: str, image: str, dataset: Output[Artifact]) -> None:
    """Validates, packs, splits and analyses the data, with Beam and tensorflow-transform."""
    from filmgate.components.preprocess import container, stage
    from filmgate.runtime import journal, manifests

    start = manifests.Snapshot.read(snapshot.path)
    with journal.Journal(start.workdir, run).step("preprocess") as publish:
        publish(stage.preprocess(container.with_worker_image(start, image)), dataset.path)
