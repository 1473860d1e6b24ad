"""The steps. In each folder, `component.py` declares the step and `stage.py` leads its work.

A compiled pipeline holds the text of each declaration, so a stage's `step` function keeps its name and arguments.
"""

if __name__ != "filmgate.components":
    # A second name would give a second copy of every class.
    raise ImportError("This package's name is filmgate.components")
