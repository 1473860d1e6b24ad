from kfp import dsl
from kfp.dsl import Artifact, Input, Output


@dsl.component(base_image="filmgate", install_kfp_package=False)
def extract(snapshot: Input[Artifact], run: str, image: str, extracted: Output[Artifact]) -> None:
    """Decodes the video files that are new, and runs the pretrained encoders on them, with Beam."""
    from filmgate.components.extract.stage import step

    step(snapshot.path, run, image, extracted.path)
