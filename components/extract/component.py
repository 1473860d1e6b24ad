from kfp import dsl
from kfp.dsl import Artifact, Input, Output


@dsl.component(base_image="filmgate", install_kfp_package=False)
def extract(
    snapshot: Input[Artifact], config: str, overrides: str, run: str, image: str, extracted: Output[Artifact]
) -> None:
    """Decodes the video files that are new, and runs the pretrained encoders on them, with Beam."""
    from filmgate.components.extract.stage import step
    from filmgate.runs.private_settings import load_private_settings

    load_private_settings(config, overrides)
    step(snapshot.path, run, image, extracted.path)
