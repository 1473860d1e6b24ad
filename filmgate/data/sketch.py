"""A few numbers for each video file that hardly change when it is encoded again, by which to know a near copy.

They come from its pixels. An encoder's features will not do: a re-encode moves them as far as another clip lies.
"""

import io

import numpy as np
from PIL import Image

_SIZE = (16, 8)
SKETCH_WIDTH = _SIZE[0] * _SIZE[1] + 1
_LEAST_CONTRAST = 4
"""In grey levels over the whole sketch, so that a blank picture's noise is not magnified."""


def sketch_of(thumbnail: bytes, seconds: float) -> np.ndarray:
    """[SKETCH_WIDTH]: the middle frame in grey, at unit contrast, and then the length. Ledgers store these."""
    picture = Image.open(io.BytesIO(thumbnail)).convert("F").resize(_SIZE, Image.Resampling.BOX)
    greys = np.asarray(picture, np.float32).ravel()
    contrasts = greys - greys.mean()
    return np.append(contrasts / (np.linalg.norm(contrasts) + _LEAST_CONTRAST), seconds).astype(np.float32)
