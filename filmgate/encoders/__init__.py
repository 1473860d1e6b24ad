"""Features from video files: decoding, pretrained encoders, and the extractor that joins them.

`configs.describe` makes the card of an encoder, cards make an `Extraction`, and `extractor.Extractor` carries it out.
Those three modules, `cards` and `limits` can be imported without Keras or PyAV.
"""

DEFAULT_ENCODER = "google/siglip-base-patch16-224"
"""The most accurate of the encoders tried, by a linear probe on surveillance clips."""

FAST_ENCODER = "timm/resnet18.a1_in1k"
DEFAULT_SOUND_ENCODER = "openai/whisper-tiny"
