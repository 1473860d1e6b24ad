"""The hardware that is compiled into the pipeline, and the cache on its disks."""

from typing import Annotated, Any

from pydantic import ByteSize, Field, NonNegativeInt, PositiveFloat, TypeAdapter, field_validator

from filmgate.config.section import OneOrMore, Section

GPU = "nvidia.com/gpu"

_Size = Annotated[str, Field(pattern=r"^\d+(\.\d+)?([MGT]i?|Ki)$")]
_Taint = Annotated[str, Field(pattern=r"^[\w./-]+(=[\w.-]+)?(:(NoSchedule|PreferNoSchedule|NoExecute))?$")]


def bytes_in(size: str) -> int:
    """The number of bytes in a Kubernetes quantity such as `1.5Gi`."""
    return TypeAdapter(ByteSize).validate_python(f"{size}B")


class Resources(Section):
    """What one pod asks for."""

    gpus: NonNegativeInt = 0
    """GPUs for each pod, which need an image with CUDA. A step that finds fewer stops."""
    accelerator: str | None = Field(None, pattern=r"^[A-Z][A-Z0-9_]+$")
    """On Vertex AI, the kind of GPU, such as `NVIDIA_L4`. Unset, a T4."""
    cpus: PositiveFloat | None = None
    """The cores that it is sure to get."""
    memory: _Size | None = None
    """Memory, such as `32Gi`."""
    disk: _Size | None = None
    """Scratch disk, such as `200Gi`. It must hold the cache."""
    node_selector: dict[str, str] = {}
    """Labels that the node must have."""
    tolerations: Annotated[tuple[_Taint, ...], OneOrMore] = ()
    """Taints to tolerate, each as `KEY[=VALUE][:EFFECT]`."""

    @field_validator("node_selector", mode="before")
    @classmethod
    def _as_text(cls, labels: Any) -> Any:
        """YAML reads `spot: true` as a boolean."""
        if not isinstance(labels, dict):
            return labels
        return {key: str(value).lower() if isinstance(value, int) else value for key, value in labels.items()}

    def tolerated(self) -> list[dict[str, Any]]:
        """The tolerations as Kubernetes writes them."""
        tolerations = []
        for taint in self.tolerations:
            pair, _, effect = taint.partition(":")
            key, _, value = pair.partition("=")
            fields = {"key": key, "operator": "Equal" if value else "Exists", "value": value, "effect": effect}
            tolerations.append({name: text for name, text in fields.items() if text})
        return tolerations


class ClusterConfig(Section):
    """What is compiled into the pipeline for a cluster. A local run ignores it, and uses what the machine has."""

    retries: int = Field(2, ge=0, le=20)
    """How often a step is tried again after losing its pod, and how often in a row training starts again after
    losing a worker. Bad data or config is never worked on twice."""
    start_minutes: PositiveFloat = 30
    """With several training workers, how long their pods may take to start."""
    webhook_secret: str | None = Field(None, pattern=r"^[a-z0-9][a-z0-9.-]*$")
    """A Kubernetes Secret whose key `url` holds the webhook's address."""
    extract: Resources = Resources()
    preprocess: Resources = Resources()
    train: Resources = Resources()
    evaluate: Resources = Resources()


class CacheConfig(Section):
    """Where the work folder is on Cloud Storage, parts are streamed through a cache in the folder `TMPDIR`."""

    gigabytes: PositiveFloat = 50
    """The most that each process keeps."""
