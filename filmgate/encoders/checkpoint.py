"""The tensors of a safetensors file, by the names and in the layouts that PyTorch gave them."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np


class Affine(NamedTuple):
    """x ↦ x · kernel + bias, with the kernel in Keras's layout: [*window, inputs, outputs]."""

    kernel: np.ndarray
    bias: np.ndarray

    def scaled(self, factor: np.ndarray | float) -> "Affine":
        """This map with its outputs multiplied by `factor`."""
        return Affine(self.kernel * factor, self.bias * factor)

    def split(self, parts: int) -> list["Affine"]:
        """The maps that give each equal share of the outputs."""
        return list(map(Affine, np.split(self.kernel, parts, axis=-1), np.split(self.bias, parts)))


@dataclass(frozen=True)
class Checkpoint:
    """The tensors under a prefix: `(checkpoint / "encoder")["weight"]` reads `encoder.weight`, as float32."""

    file: Any
    names: frozenset[str]
    prefix: str = ""

    def __truediv__(self, name: str) -> Self:
        return replace(self, prefix=f"{self.prefix}{name}.")

    def __contains__(self, name: str) -> bool:
        """Whether there is a tensor or a module of this name."""
        return any(f"{each}.".startswith(f"{self.prefix}{name}.") for each in self.names)

    def __getitem__(self, name: str) -> np.ndarray:
        if self.prefix + name not in self.names:
            raise ValueError(f"there is no tensor {self.prefix}{name}")
        return self.file.get_tensor(self.prefix + name).astype(np.float32, copy=False)

    def within(self, wrapper: str) -> Self:
        """Steps into a module that only some of a family's checkpoints have, such as a classifier's backbone."""
        return self / wrapper if wrapper in self else self

    def affine(self, name: str) -> Affine:
        """A linear layer or a convolution. One with no bias gets zeros."""
        weight = self[f"{name}.weight"]
        bias = self[f"{name}.bias"] if f"{name}.bias" in self else np.zeros(len(weight), np.float32)
        return Affine(weight.transpose(*range(2, weight.ndim), 1, 0), bias)
