from kfp import dsl
from kfp.dsl import Artifact, Input, Output


@dsl.component(base_image="filmgate", install_kfp_package=False)
def preprocess(snapshot: Input[Artifact], run: str, image: str, dataset: Output[Artifact]) -> None:
    """Validates, packs, splits and analyses the data, with Beam and tensorflow-transform."""
    from filmgate.components.preprocess.stage import step

    step(snapshot.path, run, image, dataset.path)
