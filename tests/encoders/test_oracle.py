"""The published encoders against transformers and timm, from file to features. `pytest -s` shows the cosines."""

import math
from pathlib import Path

import av
import numpy as np
import pytest

from filmgate.config.extract import DEFAULT_ENCODER, DEFAULT_SOUND_ENCODER, FAST_ENCODER
from filmgate.encoders.cards import Extraction
from filmgate.encoders.configs import describe
from filmgate.encoders.extractor import Extractor
from tests.encoders.clips import numbered, write_clip
from tests.encoders.tiny_encoders import write_encoder

reference = pytest.importorskip("benchmarks.reference_encoders", reason="needs torch, transformers and timm")

VIDEOS = Path(__file__).parents[3] / "shared" / "data" / "videos"
RATE = 0.1


def worst_cosine(ours, theirs):
    assert ours.shape == theirs.shape
    return ((ours * theirs).sum(axis=1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1)).min()


def middle_frames(path):
    """The picture on screen in the middle of each span, found by decoding everything."""
    with av.open(str(path)) as container:
        frames = list(container.decode(video=0))
    times = np.array([frame.time - frames[0].time for frame in frames])
    seconds = times[-1] + float(frames[-1].duration * frames[-1].time_base)
    middles = [(i / RATE + min((i + 1) / RATE, seconds)) / 2 for i in range(math.ceil(seconds * RATE))]
    return [frames[np.flatnonzero(times <= middle + 0.001)[-1]].to_image() for middle in middles]


@pytest.mark.skipif(not VIDEOS.is_dir(), reason="the sample videos are not here")
@pytest.mark.parametrize(
    "name", [FAST_ENCODER, "timm/resnet50.a1_in1k", "microsoft/resnet-50", "facebook/dinov2-small", DEFAULT_ENCODER]
)
def test_image_features(name):
    paths = sorted([*VIDEOS.rglob("*.mp4"), *VIDEOS.rglob("*.mkv")])
    with Extractor(Extraction(image=describe(name), frames_per_second=RATE)) as extractor:
        ours = np.concatenate([features.image for features in extractor.extract(paths)])
    encode = reference.image_encoder(name)
    cosine = worst_cosine(ours, np.concatenate([encode(middle_frames(path)) for path in paths]))
    print(f"\n{name}: worst cosine {cosine:.7f} on {len(ours)} frames")
    assert cosine >= 0.999


@pytest.mark.parametrize("name", [DEFAULT_SOUND_ENCODER, "openai/whisper-base"])
def test_sound_features(tmp_path, name):
    time = np.arange(40 * 16000) / 16000
    voice = sum(np.sin(2 * np.pi * n * (140 * time + 9 * np.sin(3 * time))) / n for n in range(1, 20))
    sound = 0.2 * voice * np.sin(2 * time).clip(0) + np.random.default_rng(0).normal(0, 0.01, len(time))
    sound = (np.round(sound * 32768) / 32768).astype(np.float32)
    path = write_clip(tmp_path / "clip.mkv", numbered(40), 1, sound=sound, sound_codec="pcm_s16le")
    extraction = Extraction(image=describe(write_encoder(tmp_path / "image")), sound=describe(name, "sound"))
    with Extractor(extraction) as extractor:
        (features,) = extractor.extract([path])
    steps = np.concatenate(list(map(reference.sound_encoder(name), np.split(sound, [30 * 16000]))))
    cosine = worst_cosine(features.sound, steps[: 40 * 50].reshape(40, 50, -1).mean(axis=1))
    print(f"\n{name}: worst cosine {cosine:.7f} on 40 seconds")
    assert cosine >= 0.999
