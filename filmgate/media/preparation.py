"""Frames and sound, prepared as each encoder's publisher prepares them."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from filmgate.media.settings import ImagePreparation, SoundPreparation

TOP_FREQUENCY = 8000


def resize_and_crop(image: Image.Image, preparation: ImagePreparation, pixel_aspect: float = 1.0) -> np.ndarray:
    """An RGB image, whose pixels are `pixel_aspect` times as wide as high, to uint8 [size, size, 3]."""
    size, resize = preparation.size, preparation.resize
    shown = (image.width * pixel_aspect, image.height)
    resized = [max(resize, int(resize * side / min(shown))) if preparation.keep_aspect else resize for side in shown]
    left, top = ((round if preparation.round_margin else int)((side - size) / 2) for side in resized)
    # Resizing only what the crop keeps takes bounded time at any aspect ratio. A rare pixel rounds the other way.
    box = (
        left * image.width / resized[0],
        top * image.height / resized[1],
        (left + size) * image.width / resized[0],
        (top + size) * image.height / resized[1],
    )
    return np.asarray(image.resize((size, size), Image.Resampling[preparation.interpolation.upper()], box))


def log_mel(samples: np.ndarray, preparation: SoundPreparation) -> np.ndarray:
    """Whisper's spectrogram: [samples] in [−1, 1] to float32 [samples / hop_length, mel_bins]."""
    length = preparation.fft_length
    stretches = sliding_window_view(np.pad(samples, length // 2, "reflect"), length)[:: preparation.hop_length][:-1]
    hann = np.hanning(length + 1)[:-1].astype(np.float32)
    power = np.abs(np.fft.rfft(stretches * hann)) ** 2
    decades = np.log10(np.maximum(power @ _mel_filters(preparation), 1e-10))
    return ((np.maximum(decades, decades.max() - 8) + 4) / 4).astype(np.float32)


@cache
def _mel_filters(preparation: SoundPreparation) -> np.ndarray:
    """[frequencies, mel_bins]: triangles of equal area on Slaney's scale, which is logarithmic from 1 kHz (15 mel)."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(TOP_FREQUENCY / 1000) / step, preparation.mel_bins + 2)
    corners = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * step))
    frequencies = np.fft.rfftfreq(preparation.fft_length, 1 / preparation.sample_rate)
    triangles = [np.interp(frequencies, three, [0, 2 / np.ptp(three), 0]) for three in sliding_window_view(corners, 3)]
    return np.stack(triangles, axis=1).astype(np.float32)
