"""The features of video files: the cache that keeps them, and the encoders that make them as files are read."""
