"""Frames and sound, prepared as each encoder's publisher prepares them."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from filmgate.media.settings import ImagePreparation, SoundPreparation

TOP_FREQUENCY = 8000


def resize_and_crop(image: Image.Image, preparation: ImagePreparation, pixel_aspect: float = 1.0) -> np.ndarray:
    """An RGB image, whose pixels are `pixel_aspect` times as wide as high, to uint8 [size, size, 3]."""
    size = preparation.size
    width, height = _resized_shape(image.width * pixel_aspect, image.height, preparation)
    to_whole_pixels = round if preparation.round_margin else int
    left = to_whole_pixels((width - size) / 2)
    top = to_whole_pixels((height - size) / 2)
    # Resizing only what the crop keeps takes bounded time at any aspect ratio. A rare pixel rounds the other way.
    box = (
        left * image.width / width,
        top * image.height / height,
        (left + size) * image.width / width,
        (top + size) * image.height / height,
    )
    resampling = Image.Resampling[preparation.interpolation.upper()]
    return np.asarray(image.resize((size, size), resampling, box))


def _resized_shape(width: float, height: float, preparation: ImagePreparation) -> tuple[int, int]:
    """The width and height, before the crop, of an image that has this shape on screen."""
    resize = preparation.resize
    if not preparation.keep_aspect:
        return resize, resize
    shorter = min(width, height)
    return max(resize, int(resize * width / shorter)), max(resize, int(resize * height / shorter))


def log_mel(samples: np.ndarray, preparation: SoundPreparation) -> np.ndarray:
    """Whisper's spectrogram: [samples] in [−1, 1] to float32 [samples / hop_length, mel_bins]."""
    length = preparation.fft_length
    padded = np.pad(samples, length // 2, "reflect")
    stretches = sliding_window_view(padded, length)[:: preparation.hop_length]
    stretches = stretches[:-1]  # as Whisper does
    hann = np.hanning(length + 1)[:-1].astype(np.float32)
    power = np.abs(np.fft.rfft(stretches * hann)) ** 2
    log_power = np.log10(np.maximum(power @ _mel_filters(preparation), 1e-10))
    log_power = np.maximum(log_power, log_power.max() - 8)  # a range of 80 dB
    return ((log_power + 4) / 4).astype(np.float32)


@cache
def _mel_filters(preparation: SoundPreparation) -> np.ndarray:
    """[frequencies, mel_bins]: triangles of equal area on Slaney's scale, which is logarithmic from 1 kHz (15 mel)."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(TOP_FREQUENCY / 1000) / step, preparation.mel_bins + 2)
    corners = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * step))
    frequencies = np.fft.rfftfreq(preparation.fft_length, 1 / preparation.sample_rate)
    triangles = []
    for low, peak, high in sliding_window_view(corners, 3):
        triangles.append(np.interp(frequencies, [low, peak, high], [0, 2 / (high - low), 0]))
    return np.stack(triangles, axis=1).astype(np.float32)
