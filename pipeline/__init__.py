"""The Kubeflow graph, and the ways to launch it."""
