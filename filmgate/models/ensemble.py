"""Several networks of one architecture as one model."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from keras import ops

from filmgate.config import Architecture
from filmgate.models.heads.base import Head
from filmgate.models.model import Lesson, VideoModel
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

    def embed(self, inputs: Mapping[str, Tensor], training: bool = False) -> Tensor:
        return ops.concatenate([member.embed(inputs, training) for member in self.members], axis=-1)

    def from_embedding(self, x: Tensor, training: bool = False) -> dict[str, Tensor]:
        parts = zip(self.members, ops.split(x, len(self.members), axis=-1), strict=True)
        raw = [member.from_embedding(part, training) for member, part in parts]
        return {name: sum(each[name] for each in raw) / len(raw) for name in self.heads}

    def fit_loss(self, batch: Mapping[str, Tensor], smoothing: float, lesson: Lesson | None = None) -> Tensor:
        """The members' mean loss, with the gradient of their sum."""
        total = sum(member.fit_loss(batch, smoothing, lesson) for member in self.members)
        return total - ops.stop_gradient(total) * (1 - 1 / len(self.members))

    def initialize(self, means: np.ndarray, variances: np.ndarray, frequencies: np.ndarray) -> None:
        for member in self.members:
            member.initialize(means, variances, frequencies)


def model_class(architecture: Architecture) -> type[VideoModel]:
    return Ensemble if architecture.ensemble > 1 else VideoModel


def model_from_config(config: dict[str, Any]) -> VideoModel:
    """For a model that holds another."""
    return model_class(Architecture.model_validate_json(config["design"])).from_config(config)
