"""The Kubeflow graph, and the ways to launch it."""

if __name__ != "filmgate.pipeline":
    # A second name would give a second copy of every class.
    raise ImportError("This package's name is filmgate.pipeline")
