"""All that a worker needs to know."""

from filmgate import storage
from filmgate.config.model import Architecture
from filmgate.config.train import TrainConfig
from filmgate.manifests import Dataset
from filmgate.store.reader import Parts
from filmgate.versioned import Document


class Job(Document):
    fingerprint: str
    folder: str
    """Where the checkpoints, the curves and the result go."""
    parts: Parts
    dataset_folder: str
    dataset: Dataset
    architecture: Architecture
    config: TrainConfig

    def path(self, *names: str) -> str:
        return storage.join(self.folder, *names)
