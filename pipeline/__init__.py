"""The Kubeflow graph, the ways to launch it, and the command line."""
