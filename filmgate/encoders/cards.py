"""What decides the features of a video file. A trained model stores it, to extract new videos in the same way."""

import hashlib
import json
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

VERSION = 1
"""Raised with any change to decoding, sampling, preparation or a forward pass that changes the features."""

Family = Literal["siglip", "dinov2", "resnet", "whisper"]


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class ImagePreparation(_Frozen):
    """Resize a frame, crop `size` × `size` from its centre, and take (pixel / 255 − mean) / std."""

    size: PositiveInt
    resize: PositiveInt
    """The length of the shorter side before the crop, or of both sides if the aspect ratio is not kept."""
    keep_aspect: bool
    interpolation: Literal["nearest", "lanczos", "bilinear", "bicubic", "box", "hamming"]
    mean: tuple[float, float, float]
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat]
    round_margin: bool = False
    """Where the crop's margin falls on half a pixel, timm rounds it and transformers cuts it off."""

    @model_validator(mode="after")
    def _crop_fits(self) -> Self:
        if self.size > self.resize:
            raise ValueError(f"a crop of {self.size} pixels does not fit in an image resized to {self.resize}")
        return self


class SoundPreparation(_Frozen):
    """Cut mono sound into windows, and take the log-mel spectrogram of each."""

    sample_rate: PositiveInt
    window_seconds: PositiveInt
    fft_length: PositiveInt
    hop_length: PositiveInt
    mel_bins: PositiveInt

    @property
    def window_samples(self) -> int:
        return self.window_seconds * self.sample_rate


class TransformerShape(_Frozen):
    depth: PositiveInt
    heads: PositiveInt
    activation: Literal["gelu", "gelu_pytorch_tanh", "swiglu"]
    epsilon: PositiveFloat


class ResNetShape(_Frozen):
    naming: Literal["timm", "transformers"]
    """Whose names the tensors have."""
    depths: tuple[PositiveInt, ...]
    bottleneck: bool
    first_stride: PositiveInt = 1
    stride_first: bool = False
    """Whether a bottleneck strides in its first convolution (v1) rather than its second (v1.5)."""


class EncoderCard(_Frozen):
    """A pretrained encoder. With the card, its weights file is all that is needed to run it."""

    name: str
    """A Hugging Face name, an absolute local folder, or a gs:// folder."""
    revision: str | None = None
    """The commit, for a Hugging Face name."""
    family: Family
    sha256: str = Field(pattern="^[0-9a-f]{64}$")
    """Of model.safetensors."""
    width: PositiveInt
    shape: TransformerShape | ResNetShape
    preparation: ImagePreparation | SoundPreparation

    def at(self, name: str) -> Self:
        """The same encoder, to be loaded from another name or folder. Loading checks that the weights are the same."""
        return self.model_copy(update={"name": name, "revision": self.revision if name == self.name else None})


class Extraction(_Frozen):
    """The encoders, and how frames are sampled for them."""

    image: EncoderCard
    sound: EncoderCard | None = None
    frames_per_second: PositiveFloat = 1.0
    min_frames: PositiveInt = 1
    """A clip too short to give this many frames is sampled at a higher rate."""
    version: int = VERSION

    @model_validator(mode="after")
    def _right_kinds(self) -> Self:
        if not isinstance(self.image.preparation, ImagePreparation):
            raise ValueError(f"{self.image.name} encodes sound, not images")
        if self.sound and not isinstance(self.sound.preparation, SoundPreparation):
            raise ValueError(f"{self.sound.name} encodes images, not sound")
        return self

    def fingerprint(self) -> str:
        """A SHA-256 that two extractions share when they give the same features, wherever their weights are kept."""
        location = {"name", "revision"}
        settings = self.model_dump(mode="json", exclude={"image": location, "sound": location})
        return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()

    def at(self, image: str | None = None, sound: str | None = None) -> Self:
        """The same extraction, with either encoder loaded from another name or folder."""
        moved = {
            "image": self.image.at(image) if image else self.image,
            "sound": self.sound.at(sound) if sound and self.sound else self.sound,
        }
        return self.model_copy(update=moved)
