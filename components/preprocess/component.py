from kfp import dsl
from kfp.dsl import Artifact, Input, Output


@dsl.component(base_image="filmgate", install_kfp_package=False)
def preprocess(snapshot: Input[Artifact], dataset: Output[Artifact]) -> None:
    """Validates, packs, splits and analyses the data, with Beam and tensorflow-transform."""
    from components.preprocess import stage
    from filmgate import manifests, step

    with step.reporting():
        step.hand_on(stage.preprocess(manifests.Snapshot.read(snapshot.path)), dataset.path)
