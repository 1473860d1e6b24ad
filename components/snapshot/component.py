from kfp import dsl
from kfp.dsl import Artifact, Output


@dsl.component(base_image="filmgate", install_kfp_package=False)
def snapshot(config: str, workdir: str, overrides: str, run: str, snapshot: Output[Artifact]) -> str:
    """Lists and fingerprints the inputs, pins the champion, and says whether anything has changed."""
    from filmgate.components.snapshot.stage import take_snapshot
    from filmgate.config.loading import load_config, split_overrides
    from filmgate.runtime.journal import Journal

    with Journal(workdir, run).step("snapshot") as publish:
        result = take_snapshot(load_config(config, split_overrides(overrides)), workdir)
        publish(result, snapshot.path)
    return "unchanged" if result.unchanged else "changed"
