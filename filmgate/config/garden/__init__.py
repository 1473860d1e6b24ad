"""Configs of the TensorFlow Model Garden's YouTube-8M project, translated into ours."""
