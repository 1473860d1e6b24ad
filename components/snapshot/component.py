from kfp import dsl
from kfp.dsl import Artifact, Output


@dsl.component(base_image="filmgate", install_kfp_package=False)
def snapshot(config: str, workdir: str, overrides: str, run: str, snapshot: Output[Artifact]) -> str:
    """Lists and fingerprints the inputs, pins the champion, and says whether anything has changed."""
    from filmgate.components.snapshot.stage import step

    return step(config, workdir, overrides, run, snapshot.path)
