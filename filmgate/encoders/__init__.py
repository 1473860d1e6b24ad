"""From frames and sound to vectors: the pretrained encoders, and the extractor that runs them on video files.

`configs.describe` makes the card of an encoder, cards make an `Extraction`, and `extractor.Extractor` carries it out.
Those three modules can be imported without Keras or PyAV.
"""
