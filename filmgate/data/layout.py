"""What a video's frames are made of."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import starmap
from typing import Literal

import numpy as np

from filmgate.data.problems import BadRecord

# A stored byte q stands for q * SCALE + OFFSET.
SCALE = 4 / 255
OFFSET = 4 / 512 - 2


def dequantize(values: np.ndarray) -> np.ndarray:
    """The float32 values that some stored bytes stand for."""
    return values.astype(np.float32) * np.float32(SCALE) + np.float32(OFFSET)


def quantize(values: np.ndarray) -> np.ndarray:
    """A byte for each value, clipped to -2 and 2, as YouTube-8M stores its features."""
    return np.round((np.clip(values, -2, 2) + 2) / SCALE).astype(np.uint8)


@dataclass(frozen=True)
class Feature:
    """One named vector of each frame, such as `rgb`."""

    name: str
    width: int
    quantized: bool

    def __str__(self) -> str:
        return f"{self.name} ({self.width} {'bytes' if self.quantized else 'floats'})"


@dataclass(frozen=True)
class Layout:
    """A frame is its features side by side, widest first. A video-level record is one frame."""

    kind: Literal["video", "frame", "fields"]
    features: tuple[Feature, ...]

    @property
    def widths(self) -> list[int]:
        """Of each feature."""
        return [feature.width for feature in self.features]

    @property
    def width(self) -> int:
        """Of a whole frame."""
        return sum(self.widths)

    @property
    def is_extracted(self) -> bool:
        """Whether these are an encoder's features of video files, whose names end in the extraction's fingerprint."""
        return any(re.fullmatch(r"image-[0-9a-f]{8}", feature.name) for feature in self.features)

    @property
    def dtype(self) -> str:
        """Frames stay bytes only if every feature is bytes."""
        return "uint8" if all(feature.quantized for feature in self.features) else "float32"

    def __str__(self) -> str:
        if not self.features:
            return "video files" if self.kind == "frame" else "records of fields alone"
        return f"{self.kind}-level records with {', '.join(map(str, self.features))}"

    def columns_of(self, other: "Layout") -> np.ndarray | None:
        """Where another layout's columns are in this one, or None unless they are all here."""
        if not other.features:
            return np.zeros(0, int)
        if (self.kind, self.dtype) != (other.kind, other.dtype) or set(other.features) - set(self.features):
            return None
        starts = dict(zip(self.features, np.cumsum([0, *self.widths]), strict=False))
        return np.concatenate([starts[feature] + np.arange(feature.width) for feature in other.features])


NO_FEATURES = Layout("fields", ())
YT8M_FRAME = Layout("frame", (Feature("rgb", 1024, True), Feature("audio", 128, True)))


def joined_features(
    kind: Literal["video", "frame"], features: Mapping[str, np.ndarray]
) -> tuple[Layout, np.ndarray, bool]:
    """From each feature's [frames, width]: their layout, the frames, and whether one feature had a frame to cut."""
    lengths = set()
    shapes = []
    for name, values in features.items():
        is_quantized = values.dtype == np.uint8
        if not is_quantized and np.count_nonzero(np.isfinite(values)) < values.size:
            raise BadRecord("not finite", f"expected finite values, but {name} holds NaN or infinity")
        lengths.add(len(values))
        shapes.append((name, values.shape[1], is_quantized))
    shortest = min(lengths)
    if max(lengths) - shortest > 1:
        counts = ", ".join(f"{name} has {len(values)}" for name, values in sorted(features.items()))
        raise BadRecord("uneven lengths", f"expected as many frames of each feature, but {counts}")

    layout = _layout_of(kind, *shapes)
    columns = []
    for feature in layout.features:
        values = features[feature.name][:shortest]
        columns.append(dequantize(values) if feature.quantized and layout.dtype != "uint8" else values)
    return layout, np.concatenate(columns, axis=1), len(lengths) > 1


@lru_cache(16)
def _layout_of(kind: Literal["video", "frame"], *features: tuple[str, int, bool]) -> Layout:
    """Nearly every video has the layout of the one before."""
    widest_first = sorted(starmap(Feature, features), key=lambda feature: (-feature.width, feature.name))
    return Layout(kind, tuple(widest_first))
