"""Devices, CUDA, setting TensorFlow up, and who is in the cluster."""
