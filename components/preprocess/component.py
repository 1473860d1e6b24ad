from kfp import dsl
from kfp.dsl import Artifact, Input, Output


@dsl.component(base_image="filmgate", install_kfp_package=False)
def preprocess(
    snapshot: Input[Artifact], config: str, overrides: str, run: str, image: str, dataset: Output[Artifact]
) -> None:
    """Validates, packs, splits and analyses the data, with Beam and tensorflow-transform."""
    from filmgate.components.preprocess.stage import step
    from filmgate.runs.private_settings import load_private_settings

    load_private_settings(config, overrides)
    step(snapshot.path, run, image, dataset.path)
