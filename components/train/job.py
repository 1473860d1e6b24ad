"""All that a worker needs to know."""

from filmgate import storage
from filmgate.config.model import Architecture
from filmgate.config.train import TrainConfig
from filmgate.data.fields import Fields
from filmgate.data.store.reader import Parts
from filmgate.runtime.manifests import Dataset
from filmgate.runtime.versioned import Document


class Job(Document):
    fingerprint: str
    folder: str
    """Where the checkpoints, the curves and the result go."""
    parts: Parts
    dataset_folder: str
    dataset: Dataset
    architecture: Architecture
    fields: Fields
    config: TrainConfig
    initial_weights: str | None = None
    """A `.keras` file to start from."""
    parent: str | None = None
    """The fingerprint of the stored model that the file is of."""

    def path(self, *names: str) -> str:
        return storage.join(self.folder, *names)
