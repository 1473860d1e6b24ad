"""The encoders as transformers and timm run them, preparation included. Needs torch, torchvision and those two."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from PIL import Image


def image_encoder(name: str, backend: str = "torchvision") -> Callable[[Sequence[Image.Image]], np.ndarray]:
    """For a Hugging Face name or a folder: a function from N images to [N, width].

    `backend` is what transformers resizes with. "pil" and its default differ by a grey level here and there.
    """
    local = Path(name).is_dir()
    config = json.loads(Path(f"{name}/config.json" if local else hf_hub_download(name, "config.json")).read_text())
    if "architecture" in config:
        backbone = timm.create_model(f"{'local-dir' if local else 'hf-hub'}:{name}", pretrained=True).eval()
        backbone.reset_classifier(0)
        transform = timm.data.create_transform(**timm.data.resolve_model_data_config(backbone))
        return torch.inference_mode()(lambda images: backbone(torch.stack(list(map(transform, images)))).numpy())

    loader = transformers.SiglipVisionModel if config["model_type"] == "siglip" else transformers.AutoModel
    model = loader.from_pretrained(name)
    processor = transformers.AutoImageProcessor.from_pretrained(name, backend=backend)
    return torch.inference_mode()(
        lambda images: model(**processor(list(images), return_tensors="pt")).pooler_output.flatten(1).numpy()
    )


def sound_encoder(name: str) -> Callable[[np.ndarray], np.ndarray]:
    """For a Whisper model: a function from up to one window of 16 kHz samples to [steps, width]."""
    model = transformers.WhisperModel.from_pretrained(name).encoder
    processor = transformers.WhisperFeatureExtractor.from_pretrained(name)

    @torch.inference_mode()
    def encode(samples: np.ndarray) -> np.ndarray:
        spectrogram = processor(samples, sampling_rate=16000, return_tensors="pt").input_features
        return model(spectrogram).last_hidden_state[0].numpy()

    return encode
