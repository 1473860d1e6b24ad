"""The container in which a distributed runner's workers pack."""

from filmgate.runtime.manifests import Snapshot


def with_worker_image(snapshot: Snapshot, image: str) -> Snapshot:
    """Names the `beam` variant of the steps' image in the Beam options. The user's own come later, and so win."""
    name = image.partition("@")[0]  # a digest would be that of the steps' own image
    tagged = name if ":" in name.rpartition("/")[2] else f"{name}:latest"
    config = snapshot.config
    flags = (f"--sdk_container_image={tagged}-beam", *config.preprocess.beam)
    preprocess = config.preprocess.model_copy(update={"beam": flags})
    return snapshot.model_copy(update={"config": config.model_copy(update={"preprocess": preprocess})})
