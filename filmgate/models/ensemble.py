"""Several networks of one architecture as one model."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from keras import ops

from filmgate.config import Architecture
from filmgate.models.heads.base import Head
from filmgate.models.model import TeacherOutputs, VideoModel, stored_architecture
from filmgate.models.padding import Tensor


@keras.saving.register_keras_serializable("filmgate")
class Ensemble(VideoModel):
    """The mean of its members' raw outputs. Its embedding is theirs side by side.

    Each member has its own first weights, dropout and loss, so it learns as it would alone (Lakshminarayanan,
    Pritzel and Blundell, 2017).
    """

    def _make_layers(self) -> None:
        single = self.architecture.model_copy(update={"ensemble": 1})
        # Far apart, so that ensembles of nearby seeds share no member.
        seeds = [(self.seed + 1_000_003 * number) % (2**31 - 2**10) for number in range(self.architecture.ensemble)]
        self.members = [VideoModel(single, self.widths, self.classes, seed, self.fields) for seed in seeds]

    @property
    def heads(self) -> dict[str, Head]:  # type: ignore[override]
        """Any member's heads know how to read targets and to turn raw outputs into predictions."""
        return self.members[0].heads

    def networks(self) -> list[VideoModel]:
        return list(self.members)

    def pooled(self, inputs: Mapping[str, Tensor], training: bool = False) -> Tensor:
        """The first member's, by which the ensemble's neighbours are found."""
        return self.members[0].pooled(inputs, training)

    def embed(self, inputs: Mapping[str, Tensor], training: bool = False) -> Tensor:
        return ops.concatenate([member.embed(inputs, training) for member in self.members], axis=-1)

    def from_embedding(self, x: Tensor, training: bool = False) -> dict[str, Tensor]:
        embeddings = ops.split(x, len(self.members), axis=-1)
        outputs = [
            member.from_embedding(embedding, training)
            for member, embedding in zip(self.members, embeddings, strict=True)
        ]
        return {name: sum(raw[name] for raw in outputs) / len(outputs) for name in self.heads}

    def fit_loss(self, batch: Mapping[str, Tensor], smoothing: float, teacher: TeacherOutputs | None = None) -> Tensor:
        """The members' mean loss. Its gradient is that of their sum, so each learns as fast as it would alone."""
        total = sum(member.fit_loss(batch, smoothing, teacher) for member in self.members)
        return total - ops.stop_gradient(total) * (1 - 1 / len(self.members))

    def initialize(self, means: np.ndarray, variances: np.ndarray, frequencies: np.ndarray) -> None:
        for member in self.members:
            member.initialize(means, variances, frequencies)


def model_class(architecture: Architecture) -> type[VideoModel]:
    """The class that builds an architecture: `Ensemble` if it has several members."""
    return Ensemble if architecture.ensemble > 1 else VideoModel


def model_from_config(config: dict[str, Any]) -> VideoModel:
    """Builds a model or an ensemble from its `get_config()`, for a model that holds one inside it."""
    architecture = stored_architecture(config)
    return model_class(architecture).from_config(config)
